package member

import (
	"bytes"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/follow"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// errTakenForGood is a namesake that no timeout will remove.
var errTakenForGood = zkconn.Because(ErrTaken, "its node is persistent")

// node is a member's node, which is created again whenever it is gone.
type node struct {
	Config
	path     string
	watcher  *zkrecipes.Watcher
	latest   *zkrecipes.OwnedNode // which may be gone
	inDoubt  *zkrecipes.Session   // that of a later create whose outcome we did not wait for
	stored   []byte               // what our node last held, as far as we know
	sent     []byte               // what a write since then may have stored
	sighting atomic.Pointer[sighting]
}

// sighting is evidence that the member is listed, for as long as a connection lasts.
type sighting struct {
	node       *zkrecipes.OwnedNode
	connection context.Context
}

// join creates the node for the first time, and gives a dead namesake time to go.
func (n *node) join(ctx context.Context, data []byte) error {
	var timeout <-chan time.Time
	for {
		err := retry.Do(ctx, retry.Expired|retry.InDoubt, func() error { return n.reconcile(ctx, func() []byte { return data }) })
		if !errors.Is(err, ErrTaken) || errors.Is(err, errTakenForGood) {
			return err
		}
		if timeout == nil {
			session, err := n.Conn.Session(ctx)
			if err != nil {
				return err
			}
			timeout = time.After(2 * session.Timeout())
		}
		select {
		case <-n.watcher.Ready():
			n.watcher.Take()
		case <-timeout:
			return err
		case <-ctx.Done():
			return zkconn.Because(ErrTaken, "%w", zkconn.Ended(ctx))
		}
	}
}

// reconcile returns nil once it has seen our node with the wanted data, and
// leaves a watch on the path. It asks what is wanted after each read, which may
// have waited out an outage, so that old data is not revived.
func (n *node) reconcile(ctx context.Context, wanted func() []byte) error {
	return retry.Do(ctx, retry.Conflict, func() error {
		// A write that succeeds is read back at once, which is the usual end.
		for range 2 {
			done, err := n.step(ctx, wanted)
			if done || err != nil {
				return err
			}
		}
		return zkrecipes.ErrBadVersion
	})
}

// step reads the node, and makes one write unless all is well.
func (n *node) step(ctx context.Context, wanted func() []byte) (done bool, err error) {
	found, err := follow.Read(ctx, n.Conn, zkrecipes.DataQuery(n.path), n.watcher)
	if err != nil {
		n.sighting.Store(nil)
		return false, err
	}
	current, abandoned := n.isCurrent(found), n.isAbandoned(found)
	if current {
		n.sighting.Store(&sighting{n.latest, n.watcher.Connection()})
	} else {
		n.sighting.Store(nil)
	}
	if current || abandoned {
		n.noteEdit(found.Data)
	}
	data := wanted()
	if n.Merger != nil {
		data = n.Merger.Merge(data)
	}
	switch {
	case found.Err != nil:
		return false, n.create(ctx, data)
	case current && bytes.Equal(found.Data, data):
		return true, nil
	case current:
		return false, n.overwrite(ctx, found.Stat, data)
	case abandoned:
		return false, n.replace(ctx, found.Stat, data)
	case found.Stat.EphemeralOwner == 0:
		return false, errTakenForGood
	}
	return false, zkconn.Because(ErrTaken, "it belongs to session %#x", uint64(found.Stat.EphemeralOwner))
}

func (n *node) isLatest(found zkrecipes.Result) bool {
	return found.Err == nil && n.latest != nil && found.Stat.Czxid == n.latest.Zxid() && found.Stat.EphemeralOwner == n.latest.Session().ID()
}

func (n *node) isCurrent(found zkrecipes.Result) bool {
	return n.isLatest(found) && !n.latest.Vacated()
}

// isAbandoned is true for our node in a session that the client has given up.
// Servers that were down keep such a session for one more timeout.
func (n *node) isAbandoned(found zkrecipes.Result) bool {
	if n.isLatest(found) {
		return n.latest.Session().Context().Err() != nil
	}
	return found.Err == nil && n.inDoubt != nil && found.Stat.EphemeralOwner == n.inDoubt.ID() && n.inDoubt.Context().Err() != nil
}

func (n *node) noteEdit(found []byte) {
	if n.Merger != nil && !bytes.Equal(found, n.stored) && !bytes.Equal(found, n.sent) {
		n.Merger.Edited(n.stored, found)
	}
	n.stored, n.sent = found, found
}
