package waitline

import (
	"context"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
)

// awaitAny is for a semaphore's first waiter, since any holder may leave.
func (w *waiter) awaitAny(ctx context.Context, before []Entry) error {
	allLocal := true
	for holder := range nearestFirst(before) {
		if holder.local == nil {
			allLocal = false
		} else {
			holder.local.Notify(w.watching())
		}
	}
	// A holder that vacated since the decision was skipped above, and notifies nobody.
	if decision, err := w.line.decide(before); err != nil || decision.Blocker == nil {
		return err
	}
	if allLocal || w.evidence == listedWithWatch {
		return w.sleep(ctx)
	}
	results, err := w.line.Conn.Read(ctx, zkrecipes.ChildrenQuery(w.line.Dir).Watched(w.watching()))
	if err != nil {
		return err
	}
	return w.observe(results[0], listedWithWatch)
}

// successorNeedsNotice reports whether another session's waiter may be watching
// the holder at place. A later arrival lists at most what we see, and then watches
// the directory, unless nodes that we skipped make the line look longer.
func successorNeedsNotice(entries []Entry, place, limit int) bool {
	if next := successor(entries, place); next != nil {
		return next.local == nil
	}
	return len(entries) > limit
}

// notifySuccessor wakes the next waiter of a semaphore, who is now the first.
func (h *Hold) notifySuccessor() {
	txn := zkrecipes.Txn{Ops: []zkrecipes.Op{h.Guard(), zkrecipes.SetOp(h.path, h.line.Data, zkrecipes.AnyVersion)}, Repeatable: true}
	err := retry.Do(h.held, retry.Interrupted, func() error {
		_, err := h.line.Conn.Write(h.held, txn)
		return err
	})
	if err != nil && h.held.Err() == nil {
		h.line.Conn.Logger().Warn("cannot wake the next waiter before the release", zap.Error(err))
	}
}
