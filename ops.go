package zkrecipes

import (
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes/internal/client/session"
	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Stat is a node's metadata.
type Stat = zk.Stat

// AnyVersion matches every version of a node.
const AnyVersion = wire.AnyVersion

type (
	// Op is one step of a transaction. The functions that end in Op make them.
	Op = session.Op
	// OpKind is the type of Op.Kind.
	OpKind = session.OpKind
	// Txn is a list of Ops that apply together or not at all. The queries in Then
	// are sent right behind it. Session pins it to one session. AnySession lets
	// it move to the next session if it surely was not applied. Repeatable
	// promises that running it twice does no harm, which saves its receipt;
	// ephemeral nodes are never doubled either way.
	Txn = session.Txn
	// Commit is an applied transaction's Zxid, the Results of its operations and
	// the Reads that followed it.
	Commit = session.Commit
	// Result is the outcome of one operation or query: Err, Path, and as they
	// apply Data, Stat, ACL, Children (unsorted and shared: do not modify), Zxid
	// and Node, the [OwnedNode] of an ephemeral create.
	Result = session.Result
	// Mode is the kind of node to create.
	Mode = zkconn.Mode
)

// The kinds of operation.
const (
	OpCreate = session.OpCreate
	OpSet    = session.OpSet
	OpDelete = session.OpDelete
	OpCheck  = session.OpCheck
	OpSetACL = session.OpSetACL
)

// The kinds of node. A sequential node's name gets a ten-digit number appended.
// The server deletes a container once its last child is gone.
const (
	Persistent           = zkconn.Persistent
	PersistentSequential = zkconn.PersistentSequential
	Ephemeral            = zkconn.Ephemeral
	EphemeralSequential  = zkconn.EphemeralSequential
	Container            = zkconn.Container
)

// CreateOption changes how a node is created.
type CreateOption func(*Op)

// WithMode sets the kind of node. The default is [Persistent].
func WithMode(mode Mode) CreateOption { return func(op *Op) { op.Mode = mode } }

// WithTTL lets the server delete a persistent node that has no children and has
// not changed for ttl. The server needs extendedTypesEnabled.
func WithTTL(ttl time.Duration) CreateOption {
	return func(op *Op) {
		if op.TTL = ttl; ttl == 0 {
			op.TTL = -1 // refused, not taken for "no TTL"
		}
	}
}

// WithParents also creates the missing directories above the node, with its ACL.
func WithParents() CreateOption { return func(op *Op) { op.Parents = session.PersistentParents } }

// WithContainerParent is [WithParents], but the node's own directory becomes a container.
func WithContainerParent() CreateOption { return func(op *Op) { op.Parents = session.ContainerParent } }

// WithNodeACL replaces the client's default ACL for this node.
func WithNodeACL(acl ...ACL) CreateOption {
	return func(op *Op) { op.ACL = append([]ACL{}, acl...) }
}

// CreateOp creates a node.
func CreateOp(path string, data []byte, options ...CreateOption) Op {
	op := Op{Kind: OpCreate, Path: path, Data: data}
	for _, apply := range options {
		apply(&op)
	}
	if op.TTL != 0 && op.Mode == Persistent {
		op.Mode = zkconn.PersistentTTL
	} else if op.TTL != 0 && op.Mode == PersistentSequential {
		op.Mode = zkconn.PersistentSequentialTTL
	}
	return op
}

// SetOp replaces the data of a node that has the version.
func SetOp(path string, data []byte, version int32) Op {
	return Op{Kind: OpSet, Path: path, Data: data, Version: version}
}

// SwapOps is [SetOp] for a version that was read from the node. Versions wrap
// through -1, which alone would match any; the swap stays conditional there too.
func SwapOps(path string, data []byte, version int32) []Op {
	ops := []Op{SetOp(path, data, version)}
	if version == AnyVersion {
		ops = append(ops, CheckOp(path, 0))
	}
	return ops
}

// DeleteOp deletes a node that has the version and no children.
func DeleteOp(path string, version int32) Op { return Op{Kind: OpDelete, Path: path, Version: version} }

// CheckOp fails its transaction unless the node exists and has the version.
func CheckOp(path string, version int32) Op { return Op{Kind: OpCheck, Path: path, Version: version} }
