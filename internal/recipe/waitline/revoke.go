package waitline

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// ErrRevoked is the cause of a context whose holder was asked to let go.
var ErrRevoked = zkconn.NewError("the holder was asked to let go", zkconn.State)

// Revoke asks a contender to let go. One that has left already is no error.
func (l *Line) Revoke(ctx context.Context, c Contender) error {
	if marker, _, _ := parseName(c.Node); marker == Latch {
		return zkconn.Because(zkrecipes.ErrInvalidArgument, "a write to %q would leave a LeaderLatch behind it waiting for ever", c.Node)
	}
	_, err := l.change(ctx, c, func(path string, version int32) zkrecipes.Op {
		return zkrecipes.SetOp(path, []byte(zkconn.RevokeRequest), version)
	})
	return err
}

// Break asks, waits for the grace period, and then deletes the node if it is still there.
func (l *Line) Break(ctx context.Context, c Contender, grace time.Duration) (forced bool, err error) {
	if grace > 0 {
		if err := l.Revoke(ctx, c); err != nil {
			return false, err
		}
		if err := l.awaitGone(ctx, c, grace); err != nil {
			return false, err
		}
	}
	return l.change(ctx, c, zkrecipes.DeleteOp)
}

func (l *Line) awaitGone(ctx context.Context, c Contender, atMost time.Duration) error {
	watcher := zkrecipes.NewWatcher()
	defer watcher.Close()
	deadline := time.After(atMost)
	for {
		_, present, err := l.find(ctx, c, watcher)
		if !present {
			return err
		}
		select {
		case <-watcher.Ready():
			watcher.Take()
		case <-deadline:
			return nil
		case <-ctx.Done():
			return zkconn.Ended(ctx)
		}
	}
}

// change applies an operation to the contender's node, and returns false if that is gone.
func (l *Line) change(ctx context.Context, c Contender, op func(path string, version int32) zkrecipes.Op) (bool, error) {
	return retry.Value(ctx, retry.Conflict|retry.Expired, func() (bool, error) {
		found, present, err := l.find(ctx, c, nil)
		if !present {
			return false, err
		}
		_, err = l.Conn.Write(ctx, zkrecipes.Txn{Ops: []zkrecipes.Op{op(found.Path, found.Stat.Version)}})
		return err == nil, err
	})
}

// find does not take a later node of the same name for the contender.
func (l *Line) find(ctx context.Context, c Contender, watcher *zkrecipes.Watcher) (found zkrecipes.Result, present bool, err error) {
	if err := l.Check(); err != nil {
		return found, false, err
	}
	if c.Session == 0 || c.Node == "" || strings.Contains(c.Node, "/") {
		return found, false, zkconn.Because(zkrecipes.ErrInvalidArgument, "the contender is not one that a listing returned")
	}
	found, err = l.Read(ctx, zkrecipes.DataQuery(l.pathOf(c.Node)).Watched(watcher))
	if errors.Is(err, zkrecipes.ErrNoNode) {
		return found, false, nil
	}
	return found, err == nil && found.Stat.EphemeralOwner == c.Session && found.Stat.Ctime == c.Since.UnixMilli(), err
}

// SetMaxHold is for the recipes' option of that name.
func (l *Line) SetMaxHold(longest time.Duration) {
	if longest <= 0 {
		l.Refuse("the longest hold must be positive, not %v", longest)
	}
	l.maxHold = longest
}

// endAfter takes the hold away from a holder that may hang, so it releases for it.
func (h *Hold) endAfter(longest time.Duration) {
	lasting, end := context.WithCancelCause(h.lasting)
	h.lasting = lasting
	timer := time.AfterFunc(longest, func() {
		end(zkconn.Because(zkrecipes.ErrLost, "it was held for longer than %v", longest))
		_ = h.line.Conn.Release(lasting, h.node) // this only starts the delete
	})
	context.AfterFunc(lasting, func() { timer.Stop() })
}
