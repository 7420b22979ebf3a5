package waitline

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// lookFirst keeps a caller that will not wait from joining a line that is taken.
// Its node would stand for a round trip, and among many such callers there would
// always be one in the way. The sync keeps a lagging server from showing a holder that has left.
func (w *waiter) lookFirst(ctx context.Context) error {
	results, err := w.line.Conn.Read(ctx, zkrecipes.SyncQuery(), zkrecipes.ChildrenQuery(w.line.Dir))
	if err != nil {
		return err
	}
	// If the listing failed, joining makes the directory or reports why not.
	line := listingOf(w.session, results[1])
	decision, err := w.line.decide(line, len(line.entries))
	if err != nil || decision.Blocker == nil {
		return err
	}
	return cmp.Or(w.checkHeadUnlessRecent(ctx, line), ErrHeld)
}

// headCheck is a session's record that the head of a line was no persistent node a moment ago.
type headCheck struct{ passed atomic.Bool }

// checkHeadUnlessRecent spares a caller that polls a round trip in most calls.
func (w *waiter) checkHeadUnlessRecent(ctx context.Context, line listing) error {
	last, release := zkconn.Share[headCheck](w.session, w.line.Dir)
	if last.passed.Load() {
		release()
		return nil
	}
	err := w.checkHead(ctx, line)
	last.passed.Store(err == nil)
	time.AfterFunc(checkHeadAfter, func() {
		last.passed.Store(false)
		release()
	})
	return err
}

func (w *waiter) refuseToWait(context.Context, zkrecipes.Result) error {
	if w.mayWait {
		return nil
	}
	return ErrHeld
}
