package pathcache

import (
	"fmt"
	"iter"
	"slices"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Node is one cached node.
type Node struct {
	// Name is relative to the cache's path: "a" for a child, "a/b" for a grandchild.
	Name string
	// Path is the node's whole path.
	Path string
	// Data is shared by all readers: do not modify it.
	Data []byte
	// Stat is as of the last read. Changes to children or the ACL do not refresh it.
	Stat zkrecipes.Stat
}

// Snapshot is the cache's contents at one moment. It never changes, and costs
// nothing to take. The zero value is empty.
type Snapshot struct {
	// Exists says whether the cache's own path does.
	Exists bool
	// Stale says that nodes may have changed unseen.
	Stale bool
	// Partial says that the snapshot may show part of a transaction, because the
	// nodes never stopped changing for [RestLimit].
	Partial bool
	// Err says why a stale cache cannot be refreshed, unless the cause is an
	// outage. It matches zkrecipes.ErrClosed once the cache or its client is closed.
	// Otherwise it matches [ErrIncomplete] while there are unreadable nodes.
	Err error

	tree, unreadable tree
}

// Len returns the number of nodes.
func (s Snapshot) Len() int { return s.tree.size }

// Get returns the node with a name, as in [Node].Name.
func (s Snapshot) Get(name string) (Node, bool) {
	if node := s.tree.root.find(name); node != nil {
		return *node, true
	}
	return Node{}, false
}

// All yields the nodes with their names, sorted by name.
func (s Snapshot) All() iter.Seq2[string, Node] {
	return func(yield func(string, Node) bool) {
		s.tree.root.each(func(node *Node) bool { return yield(node.Name, *node) })
	}
}

// Unreadable yields the sorted names of the nodes that exist but are left out,
// because the client may not read them.
func (s Snapshot) Unreadable() iter.Seq[string] {
	return func(yield func(string) bool) {
		s.unreadable.root.each(func(node *Node) bool { return yield(node.Name) })
	}
}

// Since yields the changes that turn an older snapshot into this one: first the
// removals, children before their parents, then the rest by name. Between two
// snapshots that no reload separates, it skips what they share.
func (s Snapshot) Since(older Snapshot) iter.Seq[Change] {
	return func(yield func(Change) bool) {
		type difference struct{ old, now *Node }
		var differences []difference
		tree{}.edit().compare(older.tree.root, s.tree.root, func(old, now *Node) {
			differences = append(differences, difference{old, now})
		})
		for _, d := range slices.Backward(differences) {
			if d.now != nil {
				continue
			}
			change := Change{Kind: Removed, Node: *d.old}
			if s.unreadable.root.find(d.old.Name) != nil {
				change.Err = zkconn.Named("get", d.old.Path, zkrecipes.ErrNoAuth)
			}
			if !yield(change) {
				return
			}
		}
		for _, d := range differences {
			if d.now == nil {
				continue
			}
			change := Change{Kind: Added, Node: *d.now}
			if d.old != nil {
				change.Kind, change.Old = Updated, *d.old
			}
			if !yield(change) {
				return
			}
		}
	}
}

// Change is one step from a state of the cache to a later one.
type Change struct {
	// Kind says which of the other fields count.
	Kind Kind
	// Node is the node as it is now, or for Removed as it last was.
	Node Node
	// Old is the node before an update.
	Old Node
	// Err is that of the [Snapshot], for Stale and Synced. For Removed it is set
	// if the node still exists, but may no longer be read.
	Err error
}

// Kind says what a [Change] means.
type Kind int

const (
	// Added is a node that is new to the subscriber.
	Added Kind = iota + 1
	// Updated is a node that was written, or deleted and created again.
	Updated
	// Removed is a node that is gone, or has become unreadable.
	Removed
	// Synced has no node. It follows the first state, the catching up after each
	// Stale, and each change to which nodes are unreadable.
	Synced
	// Stale has no node. It says that changes may go unseen until the next Synced.
	Stale
)

func (k Kind) String() string {
	if k < Added || k > Stale {
		return fmt.Sprintf("Kind(%d)", int(k))
	}
	return [...]string{Added: "added", Updated: "updated", Removed: "removed", Synced: "synced", Stale: "stale"}[k]
}
