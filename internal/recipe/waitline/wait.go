package waitline

import (
	"context"
	"errors"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// wait returns when it is worth deciding again.
func (w *waiter) wait(ctx context.Context, decision Decision, before []Entry) error {
	blocker := decision.Blocker
	switch {
	case decision.OrAnyOther || blocker.name == w.holder:
		return w.awaitAny(ctx, before)
	case blocker.local != nil:
		return w.awaitLocal(ctx, blocker)
	}
	return w.awaitRemote(ctx, blocker, len(before) == 1)
}

// awaitLocal hears from a node of our own session directly, which makes that hand-over free.
func (w *waiter) awaitLocal(ctx context.Context, blocker *Entry) error {
	blocker.local.Notify(w.watching())
	if w.line.Marker.Permits() > 1 && blocker.local.Held() {
		w.holder = blocker.name
		return nil
	}
	return w.sleep(ctx)
}

// awaitRemote waits until the blocker leaves or, in a semaphore, is granted.
func (w *waiter) awaitRemote(ctx context.Context, blocker *Entry, isHead bool) error {
	// Unlike exists, getData sets no watch on a missing node and reports a missing permission.
	queries := []zkrecipes.Query{zkrecipes.DataQuery(w.line.pathOf(blocker.name)).Watched(w.watching())}
	if isHead {
		// A holder has often left by now, and then this saves a round trip.
		queries = append(queries, zkrecipes.ChildrenQuery(w.line.Dir))
	}
	results, err := w.line.Conn.Read(ctx, queries...)
	if err != nil {
		return err
	}
	switch found := results[0]; {
	case errors.Is(found.Err, zkrecipes.ErrNoNode):
		if isHead {
			return w.observe(results[1], listed)
		}
	case found.Err != nil:
		return found.Err
	case RefusePersistent(found, ErrMismatch) != nil:
		return RefusePersistent(found, ErrMismatch)
	case w.line.Marker.Permits() > 1 && found.Stat.Version != 0:
		w.holder = blocker.name
	default:
		if err := w.sleep(ctx); err != nil {
			return err
		}
	}
	return w.list(ctx)
}

// watching returns the watcher, which also hears when our own node goes with its session.
func (w *waiter) watching() *zkrecipes.Watcher {
	if w.watcher == nil {
		w.watcher = zkrecipes.NewWatcher()
		w.node.Notify(w.watcher)
	}
	return w.watcher
}

// checkHeadAfter keeps a line that moves from paying for the check.
const checkHeadAfter = time.Second

func (w *waiter) sleep(ctx context.Context) error {
	w.evidence = notListed
	if w.patience == nil {
		w.patience = time.NewTimer(checkHeadAfter)
	}
	for {
		select {
		case <-w.watching().Ready():
			w.watcher.Take()
			return nil
		case <-w.patience.C:
			if err := w.checkHead(ctx); err != nil {
				return err
			}
		case <-ctx.Done():
			return zkconn.Ended(ctx)
		}
	}
}

// checkHead fails if the oldest node is persistent. Its own successor would find
// that out, but may be of a library that waits for ever instead.
func (w *waiter) checkHead(ctx context.Context) error {
	entries := w.shared.newest().entries
	if len(entries) == 0 || entries[0].local != nil {
		return nil
	}
	// A read that fails proves nothing, and must not cost the waiter its place.
	head, err := w.line.Read(ctx, zkrecipes.DataQuery(w.line.pathOf(entries[0].name)))
	if err != nil {
		return nil
	}
	return RefusePersistent(head, ErrMismatch)
}
