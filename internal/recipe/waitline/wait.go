package waitline

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// wait returns when it is worth deciding again.
func (w *waiter) wait(ctx context.Context, decision Decision, line listing, place int) error {
	blocker := decision.Blocker
	switch {
	case decision.OrAnyOther || blocker.name == w.holder:
		return w.awaitAny(ctx, line, place)
	case blocker.local != nil:
		return w.awaitLocal(ctx, blocker)
	}
	following := w.followLocalReader(line, place)
	if following {
		return w.sleep(ctx, nil)
	}
	return w.awaitRemote(ctx, line, place, blocker)
}

// followLocalReader asks to hear from a predecessor of our own session, and reports
// whether that still waits. It waits for the same writer, so one watch and one listing serve both.
func (w *waiter) followLocalReader(line listing, place int) bool {
	reader := Nearest(nearestFirst(line.entries[:place]), nil).local
	if reader == nil {
		return false
	}
	reader.Notify(w.watching())
	return !reader.Held()
}

// awaitLocal hears from a node of our own session directly, which makes that hand-over free.
func (w *waiter) awaitLocal(ctx context.Context, blocker *Entry) error {
	w.waitedRemotely = false
	blocker.local.Notify(w.watching())
	if w.line.isSemaphore() && blocker.local.Held() {
		w.holder = blocker.name
		return nil
	}
	return w.sleep(ctx, nil)
}

// awaitRemote waits until the blocker leaves or, in a semaphore, one of us is granted.
func (w *waiter) awaitRemote(ctx context.Context, line listing, place int, blocker *Entry) error {
	w.waitedRemotely = true
	signal := zkrecipes.NewWatcher()
	defer signal.Close()
	isHead := place == 1
	found, children, err := w.watch(ctx, blocker, w.signalPast(line, blocker), signal, isHead)
	if err != nil {
		return err
	}
	switch {
	case errors.Is(found.Err, zkrecipes.ErrNoNode) && isHead:
		return w.observe(children, listed)
	case errors.Is(found.Err, zkrecipes.ErrNoNode):
	case found.Err != nil || found.Stat.EphemeralOwner == 0:
		err = cmp.Or(found.Err, RefusePersistent(found, ErrMismatch))
	case w.line.isSemaphore() && found.Stat.Version != 0:
		w.holder = blocker.name
	case w.line.isSemaphore():
		err = w.sleep(ctx, signal.Ready())
	default:
		err = w.sleep(ctx, nil) // the deletion comes right behind the signal
	}
	if err != nil {
		return err
	}
	if w.signalled(signal) {
		w.evidence = signalled
		return nil
	}
	return w.list(ctx)
}

// watch sets all watches in one round trip. That on the blocker is the last, so
// if the blocker stands, no signal of its release was missed.
func (w *waiter) watch(ctx context.Context, blocker *Entry, signalName string, signal *zkrecipes.Watcher, andList bool) (found, children zkrecipes.Result, err error) {
	var queries []zkrecipes.Query
	watchOwn := signalName != "" && !w.own.stands()
	if watchOwn {
		queries = append(queries, w.own.query(w.path))
	}
	if signalName != "" {
		queries = append(queries, zkrecipes.StatQuery(w.line.pathOf(signalName)).Watched(signal))
	}
	blockerAt := len(queries)
	// Unlike exists, getData sets no watch on a missing node and reports a missing permission.
	queries = append(queries, zkrecipes.DataQuery(w.line.pathOf(blocker.name)).Watched(w.watching()))
	if andList {
		// The head of the line has often left by now, and then this saves a round trip.
		queries = append(queries, zkrecipes.ChildrenQuery(w.line.Dir))
	}
	results, err := w.line.Conn.Read(ctx, queries...)
	if err != nil {
		return found, children, err
	}
	if watchOwn {
		err = w.own.confirm(w.node, results[0])
	}
	return results[blockerAt], results[len(results)-1], err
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

func (w *waiter) sleep(ctx context.Context, signal <-chan struct{}) error {
	w.evidence = notListed
	if w.headCheck == nil {
		w.headCheck = time.NewTimer(checkHeadAfter)
	}
	for {
		select {
		case <-w.watching().Ready():
			w.watcher.Take()
			return nil
		case <-w.own.ready():
			return nil
		case <-signal:
			return nil
		case <-w.headCheck.C:
			if err := w.checkHead(ctx, w.shared.newest()); err != nil {
				return err
			}
		case <-ctx.Done():
			return zkconn.Ended(ctx)
		}
	}
}

// checkHead fails if the oldest node is persistent. Its own successor would find
// that out, but may be of a library that waits for ever instead.
func (w *waiter) checkHead(ctx context.Context, line listing) error {
	entries := line.entries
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
