package zkrecipes

import (
	"context"
	"iter"
	"slices"

	"github.com/zkrecipes/zkrecipes/internal/recipe/follow"
)

// NodeState is a node as [Nodes.WatchNode] saw it.
type NodeState struct {
	// Exists tells a missing node from an empty one.
	Exists bool
	// Data is the node's content.
	Data []byte
	// Stat is as of the last read.
	Stat Stat
	// Stale marks a repeat of the last state when the connection is lost.
	Stale bool
	// Err is set on the last value if the watch cannot go on.
	Err error
}

// ChildrenState is a node's children as [Nodes.WatchChildren] saw them.
type ChildrenState struct {
	// Exists tells a missing node from one without children.
	Exists bool
	// Names is sorted.
	Names []string
	// Stale marks a repeat of the last state when the connection is lost.
	Stale bool
	// Err is set on the last value if the watch cannot go on.
	Err error
}

// WatchNode yields a node's present state and then each later one, across
// reconnects and sessions, until ctx ends. Quick changes may be merged.
func (n *Nodes) WatchNode(ctx context.Context, path string) iter.Seq[NodeState] {
	source := follow.Source[Result]{
		Read: func(ctx context.Context, w *Watcher) (Result, error) {
			return follow.Read(ctx, n.conn, DataQuery(path), w)
		},
		Same: func(a, b Result) bool { return found(a) == found(b) && a.Stat.Mzxid == b.Stat.Mzxid },
	}
	return func(yield func(NodeState) bool) {
		source.Run(ctx, func(r Result, stale bool, err error) bool {
			return yield(NodeState{Exists: found(r), Data: r.Data, Stat: r.Stat, Stale: stale, Err: err})
		})
	}
}

// WatchChildren is [Nodes.WatchNode] for the names of a node's children.
func (n *Nodes) WatchChildren(ctx context.Context, path string) iter.Seq[ChildrenState] {
	source := follow.Source[Result]{
		Read: func(ctx context.Context, w *Watcher) (Result, error) {
			listing, err := follow.Read(ctx, n.conn, ChildrenQuery(path), w)
			listing.Children = slices.Sorted(slices.Values(listing.Children))
			return listing, err
		},
		Same: func(a, b Result) bool { return found(a) == found(b) && slices.Equal(a.Children, b.Children) },
	}
	return func(yield func(ChildrenState) bool) {
		source.Run(ctx, func(r Result, stale bool, err error) bool {
			return yield(ChildrenState{Exists: found(r), Names: slices.Clone(r.Children), Stale: stale, Err: err})
		})
	}
}

func found(r Result) bool { return r.Path != "" && r.Err == nil }
