package session

import (
	"context"
	"slices"
	"strings"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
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
// delete. It returns nil if those are not why the step at failedAt failed.
func (c *Client) deleteHidden(ctx context.Context, steps []step, failedAt int) ([]step, error) {
	var reads []read
	deleted := map[string]bool{}
	for _, step := range steps {
		if step.Code != wire.OpDelete {
			continue
		}
		deleted[step.Path] = true
		for _, name := range hiddenChildren {
			reads = append(reads, read{code: wire.OpGetData, path: zpath.Join(step.Path, name)})
		}
	}
	found, err := c.read(ctx, reads)
	if err != nil {
		return nil, err
	}
	children := map[string][]string{}
	for i, r := range reads {
		if dir := zpath.Parent(r.path); found[i].Err == nil && !deleted[r.path] {
			children[dir] = append(children[dir], r.path)
		}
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
