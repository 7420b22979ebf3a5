package zkrecipes

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	maxBackgroundDeletes = 10_000
	// DeleteAll gives up on a tree that others refill this many times.
	maxDeleteRounds  = 16
	deleteBatchOps   = 250
	deleteBatchBytes = 64 << 10
)

// Delete removes a node that has no children and the version, or any with [AnyVersion].
func (n *Nodes) Delete(ctx context.Context, path string, version int32) error {
	_, err := n.writeOne(ctx, DeleteOp(path, version))
	return err
}

// DeleteGuaranteed removes a childless node if it exists. If ctx ends first, the
// client keeps trying, across sessions, until it succeeds or is closed.
func (n *Nodes) DeleteGuaranteed(ctx context.Context, path string) error {
	waiting := n.backgroundDeletes.Add(1)
	if waiting > maxBackgroundDeletes {
		n.backgroundDeletes.Add(-1)
		return zkconn.Named("delete", path, zkconn.Because(ErrTooLarge, "%d deletes are waiting already", maxBackgroundDeletes))
	}
	outcome := make(chan error, 1)
	err := n.background(func(background context.Context) {
		defer n.backgroundDeletes.Add(-1)
		err := n.deleteEventually(background, path)
		outcome <- err
		if err != nil && ctx.Err() != nil {
			n.conn.Logger().Warn("guaranteed delete failed", zap.Error(err))
		}
	})
	if err != nil {
		n.backgroundDeletes.Add(-1)
		return zkconn.Named("delete", path, err)
	}
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return zkconn.Named("delete", path, zkconn.Ended(ctx))
	}
}

// DeleteGuaranteed is [Nodes.DeleteGuaranteed]. One of the client's own
// ephemeral nodes is released, so a later session's namesake is spared.
func (c *Client) DeleteGuaranteed(ctx context.Context, path string) error {
	if node := c.sessions.Owned(path); node != nil {
		return c.Release(ctx, node)
	}
	return c.Nodes.DeleteGuaranteed(ctx, path)
}

// deleteEventually spares a node that took the path after the first look.
func (n *Nodes) deleteEventually(ctx context.Context, path string) error {
	doomed := int64(-1)
	return retry.Do(ctx, retry.Interrupted, func() error {
		stat, exists, err := n.Exists(ctx, path)
		if exists && doomed < 0 {
			doomed = stat.Czxid
		}
		if exists && stat.Czxid == doomed {
			err = retry.Ignore(n.Delete(ctx, path, AnyVersion), ErrNoNode)
		}
		return err
	})
}

// DeleteAll removes a node and everything below it, deepest first, in several
// transactions. A missing node is no error. The root itself stays, and so does
// the server's own /zookeeper.
func (n *Nodes) DeleteAll(ctx context.Context, path string) error {
	for round := 1; ; round++ {
		if err := n.deleteLevel(ctx, []string{path}); !errors.Is(err, ErrNotEmpty) || round == maxDeleteRounds {
			return err
		}
	}
}

// deleteLevel deletes the nodes and their descendants, a batch of siblings at a time.
func (n *Nodes) deleteLevel(ctx context.Context, paths []string) error {
	for len(paths) > 0 {
		var queries []Query
		for bytes := 0; len(paths) > 0 && len(queries) < deleteBatchOps && bytes < deleteBatchBytes; paths = paths[1:] {
			queries, bytes = append(queries, ChildrenQuery(paths[0])), bytes+len(paths[0])
		}
		listings, err := n.conn.Read(ctx, queries...)
		if err != nil {
			return err
		}
		var below []string
		var deletes []Op
		for _, listing := range listings {
			// A leaf that we may not read can still be ours to delete.
			if err := retry.Ignore(listing.Err, ErrNoNode, ErrNoAuth); err != nil {
				return err
			}
			for _, name := range listing.Children {
				child := zpath.Join(listing.Path, name)
				reserved, err := n.isServersOwn(ctx, child)
				if err != nil {
					return err
				}
				if !reserved {
					below = append(below, child)
				}
			}
			if listing.Path != "/" && !errors.Is(listing.Err, ErrNoNode) {
				deletes = append(deletes, DeleteOp(listing.Path, AnyVersion))
			}
		}
		if err := n.deleteLevel(ctx, below); err != nil {
			return err
		}
		if err := n.deleteExisting(ctx, deletes); err != nil {
			return err
		}
	}
	return nil
}

// isServersOwn tells the server's /zookeeper, which no transaction created, from
// a user's node of that name below a chroot.
func (n *Nodes) isServersOwn(ctx context.Context, path string) (bool, error) {
	if path != "/zookeeper" {
		return false, nil
	}
	stat, exists, err := n.Exists(ctx, path)
	if errors.Is(err, ErrNoAuth) {
		return true, nil // operators are told to close it
	}
	return exists && stat.Czxid == 0, err
}

func (n *Nodes) deleteExisting(ctx context.Context, deletes []Op) error {
	for len(deletes) > 0 {
		_, err := n.conn.Write(ctx, Txn{Ops: deletes, AnySession: true})
		if half := len(deletes) / 2; errors.Is(err, ErrTooLarge) && half > 0 {
			return errors.Join(n.deleteExisting(ctx, deletes[:half]), n.deleteExisting(ctx, deletes[half:]))
		}
		failure, _ := errors.AsType[*Error](err)
		if !errors.Is(err, ErrNoNode) {
			return err
		}
		deletes = append(deletes[:failure.Index], deletes[failure.Index+1:]...)
	}
	return nil
}
