// Package waitline queues contenders as ephemeral sequential nodes, each of
// which watches only what stands in its way. Locks, semaphores and elections
// are lines with different rules.
//
// waiter.go has the algorithm: join, list, decide, wait. The shortcuts are in
// listing.go, where a session's waiters share what they see, joinbatch.go and
// handover.go. try.go has what only TryAcquire needs, and permits.go what only
// semaphores do.
package waitline

import (
	"context"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Errors that the recipes export.
var (
	ErrHeld     = zkconn.NewError("held by another", zkconn.State)
	ErrMismatch = zkconn.NewError("the path is in use under other rules", zkconn.Fatal)
)

// ErrPlaceLost makes [Contend] join again.
var ErrPlaceLost = zkconn.Because(zkrecipes.ErrLost, "the contender's node is gone")

// Line is one kind of contender in one directory.
type Line struct {
	args.Place

	// Recipe names the line in spans. Without one, none are recorded.
	Recipe string
	Marker Marker
	// Rule is nil for an exclusive contender, which waits for its predecessor.
	Rule Rule
	// RuleForLimit takes its place in a semaphore, whose limit can change.
	RuleForLimit func(limit int) Rule
	Data         []byte

	maxHold time.Duration
}

// Acquire waits for its turn, across sessions, until ctx ends.
func (l *Line) Acquire(ctx context.Context) (*Hold, error) {
	return l.Take(ctx, true, zkrecipes.RemoveOnLoss)
}

// TryAcquire returns ErrHeld instead of waiting for another contender.
func (l *Line) TryAcquire(ctx context.Context) (*Hold, error) {
	return l.Take(ctx, false, zkrecipes.RemoveOnLoss)
}

// Take joins the line and returns once granted. After an error no node stays.
func (l *Line) Take(ctx context.Context, wait bool, onLoss zkrecipes.OnLoss) (*Hold, error) {
	return l.Seek(ctx, func(ctx context.Context, session *zkrecipes.Session) (*Hold, error) {
		w := waiter{line: l, session: session, mayWait: wait, onLoss: onLoss}
		return w.take(ctx)
	})
}

// Seek is [Contend] for a hold, whichever way an attempt comes by it.
func (l *Line) Seek(ctx context.Context, attempt func(context.Context, *zkrecipes.Session) (*Hold, error)) (*Hold, error) {
	if err := l.Check(); err != nil {
		return nil, zkconn.Named("acquire", l.Dir, err)
	}
	if string(l.Data) == zkconn.RevokeRequest {
		return nil, zkconn.Named("acquire", l.Dir, zkconn.Because(zkrecipes.ErrInvalidArgument, "the data %s asks a holder to let go", l.Data))
	}
	hold, err := l.traced(ctx, func(ctx context.Context) (*Hold, error) {
		return Contend(ctx, l.Conn, func(session *zkrecipes.Session) (*Hold, error) { return attempt(ctx, session) })
	})
	return hold, zkconn.Named("acquire", l.Dir, err)
}

// Contend repeats an attempt that lost its node or its session. An attempt that
// fails must leave no node, so no outcome is unknown to the caller.
func Contend[T any](ctx context.Context, conn zkrecipes.Conn, attempt func(*zkrecipes.Session) (T, error)) (T, error) {
	won, err := retry.Value(ctx, retry.Lost, func() (won T, err error) {
		session, err := conn.Session(ctx)
		if err != nil {
			return won, err
		}
		won, err = attempt(session)
		if err != nil && session.Context().Err() != nil {
			return won, ErrPlaceLost // join again, or learn from Session why that cannot be
		}
		return won, err
	})
	switch {
	case ctx.Err() != nil && retry.Is(err, retry.Lost|retry.InDoubt):
		return won, zkconn.Ended(ctx)
	case retry.Is(err, retry.InDoubt):
		return won, zkrecipes.ErrConnectionLost // the client's retry policy gave up
	}
	return won, err
}

func (l *Line) isSemaphore() bool { return l.RuleForLimit != nil }

func (l *Line) pathOf(name string) string { return zpath.Join(l.Dir, name) }
