package session

import (
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes/zkconn"
)

// OpKind says what an [Op] does.
type OpKind int

// The kinds of write.
const (
	OpCreate OpKind = iota + 1
	OpSet
	OpDelete
	OpCheck
	OpSetACL
)

func (k OpKind) String() string {
	return name(int(k), "write", "create", "set", "delete", "check", "set ACL")
}

// Parents says what a create does about missing directories above its node.
type Parents int

// The choices for missing directories.
const (
	NoParents Parents = iota
	PersistentParents
	ContainerParent // persistent ancestors, and a container directly above the node
)

// Op is one step of a transaction.
type Op struct {
	Kind    OpKind
	Path    string
	Data    []byte
	Version int32
	Mode    zkconn.Mode
	TTL     time.Duration
	ACL     []zk.ACL // nil stands for the client's default
	Parents Parents

	guard *Ephemeral
}

// Txn is a list of operations that apply together or not at all.
type Txn struct {
	Ops []Op
	// Then is read right behind the write, without waiting for its reply.
	Then []Query
	// Session, if set, is the only session that may run the transaction.
	Session *Session
	// AnySession moves the transaction to the next session if the present one
	// ends with the transaction surely not applied.
	AnySession bool
	// Repeatable promises that running the transaction twice does no harm, but
	// for its ephemeral nodes, which are never doubled. That saves the receipt.
	Repeatable bool
}

// Commit is the outcome of an applied transaction.
type Commit struct {
	// Zxid is the transaction's id, which others may share. It is 0 only if
	// the reply to a repeatable transaction was lost.
	Zxid    int64
	Results []Result // one for each operation
	Reads   []Result // one for each query
}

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
	return name(int(k), "read", "get", "stat", "list", "get ACL", "sync", "watch")
}

// Query is one read.
type Query struct {
	Kind    QueryKind
	Path    string
	Watcher *Watcher
}

// Watched returns the query with a watch that reports to w.
func (q Query) Watched(w *Watcher) Query {
	q.Watcher = w
	return q
}

// Result is the outcome of one operation or query.
type Result struct {
	Err      error
	Path     string // as created, so with its sequence number
	Data     []byte
	Stat     zk.Stat
	Children []string // in no order, and shared with other callers: do not modify
	ACL      []zk.ACL
	// Zxid is no older than the last write that a query saw.
	Zxid int64
	// Node is set when the operation created an ephemeral node.
	Node *Ephemeral
}

// name returns names[value], or the first name if there is no such entry.
func name(value int, names ...string) string {
	if value < 0 || value >= len(names) {
		return names[0]
	}
	return names[value]
}
