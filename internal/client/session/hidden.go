package session

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// hiddenChildren are what recipes keep below a user's node. They go with it.
var hiddenChildren = []string{zpath.KeepName, zpath.TurnsName}

// isHidden reports whether a name is the library's bookkeeping, which listings leave out.
func isHidden(name string) bool { return slices.Contains(hiddenChildren, name) || isReceipt(name) }

// isHiddenBelow reports whether the way from root down to path passes a hidden node.
func isHiddenBelow(root, path string) bool {
	for name := range strings.SplitSeq(path[len(root):], "/") {
		if isHidden(name) {
			return true
		}
	}
	return false
}

// deleteHidden adds deletes for the hidden children of the nodes that the steps
// delete, and for the tickets in those, on which no safety rests. It returns nil
// if those are not why the step at failedAt failed.
func (c *Client) deleteHidden(ctx context.Context, steps []step, failedAt int) ([]step, error) {
	var reads []read
	deleted := map[string]bool{}
	for _, step := range steps {
		if step.Code != wire.OpDelete {
			continue
		}
		deleted[step.Path] = true
		for _, name := range hiddenChildren {
			reads = append(reads, read{code: wire.OpGetChildren, path: zpath.Join(step.Path, name)})
		}
	}
	found, err := c.read(ctx, reads)
	if err != nil {
		return nil, err
	}
	children := map[string][]string{}
	for i, r := range reads {
		// A node that we may not read can still be ours to delete.
		if exists := found[i].Err == nil || errors.Is(found[i].Err, zkconn.ErrNoAuth); !exists || deleted[r.path] {
			continue
		}
		dir := zpath.Parent(r.path)
		for _, name := range found[i].Children {
			if ticket := zpath.Join(r.path, name); !deleted[ticket] {
				children[dir] = append(children[dir], ticket)
			}
		}
		children[dir] = append(children[dir], r.path)
	}
	if len(children[steps[failedAt].Path]) == 0 {
		return nil, nil
	}
	var revised []step
	for _, next := range steps {
		if next.Code == wire.OpDelete {
			for _, child := range children[next.Path] {
				revised = append(revised, step{Op: deleteOp(child), source: next.source, implied: true})
			}
		}
		revised = append(revised, next)
	}
	return revised, nil
}
