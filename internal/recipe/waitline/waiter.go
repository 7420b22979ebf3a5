package waitline

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/renumber"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// waiter is one node's way from the end of the line to a hold.
type waiter struct {
	line    *Line
	session *zkrecipes.Session
	mayWait bool
	onLoss  zkrecipes.OnLoss

	node     *zkrecipes.OwnedNode
	path     string
	sequence int64
	shared   *sharedListing
	watcher  *zkrecipes.Watcher // made when first needed
	evidence evidence
	patience *time.Timer // until the head of the line is checked
	holder   string      // a predecessor in a semaphore that is known to hold a permit
}

// evidence is what a waiter has done since it last slept.
type evidence int

const (
	notListed evidence = iota
	listed
	listedWithWatch
)

// take joins the line, and leaves it again unless it is granted.
func (w *waiter) take(ctx context.Context) (hold *Hold, err error) {
	l := w.line
	batch, leaveBatch := zkconn.Share[joinBatch](w.session, l.Dir)
	defer leaveBatch()
	if w.mayWait {
		if err := batch.await(ctx); err != nil {
			return nil, err
		}
	}
	dir := renumber.Dir{Conn: l.Conn, Path: l.Dir, Ours: IsContender, Occupied: w.refuseToWait}
	created, children, err := dir.Join(ctx, w.session, contenderName(w.session, l.Marker), l.Data)
	if err != nil {
		return nil, err
	}
	w.node, w.path = created.Node, created.Path
	_, w.sequence, _ = CutSequence(zpath.Base(w.path))
	shared, unshare := shareListing(w.node)
	w.shared = shared
	batch.joined()
	defer func() {
		batch.left(hold != nil)
		if w.watcher != nil {
			w.watcher.Close()
		}
		if hold == nil {
			// With ctx ended this returns at once, and the delete goes on.
			_ = l.Conn.Release(ctx, w.node)
		}
		unshare()
	}()
	if err := w.observe(children, listed); err != nil {
		return nil, err
	}
	return w.advance(ctx)
}

func (w *waiter) refuseToWait(context.Context, zkrecipes.Result) error {
	if w.mayWait {
		return nil
	}
	return ErrHeld
}

// advance grants only on a listing that shows our node with nothing in its way.
func (w *waiter) advance(ctx context.Context) (*Hold, error) {
	for {
		line := w.shared.newest()
		place, present := line.find(w.node, w.sequence)
		if !present || w.node.Vacated() {
			return nil, ErrPlaceLost
		}
		decision, err := w.line.decide(line.entries[:place])
		switch {
		case err != nil:
		case decision.Blocker != nil && !w.mayWait:
			err = cmp.Or(w.checkHead(ctx), ErrHeld)
		case decision.Blocker != nil:
			err = w.wait(ctx, decision, line.entries[:place])
		case w.shared.newest().zxid != line.zxid:
			// Decide again. We took the listing; a writer of this session added its
			// reader, shared a newer listing and vacated; the rule then skipped it.
		case w.evidence == notListed && !line.recent():
			err = w.list(ctx)
		default:
			return w.grant(ctx, line, place)
		}
		if err != nil {
			return nil, err
		}
	}
}

func (w *waiter) grant(ctx context.Context, line listing, place int) (*Hold, error) {
	hold, err := w.line.Grant(ctx, w.node, w.path, w.onLoss)
	if err == nil && w.line.Marker.Permits() > 1 && successorNeedsNotice(line.entries, place, w.line.Marker.Permits()) {
		go hold.notifySuccessor()
	}
	return hold, err
}

func (w *waiter) list(ctx context.Context) error {
	results, err := w.line.Conn.Read(ctx, zkrecipes.ChildrenQuery(w.line.Dir))
	if err != nil {
		return err
	}
	return w.observe(results[0], listed)
}

func (w *waiter) observe(children zkrecipes.Result, how evidence) error {
	if children.Err != nil {
		return placeLostIfMissing(children.Err)
	}
	w.shared.observe(w.session, children)
	w.evidence = how
	return nil
}

func placeLostIfMissing(err error) error {
	if errors.Is(err, zkrecipes.ErrNoNode) {
		return ErrPlaceLost
	}
	return err
}
