package pubsub

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/recipe/seglog"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const maxNameBytes = 255

// bookmark is a named subscriber's stored offset.
type bookmark struct {
	conn zkrecipes.Conn
	path string

	mu      sync.Mutex
	version int32
	doubts  []seglog.Position // written over that version, with an unknown outcome
}

func (t *Topic[T]) bookmark(name string) (*bookmark, error) {
	if name == "" || len(name) > maxNameBytes {
		return nil, zkconn.Because(zkrecipes.ErrInvalidArgument, "a subscriber's name needs 1 to %d bytes, not %d", maxNameBytes, len(name))
	}
	return &bookmark{conn: t.conn, path: seglog.Below(seglog.Below(t.path, "subscribers"), zpath.Escape(name))}, nil
}

// open stores a new name's start at once, so that it misses nothing if it stops before its first commit.
func (b *bookmark) open(ctx context.Context, locate func() (seglog.Position, error)) (seglog.Position, error) {
	return retry.Value(ctx, retry.Conflict|retry.InDoubt, func() (seglog.Position, error) {
		stored, version, err := b.read(ctx)
		b.version = version
		if !errors.Is(err, zkrecipes.ErrNoNode) {
			return stored, err
		}
		from, err := locate()
		if err != nil {
			return 0, err
		}
		return from, b.write(ctx, zkrecipes.CreateOp(b.path, formatOffset(from), zkrecipes.WithParents()))
	})
}

func (b *bookmark) move(ctx context.Context, to seglog.Position, ops []zkrecipes.Op) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for {
		swap := zkrecipes.SwapOps(b.path, formatOffset(to), b.version)
		err := b.write(ctx, slices.Concat(ops, swap)...)
		switch {
		case err == nil:
			b.version, b.doubts = b.version+1, nil
			return nil
		case retry.Is(err, retry.InDoubt):
			if !slices.Contains(b.doubts, to) {
				b.doubts = append(b.doubts, to)
			}
			return err
		case len(b.doubts) == 0 || !zkrecipes.IsState(err):
			return err
		}
		// The commit may have tripped on an earlier one of ours that did apply.
		stored, version, readErr := b.read(ctx)
		if readErr != nil {
			return readErr
		}
		if version != b.version+1 || !slices.Contains(b.doubts, stored) {
			return err
		}
		if b.version, b.doubts = version, nil; stored == to {
			return nil
		}
	}
}

func (b *bookmark) read(ctx context.Context) (stored seglog.Position, version int32, err error) {
	results, err := b.conn.Read(ctx, zkrecipes.SyncQuery(), zkrecipes.DataQuery(b.path))
	if err != nil {
		return 0, 0, err
	}
	node := results[1]
	if node.Err != nil {
		return 0, 0, node.Err
	}
	offset, err := strconv.ParseUint(strings.TrimSpace(string(node.Data)), 10, 63)
	if err != nil {
		return 0, 0, zkconn.Because(zkrecipes.ErrInvalidArgument, "%s does not hold an offset", b.path)
	}
	return seglog.Position(offset), node.Stat.Version, nil
}

func (b *bookmark) write(ctx context.Context, ops ...zkrecipes.Op) error {
	_, err := b.conn.Write(ctx, zkrecipes.Txn{Ops: ops, AnySession: true})
	return err
}

func formatOffset(p seglog.Position) []byte { return strconv.AppendInt(nil, int64(p), 10) }
