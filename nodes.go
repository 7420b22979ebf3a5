package zkrecipes

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes/internal/recipe/keep"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
)

// Nodes has the everyday calls on single nodes. A [Client] has them too. It is
// safe for many goroutines.
type Nodes struct {
	conn              Conn
	background        func(work func(context.Context)) error
	backgroundDeletes atomic.Int32
}

// NodesOf returns the calls on any connection, such as a wrapped one.
func NodesOf(conn Conn) *Nodes {
	return &Nodes{conn: conn, background: func(work func(context.Context)) error {
		go work(context.Background()) // until the connection says that it is closed
		return nil
	}}
}

// Create makes a node and returns its path, which for a sequential node ends in
// its number. [ErrResultLost] means that the node was made but its number is unknown.
func (n *Nodes) Create(ctx context.Context, path string, data []byte, options ...CreateOption) (string, error) {
	result, err := n.writeOne(ctx, CreateOp(path, data, options...))
	return result.Path, err
}

// Set replaces the data of a node that has the version, or of any with
// [AnyVersion]. [ErrResultLost] means that it did, but the node has changed again since.
func (n *Nodes) Set(ctx context.Context, path string, data []byte, version int32) (Stat, error) {
	result, err := n.writeOne(ctx, SetOp(path, data, version))
	return result.Stat, err
}

// Transact applies all the operations or none. On failure, [Error].Index names the one to blame.
func (n *Nodes) Transact(ctx context.Context, ops ...Op) ([]Result, error) {
	commit, err := n.conn.Write(ctx, Txn{Ops: ops})
	for i, result := range commit.Results {
		if ops[i].Kind != OpSet {
			continue
		}
		if err := keep.After(ctx, n.conn, result); err != nil {
			n.conn.Logger().Warn("cannot protect a directory's data from the server's sweep", zap.Error(err))
		}
	}
	return commit.Results, err
}

// Get returns a node's data.
func (n *Nodes) Get(ctx context.Context, path string) ([]byte, Stat, error) {
	result, err := n.readOne(ctx, DataQuery(path))
	return result.Data, result.Stat, err
}

// Exists returns a node's metadata, and false if there is no such node.
func (n *Nodes) Exists(ctx context.Context, path string) (Stat, bool, error) {
	result, err := n.readOne(ctx, StatQuery(path))
	return result.Stat, err == nil, retry.Ignore(err, ErrNoNode)
}

// Children returns the sorted names of a node's children.
func (n *Nodes) Children(ctx context.Context, path string) ([]string, error) {
	result, err := n.readOne(ctx, ChildrenQuery(path))
	return slices.Sorted(slices.Values(result.Children)), err
}

// Sync makes the server catch up with its leader, so that later reads see what
// other clients wrote before.
func (n *Nodes) Sync(ctx context.Context) error {
	_, err := n.readOne(ctx, SyncQuery())
	return err
}

// GetACL returns a node's ACL. Its version is the Aversion of the Stat.
func (n *Nodes) GetACL(ctx context.Context, path string) ([]ACL, Stat, error) {
	result, err := n.readOne(ctx, ACLQuery(path))
	return result.ACL, result.Stat, err
}

// SetACL replaces the ACL of a node whose ACL has the version. Its children keep theirs.
func (n *Nodes) SetACL(ctx context.Context, path string, acl []ACL, version int32) (Stat, error) {
	result, err := n.writeOne(ctx, Op{Kind: OpSetACL, Path: path, ACL: acl, Version: version})
	if errors.Is(err, ErrUnknownOutcome) {
		// ZooKeeper keeps this write out of transactions, so it has no receipt.
		if now, stat, readErr := n.GetACL(ctx, path); readErr == nil && slices.Equal(now, acl) {
			return stat, nil
		}
	}
	return result.Stat, err
}

func (n *Nodes) writeOne(ctx context.Context, op Op) (Result, error) {
	return only(n.Transact(ctx, op))
}

func (n *Nodes) readOne(ctx context.Context, query Query) (Result, error) {
	return only(n.conn.Read(ctx, query))
}

func only(results []Result, err error) (Result, error) {
	if err == nil {
		err = results[0].Err
	}
	if err != nil {
		return Result{}, err
	}
	return results[0], nil
}
