package session

import (
	"context"
	"errors"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// maxMisses stops a transaction that deletes the directory it needs.
const maxMisses = 64

// writeWithParents adds missing directories to the transaction itself. A failed
// one then leaves nothing behind, and no container is born without the child
// that lets the server reap it. It returns the steps of the last attempt.
func (c *Client) writeWithParents(ctx context.Context, txn writeCall, asked []step) (*write, []step, error) {
	steps := asked
	for misses, inDoubt := 0, false; ; {
		w, err := c.attempt(ctx, txn, steps, inDoubt)
		if err == nil || w.failedAt < 0 {
			return w, steps, err
		}
		inDoubt = w.inDoubt
		if txn.Session == nil && !txn.AnySession {
			txn.Session = w.session.handle.Load()
		}
		misses++
		revised, readErr := c.revise(ctx, txn.Txn, asked, steps, w.failedAt, err)
		if readErr != nil {
			return &write{failedAt: -1, inDoubt: inDoubt}, asked, readErr
		}
		if revised == nil || misses > maxMisses {
			if failed := steps[w.failedAt]; revised != nil && failed.implied && failed.Code == wire.OpDelete {
				err = zkconn.ErrNotEmpty // it is not the caller's node that is missing
			}
			return w, steps, err
		}
		steps = revised
	}
}

// revise returns the steps to try after a failure, or nil if that is the caller's to hear.
func (c *Client) revise(ctx context.Context, txn zkconn.Txn, asked, steps []step, failedAt int, failure error) ([]step, error) {
	failed, missing := steps[failedAt], errors.Is(failure, zkconn.ErrNoNode)
	notEmpty := errors.Is(failure, zkconn.ErrNotEmpty)
	switch {
	case failed.implied && errors.Is(failure, zkconn.ErrNodeExists):
		return asked, nil // someone else was quicker
	case failed.implied && failed.Code == wire.OpDelete && (missing || notEmpty):
		return asked, nil // the hidden nodes have changed
	case missing && len(c.creatableAbove(txn.Ops[failed.source], asked[failed.source].Path)) > 0:
		return c.addParents(ctx, txn, asked)
	case notEmpty:
		return c.deleteHidden(ctx, steps, failedAt)
	}
	return nil, nil
}

func wantsParents(op zkconn.Op) bool {
	return op.Kind == zkconn.OpCreate && op.Parents != zkconn.NoParents
}

// creatableAbove lists the directories that op may create, outermost first.
// The chroot is the caller's root, which exists as far as the caller is concerned.
func (c *Client) creatableAbove(op zkconn.Op, path string) []string {
	if wantsParents(op) || op.Kind == zkconn.OpCreate && zpath.Parent(path) == c.config.Chroot {
		return zpath.Ancestors(path)
	}
	return nil
}

func (c *Client) addParents(ctx context.Context, txn zkconn.Txn, asked []step) ([]step, error) {
	var reads []read
	missing := map[string]bool{}
	for _, step := range asked {
		for _, dir := range c.creatableAbove(txn.Ops[step.source], step.Path) {
			if _, seen := missing[dir]; !seen {
				missing[dir] = false
				reads = append(reads, read{code: wire.OpExists, path: dir})
			}
		}
	}
	found, err := c.read(ctx, reads)
	if err != nil {
		return nil, err
	}
	for i, r := range reads {
		missing[r.path] = errors.Is(found[i].Err, zkconn.ErrNoNode)
	}

	var steps []step
	for _, wanted := range asked {
		op := txn.Ops[wanted.source]
		for _, dir := range c.creatableAbove(op, wanted.Path) {
			if !missing[dir] {
				continue
			}
			create := wire.Op{Code: wire.OpCreate, Path: dir, Data: []byte{}, ACL: wanted.ACL}
			if op.Parents == zkconn.ContainerParent && dir == zpath.Parent(wanted.Path) && len(dir) > len(c.config.Chroot) {
				create.Code, create.Mode = wire.OpCreateContainer, zkconn.Container
			}
			steps, missing[dir] = append(steps, step{Op: create, source: wanted.source, implied: true}), false
		}
		steps = append(steps, wanted)
		if op.Kind == zkconn.OpCreate {
			missing[wanted.Path] = false
		}
	}
	return steps, nil
}
