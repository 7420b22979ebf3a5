package idgen

import (
	"context"
	"errors"
	"math"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

var errOutOfBits = zkconn.Because(zkrecipes.ErrExhausted, "all 31-bit ids of this path are used; idgen.New has 63 bits")

func ordered(path string, reserve func(context.Context) (int64, error)) *Generator {
	var s series
	return &Generator{path: path, next: func(ctx context.Context) (int64, error) { return s.draw(ctx, 1, reserve) }}
}

// NewVersioned returns a generator whose ids are the data versions of the node
// at path, one write each. It refuses a node that has data, and does no I/O.
func NewVersioned(conn zkrecipes.Conn, path string) *Generator {
	return ordered(path, (&versions{conn: conn, path: path}).reserve)
}

type versions struct {
	conn      zkrecipes.Conn
	path      string
	inspected atomic.Bool
}

func (v *versions) reserve(ctx context.Context) (int64, error) {
	if !v.inspected.Load() {
		if err := v.inspect(ctx); err != nil {
			return 0, err
		}
		v.inspected.Store(true)
	}
	commit, err := v.write(ctx, zkrecipes.SetOp(v.path, nil, zkrecipes.AnyVersion))
	if errors.Is(err, zkrecipes.ErrNoNode) {
		return 0, zkconn.Because(ErrRestarted, "its node was deleted: %w", err)
	} else if err != nil {
		return 0, err
	}
	set := commit.Results[0]
	if set.Stat.Version < 0 {
		return 0, errOutOfBits
	}
	return int64(set.Stat.Version), set.Err
}

// inspect creates the node, or makes sure that writing to it does no harm.
func (v *versions) inspect(ctx context.Context) error {
	results, err := v.conn.Read(ctx, zkrecipes.StatQuery(v.path))
	if err != nil {
		return err
	}
	switch node := results[0]; {
	case errors.Is(node.Err, zkrecipes.ErrNoNode):
		if _, err = v.write(ctx, zkrecipes.CreateOp(v.path, nil, zkrecipes.WithParents())); errors.Is(err, zkrecipes.ErrNodeExists) {
			return v.inspect(ctx)
		}
		return err
	case node.Stat.DataLength > 0:
		return zkconn.Because(zkrecipes.ErrInvalidArgument, "the node has data, which drawing an id would erase")
	case node.Stat.Version < 0:
		return errOutOfBits
	default:
		return node.Err
	}
}

func (v *versions) write(ctx context.Context, op zkrecipes.Op) (zkrecipes.Commit, error) {
	return v.conn.Write(ctx, zkrecipes.Txn{Ops: []zkrecipes.Op{op}, AnySession: true, Repeatable: true})
}

// NewSequential returns a generator whose ids are the numbers of ephemeral
// sequential children of path, each deleted at once. It does no I/O.
func NewSequential(conn zkrecipes.Conn, path string) *Generator {
	return ordered(path, (&sequence{conn: conn, path: path}).reserve)
}

type sequence struct {
	conn zkrecipes.Conn
	path string
}

func (s *sequence) reserve(ctx context.Context) (int64, error) {
	if err := zpath.Validate(s.path, false); err != nil {
		return 0, zkconn.Because(zkrecipes.ErrInvalidPath, "%w", err)
	}
	session, err := s.conn.Session(ctx)
	if err != nil {
		return 0, err
	}
	prefix := zpath.Join(s.path, "id-"+session.Name()+"-")
	commit, err := s.conn.Write(ctx, zkrecipes.Txn{Session: session, Repeatable: true, Ops: []zkrecipes.Op{
		zkrecipes.CreateOp(prefix, nil, zkrecipes.WithMode(zkrecipes.EphemeralSequential), zkrecipes.WithParents()),
	}})
	if errors.Is(err, zkrecipes.ErrNodeExists) {
		return 0, errOutOfBits // the server's number is stuck
	} else if err != nil {
		return 0, err
	}
	created := commit.Results[0]
	if created.Err != nil {
		return 0, created.Err
	}
	// The id is good either way, and a release goes on in the background.
	_ = s.conn.Release(ctx, created.Node)

	number, err := strconv.ParseInt(strings.TrimPrefix(created.Path, prefix), 10, 64)
	switch {
	case err != nil:
		return 0, err
	case number < 0 || number >= math.MaxInt32: // a stuck server gives the last number many times
		return 0, errOutOfBits
	case number == 0:
		return s.reserve(ctx)
	}
	return number, nil
}
