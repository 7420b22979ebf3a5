package waitline

import (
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

	node           *zkrecipes.OwnedNode
	name, path     string
	sequence       int64
	shared         *sharedListing
	watcher        *zkrecipes.Watcher // made when first needed
	own            ownWatch
	evidence       evidence
	waitedRemotely bool        // whom it last waited for was of another session
	headCheck      *time.Timer // until the head of the line is checked
	holder         string      // a predecessor in a semaphore that is known to hold a permit
}

// evidence is what a waiter has learned since it last slept.
type evidence int

const (
	notListed evidence = iota
	listed
	listedWithWatch
	signalled
)

// take joins the line, and leaves it again unless it is granted.
func (w *waiter) take(ctx context.Context) (hold *Hold, err error) {
	l := w.line
	batch, leaveBatch := zkconn.Share[joinBatch](w.session, l.Dir)
	defer leaveBatch()
	if w.mayWait {
		err = batch.await(ctx)
	} else {
		err = w.lookFirst(ctx)
	}
	if err != nil {
		return nil, err
	}
	dir := renumber.Dir{Conn: l.Conn, Path: l.Dir, Ours: IsContender, Carried: isLimit, Occupied: w.refuseToWait}
	created, children, err := dir.Join(ctx, w.session, contenderName(w.session, l.Marker), l.Data)
	if err != nil {
		return nil, err
	}
	w.node, w.name, w.path = created.Node, zpath.Base(created.Path), created.Path
	_, w.sequence, _ = CutSequence(w.name)
	shared, unshare := shareListing(w.node)
	w.shared = shared
	batch.joined()
	defer func() {
		batch.left(hold != nil)
		if w.watcher != nil {
			w.watcher.Close()
		}
		if hold == nil {
			_ = l.Conn.Release(ctx, w.node) // it goes on in the background if ctx ends
		}
		unshare()
	}()
	if err := w.observe(children, listed); err != nil {
		return nil, err
	}
	return w.advance(ctx)
}

// advance grants only on a listing that shows our node with nothing in its way, or on a signal.
func (w *waiter) advance(ctx context.Context) (*Hold, error) {
	for {
		line := w.shared.newest()
		place, present := line.find(w.node, w.sequence)
		if !present || w.node.Vacated() {
			return nil, ErrPlaceLost
		}
		if w.evidence == signalled {
			return w.grant(ctx, line, place)
		}
		decision, err := w.line.decide(line, place)
		switch {
		case err != nil:
		case decision.Blocker != nil && !w.mayWait:
			err = ErrHeld
		case decision.Blocker != nil:
			err = w.wait(ctx, decision, line, place)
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
	if w.line.isSemaphore() {
		return w.grantPermit(ctx, line, place)
	}
	hold, err := w.line.Grant(ctx, w.node, w.path, w.onLoss)
	if err == nil && w.line.Marker.exclusive() {
		w.announceRelease(hold, successor(line.entries, place))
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
