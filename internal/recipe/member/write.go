package member

import (
	"context"
	"errors"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

func (n *node) create(ctx context.Context, data []byte) error {
	session, err := n.Conn.Session(ctx)
	if err != nil {
		return err
	}
	// A group that is missing in a new session may have been a container, or lost
	// with the server's state. One that vanishes under a live member was deleted.
	mayCreateGroup := n.Permanent || n.latest == nil || n.latest.Session() != session
	create := zkrecipes.CreateOp(n.path, data, zkrecipes.WithMode(zkrecipes.Ephemeral))
	if mayCreateGroup {
		create.Parents = zkconn.PersistentParents
	}
	_, err = n.commitCreate(ctx, zkrecipes.Txn{Session: session, Ops: []zkrecipes.Op{create}})
	if errors.Is(err, zkrecipes.ErrNoNode) && !mayCreateGroup {
		return errors.Join(ErrDeleted, n.release(ctx))
	}
	return err
}

// replace swaps our abandoned node for a new one, so that nobody sees a gap.
//
// A delete cannot name a zxid. After our read, the old session may expire and a
// namesake join with the same version. So the write is not sent again on another
// connection, and if its set shows that it hit a namesake, we give the id back.
func (n *node) replace(ctx context.Context, old zkrecipes.Stat, data []byte) error {
	session, err := n.Conn.Session(ctx)
	if err != nil {
		return err
	}
	if n.watcher.Connection().Err() != nil {
		return zkrecipes.ErrConnectionLost
	}
	commit, err := n.commitCreate(ctx, zkrecipes.Txn{Session: session, SameConnection: true, Ops: []zkrecipes.Op{
		zkrecipes.SetOp(n.path, data, old.Version),
		zkrecipes.DeleteOp(n.path, zkrecipes.AnyVersion),
		zkrecipes.CreateOp(n.path, data, zkrecipes.WithMode(zkrecipes.Ephemeral)),
	}})
	switch {
	case errors.Is(err, zkrecipes.ErrNoAuth):
		return zkconn.Because(ErrTaken, "its last session's node must expire first: %w", err)
	case err != nil:
		return err
	}
	if set := commit.Results[0]; set.Err == nil && set.Stat.Czxid != old.Czxid {
		return n.giveBack(ctx, session)
	}
	return nil
}

// giveBack removes our node, and leaves the namesake time to restore its own.
func (n *node) giveBack(ctx context.Context, session *zkrecipes.Session) error {
	if err := n.release(ctx); err != nil {
		return err
	}
	select {
	case <-time.After(session.Timeout() / 4):
		return nil
	case <-ctx.Done():
		return zkconn.Ended(ctx)
	}
}

// commitCreate runs a transaction whose last operation creates the node.
func (n *node) commitCreate(ctx context.Context, txn zkrecipes.Txn) (zkrecipes.Commit, error) {
	commit, err := n.write(ctx, txn)
	if err == nil {
		n.latest, n.inDoubt = commit.Results[len(txn.Ops)-1].Node, nil
	} else if retry.Is(err, retry.InDoubt) {
		n.inDoubt = txn.Session
	}
	return commit, err
}

// overwrite names the version, so that an edit made since the read is not lost unseen.
func (n *node) overwrite(ctx context.Context, old zkrecipes.Stat, data []byte) error {
	ops := []zkrecipes.Op{n.latest.Guard(), zkrecipes.SetOp(n.path, data, old.Version)}
	_, err := n.write(ctx, zkrecipes.Txn{Session: n.latest.Session(), Ops: ops})
	if retry.Is(err, retry.Lost) {
		return n.release(ctx)
	}
	return err
}

// write runs a transaction whose last operation stores the member's data.
func (n *node) write(ctx context.Context, txn zkrecipes.Txn) (zkrecipes.Commit, error) {
	n.sent, txn.Repeatable = txn.Ops[len(txn.Ops)-1].Data, true
	commit, err := n.Conn.Write(ctx, txn)
	if err == nil {
		n.stored = n.sent
	}
	return commit, err
}

func (n *node) release(ctx context.Context) error {
	if n.latest == nil {
		return nil
	}
	return n.Conn.Release(ctx, n.latest)
}

// awaitOrphan waits until the session has removed what a create in doubt made.
func (n *node) awaitOrphan(ctx context.Context) error {
	if n.inDoubt == nil {
		return nil
	}
	try := func(op zkrecipes.Op) error {
		_, err := n.Conn.Write(ctx, zkrecipes.Txn{Ops: []zkrecipes.Op{op}, Session: n.inDoubt})
		return err
	}
	// Writes are settled in order, so after this one the session knows the node.
	err := try(zkrecipes.CheckOp(n.path, zkrecipes.AnyVersion))
	var orphan *zkrecipes.OwnedNode
	if !retry.Is(err, retry.Interrupted) {
		orphan, err = n.owned(ctx)
	}
	if orphan != nil && orphan.Session() == n.inDoubt {
		// A namesake in this session passes its guard, and an orphan does not.
		err = try(orphan.Guard())
		if retry.Is(err, retry.Lost) {
			return n.Conn.Release(ctx, orphan)
		}
	}
	if retry.Is(err, retry.Interrupted) && n.inDoubt.Context().Err() == nil {
		return err
	}
	return nil
}

// owned returns the session's node at the member's path, or nil.
func (n *node) owned(ctx context.Context) (*zkrecipes.OwnedNode, error) {
	results, err := n.Conn.Read(ctx, zkrecipes.ChildrenQuery(n.Group))
	if err != nil {
		return nil, err
	}
	return results[0].Owned[zpath.Base(n.path)], nil
}
