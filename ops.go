package zkrecipes

import (
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Stat is a node's metadata.
type Stat = zk.Stat

// AnyVersion matches every version of a node.
const AnyVersion = zkconn.AnyVersion

type (
	// Op is one step of a transaction. The functions that end in Op make them. See [zkconn.Op].
	Op = zkconn.Op
	// OpKind says what an [Op] does.
	OpKind = zkconn.OpKind
	// Txn is a list of operations that apply together or not at all. See [zkconn.Txn].
	Txn = zkconn.Txn
	// Commit is the outcome of an applied transaction. See [zkconn.Commit].
	Commit = zkconn.Commit
	// Result is the outcome of one operation or query. See [zkconn.Result].
	Result = zkconn.Result
	// Mode is the kind of node to create.
	Mode = zkconn.Mode
)

// The kinds of operation.
const (
	OpCreate = zkconn.OpCreate
	OpSet    = zkconn.OpSet
	OpDelete = zkconn.OpDelete
	OpCheck  = zkconn.OpCheck
	OpSetACL = zkconn.OpSetACL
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
		op.TTL = ttl
		if ttl == 0 {
			op.TTL = -1 // refused, not taken for "no TTL"
		}
	}
}

// WithParents also creates the missing directories above the node, with its ACL.
func WithParents() CreateOption { return func(op *Op) { op.Parents = zkconn.PersistentParents } }

// WithContainerParent is [WithParents], but the node's own directory becomes a container.
func WithContainerParent() CreateOption { return func(op *Op) { op.Parents = zkconn.ContainerParent } }

// WithNodeACL replaces the client's default ACL for this node.
func WithNodeACL(acl ...ACL) CreateOption {
	return func(op *Op) { op.ACL = append([]ACL{}, acl...) }
}

// CreateOp creates a node.
func CreateOp(path string, data []byte, options ...CreateOption) Op {
	op := Op{Kind: OpCreate, Path: path, Data: data}
	for _, apply := range options {
		if apply != nil {
			apply(&op)
		}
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
