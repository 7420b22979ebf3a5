package zkconn

import (
	"time"

	"github.com/go-zookeeper/zk"
)

// AnyVersion matches every version of a node.
const AnyVersion = -1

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
	return nameOf(k, "write", "create", "set", "delete", "check", "set ACL")
}

// Parents says what a create does about missing directories above its node.
type Parents int

const (
	// NoParents fails the create with [ErrNoNode].
	NoParents Parents = iota
	// PersistentParents creates them in the same transaction.
	PersistentParents
	// ContainerParent does so too, but makes the node's own directory a container.
	ContainerParent
)

// Op is one step of a transaction.
type Op struct {
	// Kind says which of the other fields count.
	Kind OpKind
	// Path is the node, or the start of a sequential node's path.
	Path string
	// Data is what a create or a set stores.
	Data []byte
	// Version is what the node must have for any kind but a create, or [AnyVersion].
	Version int32
	// Mode is the kind of node to create.
	Mode Mode
	// TTL goes with a mode that has one.
	TTL time.Duration
	// ACL is for a create, where nil stands for the client's default, and for OpSetACL.
	ACL []zk.ACL
	// Parents is for a create.
	Parents Parents
	// Node makes a check the guard of that node. Path then only names it in errors.
	Node *OwnedNode
}

// Txn is a list of operations that apply together or not at all.
type Txn struct {
	// Ops are applied in order.
	Ops []Op
	// Then is read right behind the write, without waiting for its reply.
	Then []Query
	// Session, if set, is the only session that may run the transaction.
	Session *Session
	// AnySession moves the transaction to the next session if the present one
	// ends with the transaction surely not applied.
	AnySession bool
	// SameConnection fails the transaction with [ErrConnectionLost] rather than
	// send it after an outage, in which what it was based on may have been replaced.
	SameConnection bool
	// Repeatable promises that running the transaction twice does no harm, but
	// for its ephemeral nodes, which are never doubled. That saves the receipt.
	Repeatable bool
}

// Commit is the outcome of an applied transaction.
type Commit struct {
	// Zxid is the transaction's id, which others may share. It is 0 only if
	// the reply to a repeatable transaction was lost.
	Zxid int64
	// Results has one entry for each of the transaction's Ops.
	Results []Result
	// Reads has one entry for each query in Then.
	Reads []Result
}
