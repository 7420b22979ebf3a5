package idgen

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/recipe/keep"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

var errOutOfBits = zkconn.Because(zkrecipes.ErrExhausted, "all 31-bit ids of this path are used; idgen.New has 63 bits")

func ordered(path string, reserve func(context.Context) (int64, error)) *Generator {
	var s series
	return &Generator{path: path, next: func(ctx context.Context) (int64, error) { return s.draw(ctx, 1, reserve) }}
}

// seriesNode is the node whose metadata remembers a series.
type seriesNode struct {
	conn     zkrecipes.Conn
	path     string
	prepared atomic.Bool
}

// prepare, before the first id, creates the node or makes sure that it suits
// and that the server will not sweep it as a lock's directory.
func (n *seriesNode) prepare(ctx context.Context, suits func(zkrecipes.Stat) error, afterCreate ...zkrecipes.Op) error {
	if n.prepared.Load() {
		return nil
	}
	if n.conn == nil {
		return args.ErrNilConn
	}
	err := retry.Do(ctx, retry.Conflict, func() error {
		results, err := n.conn.Read(ctx, zkrecipes.StatQuery(n.path))
		if err != nil {
			return err
		}
		node := results[0]
		if errors.Is(node.Err, zkrecipes.ErrNoNode) {
			ops := slices.Concat([]zkrecipes.Op{zkrecipes.CreateOp(n.path, nil, zkrecipes.WithParents())}, afterCreate)
			_, err := n.conn.Write(ctx, zkrecipes.Txn{Ops: ops, AnySession: true, Repeatable: true})
			return err
		}
		if err := cmp.Or(node.Err, suits(node.Stat)); err != nil {
			return err
		}
		return new(keep.Keeper).Before(ctx, n.conn, n.path, node.Stat)
	})
	if err == nil {
		n.prepared.Store(true)
	}
	return err
}

func restartedIfMissing(err error) error {
	if errors.Is(err, zkrecipes.ErrNoNode) {
		return zkconn.Because(ErrRestarted, "its node was deleted: %w", err)
	}
	return err
}

// NewSequential returns a generator whose ids are the numbers of ephemeral
// sequential children of path, each deleted at once. It does no I/O.
func NewSequential(conn zkrecipes.Conn, path string) *Generator {
	return ordered(path, (&seriesNode{conn: conn, path: path}).nextSequence)
}

func (n *seriesNode) nextSequence(ctx context.Context) (int64, error) {
	// The set tells our own directory from a lock's, which would need one more child.
	if err := n.prepare(ctx, func(zkrecipes.Stat) error { return nil }, zkrecipes.SetOp(n.path, nil, 0)); err != nil {
		return 0, err
	}
	session, err := n.conn.Session(ctx)
	if err != nil {
		return 0, err
	}
	prefix := zpath.Join(n.path, "id-"+session.Name()+"-")
	commit, err := n.conn.Write(ctx, zkrecipes.Txn{Session: session, Repeatable: true, Ops: []zkrecipes.Op{
		zkrecipes.CreateOp(prefix, nil, zkrecipes.WithMode(zkrecipes.EphemeralSequential)),
	}})
	switch {
	case errors.Is(err, zkrecipes.ErrNodeExists):
		return 0, errOutOfBits // the server's number is stuck
	case err != nil:
		return 0, restartedIfMissing(err)
	}
	created := commit.Results[0]
	if created.Err != nil {
		return 0, created.Err
	}
	// The id is good either way, and a release goes on in the background.
	_ = n.conn.Release(ctx, created.Node)

	number, err := strconv.ParseInt(strings.TrimPrefix(created.Path, prefix), 10, 64)
	switch {
	case err != nil:
		return 0, err
	case number < 0 || number >= math.MaxInt32: // a stuck server gives the last number many times
		return 0, errOutOfBits
	case number == 0:
		return n.nextSequence(ctx)
	}
	return number, nil
}
