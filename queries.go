package zkrecipes

import (
	"github.com/zkrecipes/zkrecipes/zkconn"
)

type (
	// Query is one read. The functions that end in Query make them, and its
	// method Watched adds a watch. See [zkconn.Query].
	Query = zkconn.Query
	// Event is a hint that a node changed. See [zkconn.Event].
	Event = zkconn.Event
	// EventType says what happened to a node.
	EventType = zkconn.EventType
)

// The types of event.
const (
	NodeCreated         = zkconn.NodeCreated
	NodeDeleted         = zkconn.NodeDeleted
	NodeDataChanged     = zkconn.NodeDataChanged
	NodeChildrenChanged = zkconn.NodeChildrenChanged
)

// DataQuery reads a node's Data and Stat. It sets no watch on a missing node.
func DataQuery(path string) Query { return Query{Kind: zkconn.QueryData, Path: path} }

// StatQuery reads a node's Stat. Its watch also waits for a missing node.
func StatQuery(path string) Query { return Query{Kind: zkconn.QueryStat, Path: path} }

// ChildrenQuery reads a node's Children. It sets no watch on a missing node.
func ChildrenQuery(path string) Query { return Query{Kind: zkconn.QueryChildren, Path: path} }

// ACLQuery reads a node's ACL and Stat.
func ACLQuery(path string) Query { return Query{Kind: zkconn.QueryACL, Path: path} }

// SyncQuery makes the server catch up with its leader before the queries that follow.
func SyncQuery() Query { return Query{Kind: zkconn.QuerySync, Path: "/"} }

// TreeQuery reads nothing, but reports to w each node that is created, changed
// or deleted at or below path, which need not exist.
func TreeQuery(path string, w *Watcher) Query {
	return Query{Kind: zkconn.QueryTree, Path: path}.Watched(w)
}
