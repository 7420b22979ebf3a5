package waitline

import (
	"context"
	"errors"

	"github.com/zkrecipes/zkrecipes"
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

func (w *waiter) sleep(ctx context.Context) error {
	w.evidence = notListed
	return w.watching().Wait(ctx)
}
