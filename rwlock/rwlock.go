// Package rwlock is a fair read-write lock across processes.
//
// # Guarantees
//
// A writer holds alone, and readers hold together. Everyone is granted in the
// order of joining, so a reader waits for the writers ahead of it and no side
// starves. A release wakes only those who can then proceed. Holds are those of
// package lock, with the same early notice of loss; tokens increase from writer
// to writer.
//
// # Nodes
//
// Each contender is an ephemeral sequential child of the path, named
// lock-<session>-__READ__<sequence> or lock-<session>-__WRIT__<sequence>, which
// Curator's InterProcessReadWriteLock understands. A writer watches its
// predecessor, and a reader the nearest writer ahead.
//
// # Failure
//
// An error means that nothing new is held. A waiter whose session ends joins
// the end of the line in the next one.
package rwlock

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/recipe/waitline"
	"github.com/zkrecipes/zkrecipes/lock"
)

// ErrHeld is what TryAcquire returns instead of waiting. It is [lock.ErrHeld].
var ErrHeld = lock.ErrHeld

// Hold is one grant.
type Hold = lock.Hold

var holdOf = waitline.Wrap(lock.NewHold)

// readerRule grants a reader that has only readers ahead.
func readerRule(ahead iter.Seq[*waitline.Entry]) waitline.Decision {
	return waitline.Decision{Blocker: waitline.Nearest(ahead, func(other waitline.Marker) bool { return !other.Shared() })}
}

// RWLock is safe for many goroutines. It is not reentrant, and a reader cannot become a writer.
type RWLock struct{ reader, writer Side }

// Side is the shared or the exclusive side of a lock.
type Side struct{ line waitline.Line }

// Option changes a setting of [New].
type Option func(*Side)

// WithData puts data into each contender's node, for others to read.
func WithData(data []byte) Option { return func(s *Side) { s.line.Data = slices.Clone(data) } }

// WithMaxHold is like [lock.WithMaxHold].
func WithMaxHold(longest time.Duration) Option { return func(s *Side) { s.line.SetMaxHold(longest) } }

// New returns the lock at path. It does no I/O.
func New(conn zkrecipes.Conn, path string, options ...Option) *RWLock {
	side := Side{line: waitline.Line{Place: args.Place{Conn: conn, Dir: path}}}
	args.Configure(&side.line.Place, &side, options)
	rw := &RWLock{reader: side, writer: side}
	rw.reader.line.Recipe, rw.writer.line.Recipe = "read lock", "write lock"
	rw.reader.line.Marker, rw.reader.line.Rule = waitline.Reader, readerRule
	rw.writer.line.Marker = waitline.Writer
	return rw
}

// Reader returns the shared side.
func (rw *RWLock) Reader() *Side { return &rw.reader }

// Writer returns the exclusive side.
func (rw *RWLock) Writer() *Side { return &rw.writer }

// Downgrade turns a write hold into a read hold with the same token, and lets
// no writer in between. It releases the write hold, unless it fails.
func (rw *RWLock) Downgrade(ctx context.Context, write *Hold) (*Hold, error) {
	return holdOf(rw.reader.line.Downgrade(ctx, write))
}

// Contenders returns holders and waiters in order.
func (rw *RWLock) Contenders(ctx context.Context) ([]lock.Contender, error) {
	return lock.New(rw.reader.line.Conn, rw.reader.line.Dir).Contenders(ctx)
}

// Acquire is like [lock.Lock.Acquire].
func (s *Side) Acquire(ctx context.Context) (*Hold, error) {
	return holdOf(s.line.Acquire(ctx))
}

// TryAcquire returns [ErrHeld] instead of waiting.
func (s *Side) TryAcquire(ctx context.Context) (*Hold, error) {
	return holdOf(s.line.TryAcquire(ctx))
}

// Do is like [lock.Lock.Do].
func (s *Side) Do(ctx context.Context, work func(ctx context.Context, hold *Hold) error) error {
	return waitline.Do(ctx, s.line.Dir, s.line.Take, holdOf, work)
}
