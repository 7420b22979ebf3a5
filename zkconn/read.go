package zkconn

import "github.com/go-zookeeper/zk"

// QueryKind says what a [Query] reads.
type QueryKind int

// The kinds of read.
const (
	QueryData QueryKind = iota + 1
	QueryStat
	QueryChildren
	QueryACL
	QuerySync
	QueryTree
)

func (k QueryKind) String() string {
	return nameOf(k, "read", "get", "stat", "list", "get ACL", "sync", "watch")
}

// Query is one read.
type Query struct {
	// Kind says what is read.
	Kind QueryKind
	// Path is the node.
	Path string
	// Watcher, if set, hears of the node's next change.
	Watcher *Watcher
	// EventPath, if set, takes the place of Path in the watcher's events. So a
	// wrapper can change Path, and events still name what the caller named.
	EventPath string
}

// Watched returns the query with a watch that reports to w.
func (q Query) Watched(w *Watcher) Query {
	q.Watcher, q.EventPath = w, q.Path
	return q
}

// Result is the outcome of one operation or query.
type Result struct {
	// Err is a query's failure, or [ErrResultLost] for an operation.
	Err error
	// Path is the node. For a create it ends in the sequence number, if there is one.
	Path string
	// Data is the answer to QueryData.
	Data []byte
	// Stat comes with QueryData, QueryStat, QueryACL, OpSet and OpSetACL.
	Stat zk.Stat
	// Children is the answer to QueryChildren, in no order. Other callers may
	// share it: do not modify it.
	Children []string
	// Owned has the ephemeral nodes that the session created in the listed
	// directory, by name, unless it knows them to be gone. It is shared too.
	Owned map[string]*OwnedNode
	// ACL is the answer to QueryACL.
	ACL []zk.ACL
	// Zxid is no older than the last write that a query saw.
	Zxid int64
	// Node is set when the operation created an ephemeral node.
	Node *OwnedNode
}
