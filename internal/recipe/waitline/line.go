// Package waitline queues contenders as ephemeral sequential nodes, each of
// which watches only what stands in its way. Locks, semaphores and elections
// are lines with different rules.
package waitline

import (
	"context"
	"errors"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Errors that the recipes export.
var (
	ErrHeld     = zkconn.NewError("held by another", zkconn.State)
	ErrMismatch = zkconn.NewError("the path is in use under other rules", zkconn.Fatal)
)

var errPlaceLost = errors.New("the contender's node is gone")

// Line is one kind of contender in one directory. Its marker decides the rules.
type Line struct {
	Conn   zkrecipes.Conn
	Dir    string
	Marker Marker
	Data   []byte
}

// Acquire waits for its turn, across sessions, until ctx ends.
func (l *Line) Acquire(ctx context.Context) (*Hold, error) {
	return l.Take(ctx, true, zkrecipes.RemoveOnLoss)
}

// TryAcquire returns ErrHeld instead of waiting for another contender.
func (l *Line) TryAcquire(ctx context.Context) (*Hold, error) {
	return l.Take(ctx, false, zkrecipes.RemoveOnLoss)
}

// Do runs work under a hold. The node stays until work returns, even after a loss.
func (l *Line) Do(ctx context.Context, work func(context.Context, *Hold) error) error {
	hold, err := l.Take(ctx, true, zkrecipes.KeepOnLoss)
	if err != nil {
		return err
	}
	return During(ctx, hold, l.Dir, work)
}

// Take joins the line and returns once granted. After an error no node stays.
func (l *Line) Take(ctx context.Context, wait bool, onLoss zkrecipes.OnLoss) (*Hold, error) {
	if err := zpath.Validate(l.Dir, false); err != nil {
		return nil, zkconn.Named("acquire", l.Dir, zkconn.Because(zkrecipes.ErrInvalidPath, "%w", err))
	}
	for {
		session, err := l.Conn.Session(ctx)
		if err != nil {
			return nil, zkconn.Named("acquire", l.Dir, err)
		}
		t := turn{line: l, session: session, wait: wait, onLoss: onLoss}
		hold, err := t.take(ctx)
		switch {
		case err == nil:
			return hold, nil
		case errors.Is(err, errPlaceLost) || session.Context().Err() != nil || ctx.Err() != nil && errors.Is(err, zkrecipes.ErrUnknownOutcome):
			// Join again, or learn from Session why that cannot be.
		case errors.Is(err, zkrecipes.ErrUnknownOutcome):
			// The retry policy gave up. The outcome is known all the same: no node stays.
			return nil, zkconn.Named("acquire", l.Dir, zkrecipes.ErrConnectionLost)
		default:
			return nil, zkconn.Named("acquire", l.Dir, err)
		}
	}
}

// pathOf names one of our nodes as the line's connection does.
func (l *Line) pathOf(node *zkrecipes.OwnedNode) string {
	return zpath.Join(l.Dir, zpath.Base(node.Path()))
}

// join creates a contender's node with a listing right behind it.
func (l *Line) join(ctx context.Context, session *zkrecipes.Session, ops ...zkrecipes.Op) (*zkrecipes.OwnedNode, zkrecipes.Result, error) {
	commit, err := l.Conn.Write(ctx, zkrecipes.Txn{
		Ops:        ops,
		Then:       []zkrecipes.Query{zkrecipes.ChildrenQuery(l.Dir)},
		Session:    session,
		Repeatable: true,
	})
	if err != nil {
		return nil, zkrecipes.Result{}, err
	}
	return commit.Results[len(ops)-1].Node, commit.Reads[0], nil
}

// mismatch returns an error if this line cannot safely wait behind the other
// contender. Curator sorts plain names first whatever their number, so it and
// a plain contender could wait for each other.
func (l *Line) mismatch(other *entry) error {
	switch mine := l.Marker; {
	case other.marker == mine:
		return nil
	case mine.Permits() > 0 && other.marker.Permits() > 0:
		return zkconn.Because(ErrMismatch, "this semaphore has %d permits, but one ahead of it has %d", mine.Permits(), other.marker.Permits())
	case mine.Permits() > 0 || other.marker.Permits() > 0:
		return zkconn.Because(ErrMismatch, "a semaphore cannot share a path with another recipe, and %q is ahead", other.name)
	case mine == Plain:
		return zkconn.Because(ErrMismatch, "%q is ahead and named differently; give every contender the Interop() option, "+
			"or LatchInterop() to share with a LeaderLatch", other.name)
	}
	return nil
}
