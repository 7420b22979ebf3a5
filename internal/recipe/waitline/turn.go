package waitline

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/renumber"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// turn is one node's way from the end of the line to a hold.
type turn struct {
	line    *Line
	session *zkrecipes.Session
	wait    bool
	onLoss  zkrecipes.OnLoss

	node     *zkrecipes.OwnedNode
	room     *room
	sequence int64
	watcher  *zkrecipes.Watcher // made when first needed
	listed   bool               // nothing was waited for since our own last listing
	dirArmed bool               // and that listing set a watch
	admitted string             // a predecessor that is known to have been granted
}

func (t *turn) take(ctx context.Context) (hold *Hold, err error) {
	l := t.line
	party, leaveParty := zkconn.Share[party](t.session, l.Dir)
	defer leaveParty()
	if t.wait {
		if err := party.await(ctx); err != nil {
			return nil, err
		}
	}
	node, listing, err := l.join(ctx, t.session, zkrecipes.CreateOp(
		zpath.Join(l.Dir, contenderName(t.session, l.Marker)), l.Data,
		zkrecipes.WithMode(zkrecipes.EphemeralSequential), zkrecipes.WithContainerParent()))
	if errors.Is(err, zkrecipes.ErrNodeExists) {
		return nil, t.restartSequence(ctx, 0) // the counter is stuck
	} else if err != nil {
		return nil, err
	}
	party.stand()
	defer func() {
		party.stepOut(hold != nil)
		if t.watcher != nil {
			t.watcher.Close()
		}
		if hold == nil {
			// With ctx ended this returns at once, and the delete goes on.
			_ = l.Conn.Release(ctx, node)
		}
	}()

	var numbered bool
	room, leaveRoom := enterRoom(node)
	defer leaveRoom()
	t.node, t.room = node, room
	if _, t.sequence, numbered = parseName(zpath.Base(node.Path())); !numbered || t.sequence >= renumber.Limit {
		if err := l.Conn.Release(ctx, node); err != nil {
			return nil, err
		}
		return nil, t.restartSequence(ctx, node.Zxid())
	}
	if err := t.observe(listing); err != nil {
		return nil, err
	}
	return t.advance(ctx)
}

// advance grants only on a listing that shows our node with nothing in its way.
func (t *turn) advance(ctx context.Context) (*Hold, error) {
	limit := max(t.line.Marker.Permits(), 1)
	var held context.Context
	for {
		view := t.room.view()
		place, present := view.find(t.node, t.sequence)
		if !present || t.node.Vacated() {
			return nil, errPlaceLost
		}
		ahead, err := t.inTheWay(view.entries[:place], limit)
		switch {
		case err != nil:
		case len(ahead) < limit && t.room.view().zxid != view.zxid:
			// A writer that has just vacated may have left a reader in its place.
		case len(ahead) < limit && (t.listed || view.recent()):
			if held != nil && held.Err() == nil {
				return t.grant(held, view, place), nil
			}
			asked := time.Now()
			if held, err = t.hold(ctx); err == nil && time.Since(asked) < zkconn.EvidenceLife {
				return t.grant(held, view, place), nil
			}
			t.listed = false // the lease took so long that the listing is no evidence any more
		case len(ahead) < limit:
			err = t.list(ctx, nil)
		case !t.wait:
			err = ErrHeld
		case limit > 1 && (len(ahead) == limit || ahead[0].name == t.admitted):
			err = t.awaitAny(ctx, ahead)
		default:
			err = t.awaitPredecessor(ctx, ahead[0], limit > 1, place == 1)
		}
		if err != nil {
			return nil, err
		}
	}
}

// inTheWay returns the nearest contenders ahead that count against the limit,
// nearest first, and one more than the limit at most.
func (t *turn) inTheWay(entries []entry, limit int) (ahead []*entry, err error) {
	for i := len(entries) - 1; i >= 0; i-- {
		other := &entries[i]
		if other.marker == t.line.Marker && (len(ahead) > limit || other.marker.Shared()) || other.vacated() {
			continue
		}
		if err := t.line.mismatch(other); err != nil {
			return nil, err
		}
		if len(ahead) <= limit && (!other.marker.Shared() || !t.line.Marker.Shared()) {
			ahead = append(ahead, other)
		}
	}
	return ahead, nil
}

