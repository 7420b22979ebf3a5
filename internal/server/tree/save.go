package tree

import (
	"errors"
	"fmt"

	"github.com/zkrecipes/zkrecipes/internal/zpath"
)

// Restore rebuilds a saved tree from its nodes, in the order of their ids. The
// result tracks its changes.
func Restore(zxid int64, nodes []Node) (*Tree, error) {
	if len(nodes) == 0 || nodes[0].Path != "/" {
		return nil, errors.New("the root node is missing")
	}
	t := empty()
	t.zxid, t.unsaved = zxid, nodeSet{}
	for i, saved := range nodes {
		parent := t.nodes[zpath.Parent(saved.Path)]
		if i > 0 && (parent == nil || t.nodes[saved.Path] != nil) {
			return nil, fmt.Errorf("node %q has no parent or occurs twice", saved.Path)
		}
		saved.ACL = t.shareACL(saved.ACL)
		t.link(&node{Node: saved, parent: parent})
		t.lastID = saved.ID
	}
	return t, nil
}

// TrackChanges marks every node as unsaved, and from now on each that changes.
func (t *Tree) TrackChanges() {
	t.unsaved = nodeSet{}
	for _, n := range t.nodes {
		t.markUnsaved(n)
	}
}

// TakeUnsaved returns the nodes that changed since the last call, and the ids of
// those that were deleted. The caller owns both slices.
func (t *Tree) TakeUnsaved() (changed []Node, deleted []int64) {
	for n := range t.unsaved {
		if t.nodes[n.Path] == n {
			changed = append(changed, n.Node)
		} else {
			deleted = append(deleted, n.ID)
		}
	}
	t.unsaved = nodeSet{}
	return changed, deleted
}

func (t *Tree) markUnsaved(n *node) {
	if t.unsaved != nil {
		t.unsaved[n] = struct{}{}
	}
}
