package zkrecipes

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	maxBackgroundDeletes = 10_000
	// DeleteAll gives up on a tree that others refill this many times.
	maxDeleteRounds = 16
	deleteBatchOps  = 250
)

// Delete removes a node that has no children and the version, or any with [AnyVersion].
func (c *Client) Delete(ctx context.Context, path string, version int32) error {
	_, err := c.writeOne(ctx, DeleteOp(path, version))
	return err
}

// DeleteGuaranteed removes a childless node if it exists. If ctx ends first, the
// client keeps trying, across sessions, until it succeeds or is closed.
func (c *Client) DeleteGuaranteed(ctx context.Context, path string) error {
	if node := c.sessions.Owned(path); node != nil {
		return c.Release(ctx, node)
	}
	if c.backgroundDeletes.Add(1) > maxBackgroundDeletes {
		c.backgroundDeletes.Add(-1)
		return zkconn.Named("delete", path, zkconn.Because(ErrTooLarge, "%d deletes are waiting already", maxBackgroundDeletes))
	}
	outcome := make(chan error, 1)
	err := c.sessions.Go(func(background context.Context) {
		defer c.backgroundDeletes.Add(-1)
		err := c.deleteEventually(background, path)
		if outcome <- err; err != nil && ctx.Err() != nil {
			c.Logger().Warn("guaranteed delete failed", zap.Error(err))
		}
	})
	if err != nil {
		c.backgroundDeletes.Add(-1)
		return zkconn.Named("delete", path, err)
	}
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return zkconn.Named("delete", path, zkconn.Ended(ctx))
	}
}

// deleteEventually spares a node that took the path after the first look.
func (c *Client) deleteEventually(ctx context.Context, path string) error {
	for doomed := int64(-1); ; {
		stat, exists, err := c.Exists(ctx, path)
		if exists && doomed < 0 {
			doomed = stat.Czxid
		}
		if exists && stat.Czxid == doomed {
			err = unless(c.Delete(ctx, path, AnyVersion), ErrNoNode)
		}
		if ctx.Err() != nil || !IsRecoverable(err) && !errors.Is(err, ErrUnknownOutcome) {
			return err
		}
	}
}

// DeleteAll removes a node and everything below it, deepest first, in several
// transactions. A missing node is no error. The root itself stays, and so does
// the server's own /zookeeper.
func (c *Client) DeleteAll(ctx context.Context, path string) error {
	var err error
	for range maxDeleteRounds {
		if err = c.deleteLevel(ctx, []string{path}); !errors.Is(err, ErrNotEmpty) {
			break
		}
	}
	return err
}

// deleteLevel deletes the nodes and their descendants, a batch of siblings at a time.
func (c *Client) deleteLevel(ctx context.Context, paths []string) error {
	for len(paths) > 0 {
		var queries []Query
		for bytes := 0; len(paths) > 0 && len(queries) < deleteBatchOps && bytes < c.sessions.MaxRequest()/8; paths = paths[1:] {
			queries, bytes = append(queries, ChildrenQuery(paths[0])), bytes+len(paths[0])+len(c.sessions.Chroot())
		}
		listings, err := c.Read(ctx, queries...)
		if err != nil {
			return err
		}
		var below []string
		var deletes []Op
		for _, listing := range listings {
			// A leaf that we may not read can still be ours to delete.
			if err := unless(unless(listing.Err, ErrNoNode), ErrNoAuth); err != nil {
				return err
			}
			for _, name := range listing.Children {
				if child := zpath.Join(listing.Path, name); c.sessions.Chroot()+child != "/zookeeper" {
					below = append(below, child)
				}
			}
			if listing.Path != "/" && !errors.Is(listing.Err, ErrNoNode) {
				deletes = append(deletes, DeleteOp(listing.Path, AnyVersion))
			}
		}
		if err := c.deleteLevel(ctx, below); err != nil {
			return err
		}
		if err := c.deleteExisting(ctx, deletes); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) deleteExisting(ctx context.Context, deletes []Op) error {
	for len(deletes) > 0 {
		_, err := c.Write(ctx, Txn{Ops: deletes, AnySession: true})
		failure, _ := errors.AsType[*Error](err)
		if !errors.Is(err, ErrNoNode) {
			return err
		}
		deletes = append(deletes[:failure.Index], deletes[failure.Index+1:]...)
	}
	return nil
}
