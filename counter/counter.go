// Package counter is a signed 64-bit counter across processes.
//
// # Guarantees
//
// An add that returns nil counted exactly once, also if its reply was lost.
// Concurrent changes through one connection are merged into one write, yet each
// gets its own result, as if they had run in turn. The value never wraps.
//
// # Nodes
//
// The path is one persistent node with eight big-endian bytes, the format of
// Curator's DistributedAtomicLong, with which it can be shared. A node that is
// missing or empty counts as 0. Data of another length is never overwritten.
//
// # Failure
//
// After zkrecipes.ErrUnknownOutcome, which needs the session or the context to
// end with the write in flight, the change counted once or not at all. After
// any other error it did not count.
package counter

import (
	"context"
	"encoding/binary"
	"errors"
	"iter"
	"reflect"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/batch"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

var (
	// ErrOverflow says that a sum does not fit in 64 bits. The value is unchanged.
	ErrOverflow = zkconn.NewError("the counter would overflow", zkconn.State)
	// ErrNotCounter says that the node holds data of another kind.
	ErrNotCounter = zkconn.NewError("the node is not a counter", zkconn.Fatal)

	errUnexpected = errors.New("the counter has another value")
)

const (
	encodedSize = 8
	// writesPerRead is how many writes in a row may build on one read. It is small,
	// because the pause of a read is when another client's write can get in.
	writesPerRead = 4
)

// Counter is safe for many goroutines.
type Counter struct {
	conn zkrecipes.Conn
	path string
	key  queueKey
}

// queueKey has the connection, since behind two wrappers of one session a path can name two nodes.
type queueKey struct {
	conn zkrecipes.Conn
	path string
}

// A change is one call of Add or CompareAndSet. It returns the value to follow the present one.
type change func(present int64) (int64, error)

type (
	queue = batch.Queue[change, int64]
	round = batch.Round[change, int64]
)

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
	found, err := c.read(ctx, true)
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
	value   int64
	version int32
	exists  bool
}

func (c *Counter) read(ctx context.Context, synced bool) (reading, error) {
	queries := []zkrecipes.Query{zkrecipes.SyncQuery(), zkrecipes.DataQuery(c.path)}
	if !synced {
		queries = queries[1:]
	}
	results, err := c.conn.Read(ctx, queries...)
	if err != nil {
		return reading{}, err
	}
	node := results[len(results)-1]
	found := reading{version: node.Stat.Version, exists: node.Err == nil}
	switch {
	case errors.Is(node.Err, zkrecipes.ErrNoNode):
	case node.Err != nil:
		err = node.Err
	case len(node.Data) == encodedSize:
		found.value = int64(binary.BigEndian.Uint64(node.Data))
	case len(node.Data) > 0:
		err = zkconn.Because(ErrNotCounter, "it has %d bytes, not %d", len(node.Data), encodedSize)
	}
	return found, err
}

// submit lets the calls of one session share a read and a write, instead of racing for the version.
func (c *Counter) submit(ctx context.Context, apply change) (int64, error) {
	session, err := c.conn.Session(ctx)
	if err != nil {
		return 0, err
	}
	q, release := zkconn.Share[queue](session, c.key)
	defer release()
	return q.Submit(ctx, apply, func(rounds iter.Seq[*round]) {
		// Without a share of our own, a lone caller would come back to a new queue.
		_, release := zkconn.Share[queue](session, c.key)
		defer release()
		c.serve(rounds)
	})
}

// serve makes one attempt in each round.
func (c *Counter) serve(rounds iter.Seq[*round]) {
	var pacer retry.Pacer
	var found reading
	streak := 0
	for r := range rounds {
		err := pacer.Wait(r.Context())
		if err == nil && streak%writesPerRead == 0 {
			found, err = c.read(r.Context(), false)
		}
		if err == nil {
			found, err = c.commit(r, found)
		}
		streak++
		if err != nil {
			streak = 0
		}
		if retry.Is(err, retry.Conflict) {
			pacer.Record(err)
			continue
		}
		pacer.Record(nil)
		if err != nil {
			r.Fail(err)
		}
	}
}

// commit works out each change's result, writes the last value and answers the
// calls. It returns what the node then holds.
func (c *Counter) commit(r *round, found reading) (next reading, err error) {
	// Callers gather during the read, so they are taken after it.
	calls := r.Take(nil)
	values, refusals := make([]int64, len(calls)), make([]error, len(calls))
	value, accepted := found.value, false
	for i, call := range calls {
		values[i], refusals[i] = call.In(value)
		if refusals[i] == nil {
			value, accepted = values[i], true
		}
	}
	if accepted {
		next, err = c.write(r.Context(), found, value)
	} else {
		next, err = c.confirm(r.Context(), found)
	}
	if err != nil {
		return next, err
	}
	for i, call := range calls {
		r.Answer(call, values[i], refusals[i])
	}
	return next, nil
}

// confirm is for refusals that no write vouches for: the server may lag behind its leader.
func (c *Counter) confirm(ctx context.Context, found reading) (reading, error) {
	latest, err := c.read(ctx, true)
	if err == nil && latest.value != found.value {
		err = zkrecipes.ErrBadVersion
	}
	return latest, err
}

func (c *Counter) write(ctx context.Context, found reading, value int64) (reading, error) {
	data := binary.BigEndian.AppendUint64(nil, uint64(value))
	ops, version := zkrecipes.SwapOps(c.path, data, found.version), found.version+1
	if !found.exists {
		ops, version = []zkrecipes.Op{zkrecipes.CreateOp(c.path, data, zkrecipes.WithParents())}, 0
	}
	_, err := c.conn.Write(ctx, zkrecipes.Txn{Ops: ops, AnySession: true})
	return reading{value: value, version: version, exists: true}, err
}
