// Package slot gives each holder its own number below a limit, across processes:
// a worker id, a port, a shard of a fixed pool.
//
// # Guarantees
//
// No two holders have the same number. A caller gets the lowest free one, unless
// it races with others for it. When all are taken, callers are served in the
// order in which they began to wait. Holds are those of package lock, with the
// same early notice of loss; tokens increase over the holders of one number.
//
// # Nodes
//
// Each holder is an ephemeral sequential child of the path, named
// slot-<number>-of-<size>-<session>-<sequence>. Of several with one number, the
// oldest holds and the others withdraw. So a number comes back, but the name that
// a guard checks does not. Callers that have to wait stand in line as the
// contenders of a lock do, and only the first of them watches the directory.
//
// # Failure
//
// An error means that no number is held. A caller that finds holders with another
// size fails with [ErrMismatch]. After a loss, acquire again: the number may differ.
package slot

import (
	"context"
	"slices"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/recipe/waitline"
	"github.com/zkrecipes/zkrecipes/lock"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// MaxSize is the most numbers that a pool can have. Each call lists the holders.
const MaxSize = 1 << 16

var (
	// ErrHeld is what TryAcquire returns when no number is free. It is [lock.ErrHeld].
	ErrHeld = lock.ErrHeld
	// ErrMismatch says that others use the path with another size. It is [lock.ErrMismatch].
	ErrMismatch = lock.ErrMismatch
)

// Slot is a hold on one number. It has the methods of [lock.Hold].
type Slot struct {
	*lock.Hold
	number int
}

// Number is at least 0, and below the pool's size.
func (s *Slot) Number() int { return s.number }

// Pool is safe for many goroutines, each of which gets a number of its own.
type Pool struct {
	line waitline.Line
	size int
}

// Option changes a setting of [New].
type Option func(*Pool)

// WithData puts data into the holder's node, for others to read.
func WithData(data []byte) Option { return func(p *Pool) { p.line.Data = slices.Clone(data) } }

// WithMaxHold is like [lock.WithMaxHold].
func WithMaxHold(longest time.Duration) Option { return func(p *Pool) { p.line.SetMaxHold(longest) } }

// New returns the pool at path, with the numbers from 0 to size-1. It does no I/O.
func New(conn zkrecipes.Conn, path string, size int, options ...Option) *Pool {
	p := &Pool{line: waitline.Line{Place: args.Place{Conn: conn, Dir: path}, Recipe: "slot"}, size: size}
	if size < 1 || size > MaxSize {
		p.line.Refuse("the size must be from 1 to %d, not %d", MaxSize, size)
	}
	args.Configure(&p.line.Place, p, options)
	return p
}

// Acquire waits for a free number, like [lock.Lock.Acquire].
func (p *Pool) Acquire(ctx context.Context) (*Slot, error) {
	return slotOf(p.take(ctx, true, zkrecipes.RemoveOnLoss))
}

// TryAcquire returns [ErrHeld] instead of waiting.
func (p *Pool) TryAcquire(ctx context.Context) (*Slot, error) {
	return slotOf(p.take(ctx, false, zkrecipes.RemoveOnLoss))
}

// Do runs work with a number, like [lock.Lock.Do].
func (p *Pool) Do(ctx context.Context, work func(ctx context.Context, slot *Slot) error) error {
	return waitline.Do(ctx, p.line.Dir, p.take, slotOf, work)
}

func slotOf(hold *waitline.Hold, err error) (*Slot, error) {
	if err != nil {
		return nil, err
	}
	own, _ := parseClaim(hold.Name())
	return &Slot{Hold: lock.NewHold(hold), number: own.number}, nil
}

// Holders returns who held each taken number a moment ago. Give one to
// [lock.Lock.Revoke], on the same path, to ask for its number back.
func (p *Pool) Holders(ctx context.Context) (map[int]lock.Contender, error) {
	holders, err := p.holders(ctx)
	return holders, zkconn.Named("list holders", p.line.Dir, err)
}

func (p *Pool) holders(ctx context.Context) (map[int]lock.Contender, error) {
	if err := p.line.Check(); err != nil {
		return nil, err
	}
	now, err := p.list(ctx, nil)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, c := range now.holders {
		names = append(names, c.name)
	}
	found, err := p.line.Describe(ctx, names)
	if err != nil {
		return nil, err
	}
	holders := make(map[int]lock.Contender, len(found))
	for _, contender := range found {
		c, _ := parseClaim(contender.Node)
		contender.Holds = true
		holders[c.number] = lock.Contender(contender)
	}
	return holders, nil
}