func (t *turn) observe(listing zkrecipes.Result) error {
	if errors.Is(listing.Err, zkrecipes.ErrNoNode) {
		return errPlaceLost
	} else if listing.Err != nil {
		return listing.Err
	}
	t.room.observe(t.session, listing)
	t.listed = true
	return nil
}

func (t *turn) list(ctx context.Context, watcher *zkrecipes.Watcher) error {
	results, err := t.line.Conn.Read(ctx, zkrecipes.ChildrenQuery(t.line.Dir).Watched(watcher))
	if err != nil {
		return err
	}
	t.dirArmed = watcher != nil
	return t.observe(results[0])
}

// watching returns the watcher, which also hears when our own node goes with its session.
func (t *turn) watching() *zkrecipes.Watcher {
	if t.watcher == nil {
		t.watcher = zkrecipes.NewWatcher()
		t.node.Notify(t.watcher)
	}
	return t.watcher
}

func (t *turn) sleep(ctx context.Context) error {
	t.listed, t.dirArmed = false, false
	return t.watching().Wait(ctx)
}

// awaitPredecessor waits until it leaves or, in a semaphore, is granted. One of
// our own session tells us directly, which is what makes a hand-over free.
func (t *turn) awaitPredecessor(ctx context.Context, predecessor *entry, orGranted, isFirst bool) error {
	if local := predecessor.local; local != nil {
		if local.Notify(t.watching()); orGranted && local.Held() {
			t.admitted = predecessor.name
			return nil
		}
		return t.sleep(ctx)
	}
	// Unlike exists, getData sets no watch on a missing node and reports a missing permission.
	queries := []zkrecipes.Query{zkrecipes.DataQuery(zpath.Join(t.line.Dir, predecessor.name)).Watched(t.watching())}
	if isFirst {
		// A holder has often left by now, and then this saves a round trip.
		queries = append(queries, zkrecipes.ChildrenQuery(t.line.Dir))
	}
	results, err := t.line.Conn.Read(ctx, queries...)
	if err != nil {
		return err
	}
	switch found := results[0]; {
	case errors.Is(found.Err, zkrecipes.ErrNoNode):
		if isFirst {
			t.dirArmed = false
			return t.observe(results[1])
		}
	case found.Err != nil:
		return found.Err
	case orGranted && found.Stat.Version != 0:
		t.admitted = predecessor.name
	default:
		if err := t.sleep(ctx); err != nil {
			return err
		}
	}
	return t.list(ctx, nil)
}

// awaitAny is for a semaphore's first waiter, since any holder may leave.
func (t *turn) awaitAny(ctx context.Context, holders []*entry) error {
	allLocal := true
	for _, holder := range holders {
		if holder.local == nil {
			allLocal = false
		} else {
			holder.local.Notify(t.watching())
		}
	}
	if allLocal || t.dirArmed {
		return t.sleep(ctx)
	}
	return t.list(ctx, t.watching())
}

func (t *turn) hold(ctx context.Context) (context.Context, error) {
	held, err := t.line.Conn.Hold(ctx, t.node, t.onLoss)
	if errors.Is(err, zkrecipes.ErrLost) {
		return nil, errPlaceLost
	}
	return held, err
}

func (t *turn) grant(held context.Context, view view, place int) *Hold {
	hold := &Hold{line: t.line, node: t.node, held: held, token: t.node.Token()}
	if limit := t.line.Marker.Permits(); limit > 1 {
		// A later arrival lists at most what we see, and then watches the
		// directory, unless nodes that we skipped make the line look longer.
		behind := view.entries[place+1:]
		for len(behind) > 0 && behind[0].vacated() {
			behind = behind[1:]
		}
		if len(behind) > 0 && behind[0].local == nil || len(behind) == 0 && len(view.entries) > limit {
			go hold.announce()
		}
	}
	return hold
}

// announce wakes the next waiter of a semaphore, who is now the first.
func (h *Hold) announce() {
	txn := zkrecipes.Txn{Ops: []zkrecipes.Op{h.Guard(), zkrecipes.SetOp(h.line.pathOf(h.node), h.line.Data, zkrecipes.AnyVersion)}, Repeatable: true}
	for h.held.Err() == nil {
		_, err := h.line.Conn.Write(h.held, txn)
		if errors.Is(err, zkrecipes.ErrConnectionLost) {
			continue
		}
		if err != nil && h.held.Err() == nil {
			h.line.Conn.Logger().Warn("cannot wake the next waiter before the release", zap.Error(err))
		}
		return
	}
}
