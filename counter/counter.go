// Package counter is a signed 64-bit counter across processes.
//
// # Guarantees
//
// An add that returns nil counted exactly once, also if its reply was lost.
// Concurrent changes through one connection are merged into one write, yet each
// gets its own result, as if they had run in turn. The value never wraps.
// Competing processes take turns, so a distant one finishes too.
//
// # Nodes
//
// The path is one persistent node with eight big-endian bytes, the format of
// Curator's DistributedAtomicLong, with which it can be shared. A node that is
// missing or empty counts as 0. Text, and data of another length, are never
// overwritten. While processes compete, they line up in a child of the node.
//
// # Failure
//
// After zkrecipes.ErrUnknownOutcome, as when the session or the context ends with
// the write in flight, the change counted once or not at all. After any other
// error it did not count.
package counter

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"reflect"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/recipe/keep"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

var (
	// ErrOverflow says that a sum does not fit in 64 bits, or is one of the few
	// numbers beyond ±6×10¹⁷ whose bytes are text. The value is unchanged.
	ErrOverflow = zkconn.NewError("the counter would overflow", zkconn.State)
	// ErrNotCounter says that the node holds data of another kind.
	ErrNotCounter = zkconn.NewError("the node is not a counter", zkconn.Fatal)

	errUnexpected = errors.New("the counter has another value")
)

const encodedSize = 8

// Counter is safe for many goroutines.
type Counter struct {
	conn   zkrecipes.Conn
	path   string
	key    queueKey
	keeper keep.Keeper
}

// New returns the counter at path. It does no I/O.
func New(conn zkrecipes.Conn, path string) *Counter {
	key := queueKey{conn, path}
	if !reflect.ValueOf(conn).Comparable() {
		// Such a wrapper cannot be a map key, so only this Counter's calls merge.
		key.conn = &struct{ zkrecipes.Conn }{conn}
	}
	return &Counter{conn: conn, path: path, key: key}
}

// Get returns the value, with every change that finished before the call.
func (c *Counter) Get(ctx context.Context) (int64, error) {
	found, err := c.latest(ctx)
	return found.value, zkconn.Named("get", c.path, err)
}

// Add adds delta, which may be negative, and returns the new value.
func (c *Counter) Add(ctx context.Context, delta int64) (int64, error) {
	sum, err := c.submit(ctx, func(value int64) (int64, error) {
		if sum := value + delta; sum > value == (delta > 0) {
			return sum, nil
		}
		return 0, zkconn.Because(ErrOverflow, "%d%+d", value, delta)
	})
	return sum, zkconn.Named("add", c.path, err)
}

// CompareAndSet stores value if the counter equals expected, and reports whether it did.
func (c *Counter) CompareAndSet(ctx context.Context, expected, value int64) (bool, error) {
	_, err := c.submit(ctx, func(present int64) (int64, error) {
		if present != expected {
			return 0, errUnexpected
		}
		return value, nil
	})
	if errors.Is(err, errUnexpected) {
		return false, nil
	}
	return err == nil, zkconn.Named("compare and set", c.path, err)
}

// reading is the counter's node at one moment.
type reading struct {
	value  int64
	stat   zkrecipes.Stat
	exists bool
}

// latest reads the node as the leader has it.
func (c *Counter) latest(ctx context.Context) (reading, error) {
	if c.conn == nil {
		return reading{}, args.ErrNilConn
	}
	results, err := c.conn.Read(ctx, zkrecipes.SyncQuery(), zkrecipes.DataQuery(c.path))
	if err != nil {
		return reading{}, err
	}
	return readingOf(results[1])
}

func readingOf(node zkrecipes.Result) (found reading, err error) {
	found = reading{stat: node.Stat, exists: node.Err == nil}
	switch {
	case errors.Is(node.Err, zkrecipes.ErrNoNode):
	case node.Err != nil:
		err = node.Err
	case len(node.Data) == encodedSize && isText(node.Data):
		err = zkconn.Because(ErrNotCounter, "its eight bytes are text")
	case len(node.Data) == encodedSize:
		found.value = int64(binary.BigEndian.Uint64(node.Data))
	case len(node.Data) > 0:
		err = zkconn.Because(ErrNotCounter, "it has %d bytes, not %d", len(node.Data), encodedSize)
	}
	return found, err
}

func encode(value int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(value)) }

// isText holds for no number within ±6×10¹⁷.
func isText(data []byte) bool {
	return utf8.Valid(data) && !bytes.ContainsFunc(data, func(r rune) bool {
		return !unicode.IsGraphic(r) && !strings.ContainsRune("\t\n\r\ufeff", r)
	})
}
