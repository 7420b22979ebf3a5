// Package lock is a fair mutex across processes.
//
// # Guarantees
//
// Contenders are granted in the order in which they joined. When a holder's
// session is in danger, its context ends before any other client can be granted,
// without a word from any server. A hold survives an outage shorter than a
// quarter of the session timeout.
//
// No timer can stop a process that is paused, and a holder learns only after the
// fact that an operator deleted its node. Against both, pass the hold's token to
// the system that you write to and have it refuse older ones, or put the hold's
// guard into your ZooKeeper transactions.
//
// # Nodes
//
// Each contender is an ephemeral sequential child of the path, named
// lock-<session>-<sequence>, which watches only its predecessor and itself. A
// release also creates and deletes <name>-released, which tells the next waiter
// that nothing is ahead. A missing path is created as a container. Other children
// are ignored, and the path's data is never written. To share a path with Curator,
// kazoo or zk.Lock, use [Interop].
//
// # Failure
//
// An error means that nothing is held: a cancelled wait, or a release during an
// outage, is cleaned up in the background. A waiter whose session ends joins the
// end of the line in the next one.
package lock

import (
	"context"
	"slices"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/recipe/waitline"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

var (
	// ErrHeld is what TryAcquire returns instead of waiting.
	ErrHeld = waitline.ErrHeld
	// ErrRevoked is the cause of a hold's context when its holder is asked to let go.
	// The hold stands, and its guard passes, until it is released.
	ErrRevoked = waitline.ErrRevoked
	// ErrMismatch says that the path is in use by contenders with other rules, or
	// that a persistent node has a contender's name.
	ErrMismatch = waitline.ErrMismatch
)

// Lock is safe for many goroutines, each of which contends by itself. It is not reentrant.
type Lock struct{ line waitline.Line }

// Option changes a setting of [New] or [NewMulti].
type Option func(*Lock)

// WithData puts data into each contender's node, for others to read.
func WithData(data []byte) Option { return func(l *Lock) { l.line.Data = slices.Clone(data) } }

// Interop names contenders so that they take turns with Curator's
// InterProcessMutex, zk.Lock, and kazoo given extra_lock_patterns=["-lock-"].
// Every user of the path needs it.
func Interop() Option { return func(l *Lock) { l.line.Marker = waitline.Mutex } }

// WithMaxHold ends a hold as lost once it has lasted so long, and deletes its node,
// even while the function of a Do still runs. It is for holders that may hang
// while their client stays connected. Fence what such a holder may still write.
func WithMaxHold(longest time.Duration) Option { return func(l *Lock) { l.line.SetMaxHold(longest) } }

// New returns the lock at path. It does no I/O.
func New(conn zkrecipes.Conn, path string, options ...Option) *Lock {
	l := &Lock{line: waitline.Line{Place: args.Place{Conn: conn, Dir: path}, Recipe: "lock"}}
	args.Configure(&l.line.Place, l, options)
	return l
}

// Acquire waits for the lock. The context bounds only the wait. A hold that is
// lost removes its own node.
func (l *Lock) Acquire(ctx context.Context) (*Hold, error) { return holdOf(l.line.Acquire(ctx)) }

// TryAcquire returns [ErrHeld] if anyone holds the lock or waits for it.
func (l *Lock) TryAcquire(ctx context.Context) (*Hold, error) {
	return holdOf(l.line.TryAcquire(ctx))
}

// Do runs work under the lock, with a context that ends with ctx or the hold's,
// and releases when work returns. It returns work's error, joined with
// zkrecipes.ErrLost if the hold did not last, or no server confirmed that it did.
func (l *Lock) Do(ctx context.Context, work func(ctx context.Context, hold *Hold) error) error {
	return waitline.Do(ctx, l.line.Dir, l.line.Take, holdOf, work)
}

// Holder returns who holds the lock, and false if nobody does.
func (l *Lock) Holder(ctx context.Context) (Contender, bool, error) {
	first, err := l.line.First(ctx, nil)
	return Contender(first), first.Holds, err
}

// Waiters returns those who wait, next in line first.
func (l *Lock) Waiters(ctx context.Context) ([]Contender, error) {
	contenders, err := l.Contenders(ctx)
	return slices.DeleteFunc(contenders, func(c Contender) bool { return c.Holds }), err
}

// Contenders returns holders and waiters in order. It understands the paths of
// read-write locks, semaphores and elections too.
func (l *Lock) Contenders(ctx context.Context) ([]Contender, error) {
	found, err := l.line.Contenders(ctx)
	var contenders []Contender
	for _, c := range found {
		contenders = append(contenders, Contender(c))
	}
	return contenders, err
}

// Revoke asks a holder to let go, as Curator's Revoker does: it replaces the data
// of its node, and the holder's context ends with cause [ErrRevoked]. It does not
// wait, and a holder that has left is no error. Like Contenders, it works on the
// paths of the other recipes with holds too.
func (l *Lock) Revoke(ctx context.Context, holder Contender) error {
	return zkconn.Named("revoke", l.line.Dir, l.line.Revoke(ctx, waitline.Contender(holder)))
}

// Break asks as Revoke does, and waits up to grace for the holder to let go. Then it
// deletes the node and returns true. That grants the next waiter at once, whatever
// the holder is still doing. Without a grace period it does not ask.
func (l *Lock) Break(ctx context.Context, holder Contender, grace time.Duration) (forced bool, err error) {
	forced, err = l.line.Break(ctx, waitline.Contender(holder), grace)
	return forced, zkconn.Named("break", l.line.Dir, err)
}
