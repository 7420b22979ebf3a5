package subtree

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Delete gives up on a tree that others refill this many times.
const maxDeleteRounds = 4

// ErrInUse says that a subtree has an ephemeral node: a live session holds, waits or is a member there.
var ErrInUse = zkconn.NewError("a live session has this node", zkconn.State)

// DeleteOptions change what [Delete] does.
type DeleteOptions struct {
	// DryRun stops after the check.
	DryRun bool
	// Ephemerals deletes those too, which ends other processes' holds.
	Ephemerals bool
	// Checked and Each, if set, are told of every node as it is checked, and once it is deleted.
	Checked, Each func(path string)
}

// Delete removes root and all below it, and returns their number. It removes none
// unless it may remove all, and none of them is ephemeral. "/" and the server's
// /zookeeper are refused.
func Delete(ctx context.Context, conn zkrecipes.Conn, root string, options DeleteOptions) (int, error) {
	if root == "/" || Within(root, systemDir) {
		return 0, args.Invalid("%s cannot be deleted as a tree; it is the root, or the server's own", root)
	}
	d := &deleter{conn: conn, root: root, options: options}
	checked, err := d.check(ctx)
	if err != nil {
		return 0, fmt.Errorf("nothing was deleted: %w", err)
	}
	if options.DryRun {
		return checked, nil
	}
	for range maxDeleteRounds {
		err = d.deleteAll(ctx)
		if !errors.Is(err, zkrecipes.ErrNotEmpty) {
			break
		}
	}
	switch {
	case err == nil, errors.Is(err, zkrecipes.ErrNoNode):
		return d.deleted, nil
	case d.deleted == 0:
		return 0, fmt.Errorf("no node is known to be deleted: %w", err)
	}
	return d.deleted, fmt.Errorf("%d of %d nodes are gone: %s and the branches that sort before it: %w", d.deleted, checked, d.last, err)
}

type deleter struct {
	conn    zkrecipes.Conn
	root    string
	options DeleteOptions
	ops     []zkrecipes.Op
	bytes   int
	deleted int
	last    string // the last path that was deleted
}

// admit returns why a node that a walk met may not go.
func (d *deleter) admit(ctx context.Context, node Node, err error) error {
	if errors.Is(err, zkrecipes.ErrNoAuth) {
		// A leaf that we may not read can still be ours to delete, where the server shows that it is one.
		results, statErr := d.conn.Read(ctx, zkrecipes.StatQuery(node.Path))
		if statErr == nil && results[0].Err == nil && results[0].Stat.NumChildren == 0 {
			node.Stat, err = results[0].Stat, nil
		}
	}
	if err == nil && node.Stat.EphemeralOwner != 0 && !d.options.Ephemerals {
		return zkconn.Named("delete", node.Path, ErrInUse)
	}
	return err
}

func (d *deleter) check(ctx context.Context) (count int, err error) {
	allowed := allowedACLs{}
	for node, err := range Walk(ctx, d.conn, d.root, WalkOptions{ACL: true}) {
		err = d.admit(ctx, node, err)
		if err == nil && node.Depth == 0 {
			err = d.mayDeleteIn(ctx, path.Dir(d.root))
		}
		if err == nil && len(node.Children) > 0 {
			err = allowed.check(node.ACL, func() error { return d.mayDeleteIn(ctx, node.Path) })
		}
		if err != nil {
			return 0, err
		}
		count++
		tell(d.options.Checked, node.Path)
	}
	return count, nil
}

// mayDeleteIn relies on the server looking at the permission before it looks for the node.
func (d *deleter) mayDeleteIn(ctx context.Context, dir string) error {
	err := Rehearse(ctx, d.conn, zkrecipes.DeleteOp(unusedChild(dir), zkrecipes.AnyVersion))
	if errors.Is(err, zkrecipes.ErrNoAuth) {
		return &zkrecipes.Error{Op: "delete the children of", Path: dir, Index: -1, Err: zkrecipes.ErrNoAuth}
	}
	return retry.Ignore(err, zkrecipes.ErrNoNode)
}

// deleteAll admits each node again, as a holder may have come since the check.
func (d *deleter) deleteAll(ctx context.Context) error {
	d.ops, d.bytes = nil, 0
	var open []string // the last node and its ancestors
	closeUpTo := func(next string) error {
		for len(open) > 0 && !Within(next, open[len(open)-1]) {
			op := zkrecipes.DeleteOp(open[len(open)-1], zkrecipes.AnyVersion)
			open, d.ops, d.bytes = open[:len(open)-1], append(d.ops, op), d.bytes+opBytes(op)
			if len(d.ops) < maxBatchOps && d.bytes < maxBatchBytes {
				continue
			}
			if err := d.flush(ctx); err != nil {
				return err
			}
		}
		return nil
	}
	for node, err := range Walk(ctx, d.conn, d.root, WalkOptions{Stat: !d.options.Ephemerals}) {
		if err := d.admit(ctx, node, err); err != nil {
			return err
		}
		if err := closeUpTo(node.Path); err != nil {
			return err
		}
		open = append(open, node.Path)
	}
	if err := closeUpTo(""); err != nil {
		return err
	}
	return d.flush(ctx)
}

// flush sends no receipt, which could land in the very tree and keep it from going.
func (d *deleter) flush(ctx context.Context) error {
	for len(d.ops) > 0 {
		_, err := d.conn.Write(ctx, zkrecipes.Txn{Ops: d.ops, Repeatable: true, AnySession: true})
		if index := failedAt(err); index >= 0 && errors.Is(err, zkrecipes.ErrNoNode) {
			d.ops = slices.Delete(d.ops, index, index+1)
			continue
		}
		if err != nil {
			return err
		}
		for _, op := range d.ops {
			d.deleted, d.last = d.deleted+1, op.Path
			tell(d.options.Each, op.Path)
		}
		d.ops = nil
	}
	d.bytes = 0
	return nil
}
