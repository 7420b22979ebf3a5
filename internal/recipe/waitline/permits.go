package waitline

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// awaitAny is for a semaphore's first waiter, since any holder may leave.
func (w *waiter) awaitAny(ctx context.Context, line listing, place int) error {
	allLocal := true
	for holder := range nearestFirst(line.entries[:place]) {
		if holder.local == nil {
			allLocal = false
		} else {
			holder.local.Notify(w.watching())
		}
	}
	// A holder that vacated since the decision was skipped above, and notifies nobody.
	if decision, err := w.line.decide(line, place); err != nil || decision.Blocker == nil {
		return err
	}
	if w.evidence == listedWithWatch {
		w.waitedRemotely = true
		return w.sleep(ctx, nil)
	}
	if allLocal && line.recent() {
		// Only a higher limit would need the watch, and that can wait a moment.
		defer time.AfterFunc(zkconn.EvidenceLife, w.watching().Notifier().Wake).Stop()
		return w.sleep(ctx, nil)
	}
	results, err := w.line.Conn.Read(ctx, zkrecipes.ChildrenQuery(w.line.Dir).Watched(w.watching()))
	if err != nil {
		return err
	}
	return w.observe(results[0], listedWithWatch)
}

func (w *waiter) grantPermit(ctx context.Context, line listing, place int) (*Hold, error) {
	limit := line.limitOf(w.line.Marker)
	// One who was signalled, or follows a neighbour that may have been, would repeat those signals.
	if w.waitedRemotely && w.evidence != signalled {
		if err := w.admit(ctx, w.admissible(line, place, limit)); err != nil {
			return nil, err
		}
	}
	hold, err := w.line.Grant(ctx, w.node, w.path, w.onLoss)
	// A signalled waiter's listing is old, and the neighbour in it may have been deleted since.
	if err == nil && (!line.recent() || successorNeedsNotice(line.entries, place, limit)) {
		go hold.notifySuccessor(hold.lasting)
	}
	return hold, err
}

// maxSignalBytes bounds one transaction of signals. The next first waiter sends the rest.
const maxSignalBytes = 256 << 10

// admissible returns the waiters behind place that are within the limit too. One
// right behind a node of its own session hears from that, and needs no signal.
func (w *waiter) admissible(line listing, place, limit int) (names []string) {
	const opOverhead = 128
	most := maxSignalBytes / (2 * (len(w.path) + opOverhead))
	var previous *Entry
	for i := 0; i < len(line.entries) && limit > 0 && len(names) < most; i++ {
		e := &line.entries[i]
		if e.vacated() {
			continue
		}
		if !w.line.agrees(line, e) {
			break
		}
		if i > place && previous != nil && sessionOf(e.name) != sessionOf(previous.name) {
			names = append(names, e.name)
		}
		previous = e
		limit--
	}
	return names
}

// admit lets all in at once that would otherwise wake each other in turn, which
// they still do if this fails. The guard keeps the signals in this very directory.
func (w *waiter) admit(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	ops := []zkrecipes.Op{guardOf(w.node, w.path)}
	for _, name := range names {
		signal := w.line.pathOf(admittedSignal(name))
		ops = append(ops, zkrecipes.CreateOp(signal, nil), zkrecipes.DeleteOp(signal, zkrecipes.AnyVersion))
	}
	start := time.Now()
	_, err := w.line.Conn.Write(ctx, zkrecipes.Txn{Ops: ops, Session: w.session, Repeatable: true})
	if err != nil && time.Since(start) >= zkconn.EvidenceLife {
		return w.line.verify(ctx, w.node, w.path) // the guard has not vouched for the node
	}
	return nil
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
// If someone has written to the node, that has done it, and their data stays.
func (h *Hold) notifySuccessor(ctx context.Context) {
	txn := zkrecipes.Txn{Ops: []zkrecipes.Op{h.Guard(), zkrecipes.SetOp(h.path, h.line.Data, 0)}, Repeatable: true}
	err := retry.Do(ctx, retry.Interrupted, func() error {
		_, err := h.line.Conn.Write(ctx, txn)
		return err
	})
	if err != nil && ctx.Err() == nil && !retry.Is(err, retry.Conflict) {
		h.line.Conn.Logger().Warn("cannot wake the next waiter before the release", zap.Error(err))
	}
}
