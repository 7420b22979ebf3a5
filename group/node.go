package group

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/follow"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// errTakenForGood is a namesake that no timeout will remove.
var errTakenForGood = zkconn.Because(ErrTaken, "its node is persistent")

// memberNode is a member's node, which is created again whenever it is gone.
type memberNode struct {
	*Group
	member  string // the node's path
	watcher *zkrecipes.Watcher
	node    *zkrecipes.OwnedNode // the latest, which may be gone
	inDoubt *zkrecipes.Session   // that of a later create whose outcome we did not wait for
}

// join creates the node for the first time, and gives a dead namesake time to go.
func (s *memberNode) join(ctx context.Context, data []byte) error {
	var timeout <-chan time.Time
	for {
		err := retry.Do(ctx, retry.Expired|retry.InDoubt, func() error { return s.reconcile(ctx, func() []byte { return data }) })
		if !errors.Is(err, ErrTaken) || errors.Is(err, errTakenForGood) {
			return err
		}
		if timeout == nil {
			session, err := s.conn.Session(ctx)
			if err != nil {
				return err
			}
			timeout = time.After(2 * session.Timeout())
		}
		select {
		case <-s.watcher.Ready():
			s.watcher.Take()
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
func (s *memberNode) reconcile(ctx context.Context, wanted func() []byte) error {
	return retry.Do(ctx, retry.Conflict, func() error {
		for {
			found, err := follow.Read(ctx, s.conn, zkrecipes.DataQuery(s.member), s.watcher)
			if err != nil {
				return err
			}
			switch data := wanted(); {
			case found.Err != nil:
				err = s.create(ctx, data)
			case found.Stat.EphemeralOwner == 0:
				return errTakenForGood
			case !s.isOurs(found.Stat):
				return zkconn.Because(ErrTaken, "it belongs to session %#x", uint64(found.Stat.EphemeralOwner))
			case bytes.Equal(found.Data, data):
				return nil
			default:
				err = s.overwrite(ctx, data)
			}
			if err != nil {
				return err
			}
		}
	})
}

// isOurs is false for the node of our own last session, which is about to go.
func (s *memberNode) isOurs(stat zkrecipes.Stat) bool {
	return s.node != nil && stat.Czxid == s.node.Zxid() && stat.EphemeralOwner == s.node.Session().ID() && !s.node.Vacated()
}

func (s *memberNode) create(ctx context.Context, data []byte) error {
	session, err := s.conn.Session(ctx)
	if err != nil {
		return err
	}
	// A group that is missing in a new session may have been a container, or lost
	// with the server's state. One that vanishes under a live member was deleted.
	mayCreateGroup := s.permanent || s.node == nil || s.node.Session() != session
	options := []zkrecipes.CreateOption{zkrecipes.WithMode(zkrecipes.Ephemeral)}
	if mayCreateGroup {
		options = append(options, zkrecipes.WithParents())
	}
	create := zkrecipes.CreateOp(s.member, data, options...)
	commit, err := s.conn.Write(ctx, zkrecipes.Txn{Ops: []zkrecipes.Op{create}, Session: session, Repeatable: true})
	switch {
	case err == nil:
		s.node, s.inDoubt = commit.Results[0].Node, nil
	case retry.Is(err, retry.InDoubt):
		s.inDoubt = session
	case errors.Is(err, zkrecipes.ErrNoNode) && !mayCreateGroup:
		return errors.Join(ErrDeleted, s.release(ctx))
	}
	return err
}

func (s *memberNode) overwrite(ctx context.Context, data []byte) error {
	ops := []zkrecipes.Op{s.node.Guard(), zkrecipes.SetOp(s.member, data, zkrecipes.AnyVersion)}
	_, err := s.conn.Write(ctx, zkrecipes.Txn{Ops: ops, Session: s.node.Session(), Repeatable: true})
	if retry.Is(err, retry.Lost) {
		return s.release(ctx)
	}
	return err
}

func (s *memberNode) release(ctx context.Context) error {
	if s.node == nil {
		return nil
	}
	return s.conn.Release(ctx, s.node)
}

// awaitOrphan waits until the session has removed what a create in doubt made.
func (s *memberNode) awaitOrphan(ctx context.Context) error {
	if s.inDoubt == nil {
		return nil
	}
	try := func(op zkrecipes.Op) error {
		_, err := s.conn.Write(ctx, zkrecipes.Txn{Ops: []zkrecipes.Op{op}, Session: s.inDoubt})
		return err
	}
	// Writes are settled in order, so after this one the session knows the node.
	err := try(zkrecipes.CheckOp(s.member, zkrecipes.AnyVersion))
	var node *zkrecipes.OwnedNode
	if !retry.Is(err, retry.Interrupted) {
		node, err = s.owned(ctx)
	}
	if node != nil && node.Session() == s.inDoubt {
		// A namesake in this session passes its guard, and an orphan does not.
		err = try(node.Guard())
		if retry.Is(err, retry.Lost) {
			return s.conn.Release(ctx, node)
		}
	}
	if retry.Is(err, retry.Interrupted) && s.inDoubt.Context().Err() == nil {
		return err
	}
	return nil
}

// owned returns the session's node at the member's path, or nil.
func (s *memberNode) owned(ctx context.Context) (*zkrecipes.OwnedNode, error) {
	results, err := s.conn.Read(ctx, zkrecipes.ChildrenQuery(s.path))
	if err != nil {
		return nil, err
	}
	return results[0].Owned[zpath.Base(s.member)], nil
}
