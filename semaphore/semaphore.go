// Package semaphore lets a fixed number of holders proceed at once, across processes.
//
// # Guarantees
//
// There are never more holders than permits. Contenders are admitted in the order
// of joining. A release wakes only the first waiter, who admits as many others as
// there are free permits. Holds are those of package lock, with the same early
// notice of loss; their tokens follow the order of joining.
//
// # Nodes
//
// Each contender is an ephemeral sequential child of the path, named
// lock-<session>-permits<limit>-<sequence>. The first waiter watches the
// directory, and once granted writes its own node to wake the next. The others
// watch their predecessor. A limit that was set is the persistent child
// limit-<limit>-lock-0000000000. Curator's semaphore cannot share the path.
//
// # Failure
//
// An error means that no permit is held. Unless a limit was set, a contender that
// finds another limit ahead of it fails with [ErrMismatch].
package semaphore

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/recipe/waitline"
	"github.com/zkrecipes/zkrecipes/lock"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

var (
	// ErrHeld is what TryAcquire returns when no permit is free. It is [lock.ErrHeld].
	ErrHeld = lock.ErrHeld
	// ErrMismatch says that others use the path with another limit or recipe.
	ErrMismatch = lock.ErrMismatch
)

// Hold is one permit.
type Hold = lock.Hold

var holdOf = waitline.Wrap(lock.NewHold)

// rule grants a contender that has fewer than limit ahead. The first waiter waits
// for any holder, and the others for their predecessor.
func rule(limit int) waitline.Rule {
	return func(ahead iter.Seq[*waitline.Entry]) waitline.Decision {
		var predecessor *waitline.Entry
		count := 0
		for other := range ahead {
			predecessor = cmp.Or(predecessor, other)
			count++
			if count > limit {
				return waitline.Decision{Blocker: predecessor}
			}
		}
		if count == limit {
			return waitline.Decision{Blocker: predecessor, OrAnyOther: true}
		}
		return waitline.Decision{}
	}
}

const tooFewPermits = "a semaphore needs at least 1 permit, not %d"

// Semaphore is safe for many goroutines, each of which contends by itself.
type Semaphore struct{ line waitline.Line }

// Option changes a setting of [New].
type Option func(*Semaphore)

// WithData puts data into each contender's node, for others to read.
func WithData(data []byte) Option { return func(s *Semaphore) { s.line.Data = slices.Clone(data) } }

// WithMaxHold is like [lock.WithMaxHold].
func WithMaxHold(longest time.Duration) Option {
	return func(s *Semaphore) { s.line.SetMaxHold(longest) }
}

// New returns the semaphore at path. Its limit is permits, unless the path has
// one from [Semaphore.SetLimit]. It does no I/O.
func New(conn zkrecipes.Conn, path string, permits int, options ...Option) *Semaphore {
	s := &Semaphore{line: waitline.Line{Place: args.Place{Conn: conn, Dir: path}, Recipe: "semaphore", Marker: waitline.PermitMarker(permits), RuleForLimit: rule}}
	if permits < 1 {
		s.line.Refuse(tooFewPermits, permits)
	}
	args.Configure(&s.line.Place, s, options)
	return s
}

// Acquire waits for a permit, like [lock.Lock.Acquire].
func (s *Semaphore) Acquire(ctx context.Context) (*Hold, error) {
	return holdOf(s.line.Acquire(ctx))
}

// TryAcquire returns [ErrHeld] instead of waiting.
func (s *Semaphore) TryAcquire(ctx context.Context) (*Hold, error) {
	return holdOf(s.line.TryAcquire(ctx))
}

// Do runs work with a permit, like [lock.Lock.Do].
func (s *Semaphore) Do(ctx context.Context, work func(ctx context.Context, hold *Hold) error) error {
	return waitline.Do(ctx, s.line.Dir, s.line.Take, holdOf, work)
}

// Contenders returns holders and waiters in order.
func (s *Semaphore) Contenders(ctx context.Context) ([]lock.Contender, error) {
	return lock.New(s.line.Conn, s.line.Dir).Contenders(ctx)
}

// SetLimit stores a limit at the path, for all its users and in place of what they
// gave to [New]. A higher one admits waiters at once. A lower one takes no permit
// back, even from a waiter that is being admitted; others wait until enough have left.
func (s *Semaphore) SetLimit(ctx context.Context, permits int) error {
	if permits < 1 {
		return zkconn.Named("set limit", s.line.Dir, zkconn.Because(zkrecipes.ErrInvalidArgument, tooFewPermits, permits))
	}
	return zkconn.Named("set limit", s.line.Dir, s.line.SetLimit(ctx, permits))
}

// Limit returns the limit that was set, or else the one that was given to [New].
func (s *Semaphore) Limit(ctx context.Context) (int, error) { return s.line.Limit(ctx) }
