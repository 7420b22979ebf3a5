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
	"reflect"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/zkrecipes/zkrecipes"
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
	result := c.submit(ctx, func(value int64) (int64, error) {
		if sum := value + delta; sum > value == (delta > 0) {
			return sum, nil
		}
		return 0, zkconn.Because(ErrOverflow, "%d%+d", value, delta)
	})
	return result.value, zkconn.Named("add", c.path, result.err)
}

// CompareAndSet stores value if the counter equals expected, and reports whether it did.
func (c *Counter) CompareAndSet(ctx context.Context, expected, value int64) (bool, error) {
	result := c.submit(ctx, func(present int64) (int64, error) {
		if present != expected {
			return 0, errUnexpected
		}
		return value, nil
	})
	if errors.Is(result.err, errUnexpected) {
		return false, nil
	}
	return result.err == nil, zkconn.Named("compare and set", c.path, result.err)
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

// serve applies the queue's changes, a batch at a time, until ctx ends.
func (c *Counter) serve(ctx context.Context, q *queue) {
	// Processes that retry at once keep failing each other's writes.
	pauses := backoff.ExponentialBackOff{
		InitialInterval: time.Millisecond, MaxInterval: 20 * time.Millisecond, Multiplier: 1.5, RandomizationFactor: 1,
	}
	var found reading
	for streak := 0; ctx.Err() == nil; {
		var err error
		if streak%writesPerRead == 0 {
			found, err = c.read(ctx, false)
		}
		// Callers gather during the read, so the batch is taken after it.
		if batch := q.take(); err == nil {
			found, err = c.commit(ctx, found, batch)
		}
		if streak++; err != nil {
			streak = 0
		}
		if !outdated(err) {
			q.gather(q.finish(err))
			pauses.Reset()
			continue
		}
		q.putBack(ctx)
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-ctx.Done():
		}
	}
}

// outdated reports whether the node changed between the read and the write.
// A write in doubt is not outdated, whatever ended its context.
func outdated(err error) bool {
	changed := errors.Is(err, zkrecipes.ErrBadVersion) || errors.Is(err, zkrecipes.ErrNodeExists) || errors.Is(err, zkrecipes.ErrNoNode)
	return changed && !errors.Is(err, zkrecipes.ErrUnknownOutcome)
}

// commit works out each change's result and writes the last value. It returns what the node then holds.
func (c *Counter) commit(ctx context.Context, found reading, batch []*change) (reading, error) {
	value, accepted := found.value, false
	for _, ch := range batch {
		if ch.result.value, ch.result.err = ch.apply(value); ch.result.err == nil {
			value, accepted = ch.result.value, true
		}
	}
	if !accepted {
		// No write vouches for the refusals, and the server may lag behind its leader.
		latest, err := c.read(ctx, true)
		if err == nil && latest.value != found.value {
			err = zkrecipes.ErrBadVersion
		}
		return latest, err
	}
	data := binary.BigEndian.AppendUint64(nil, uint64(value))
	ops, version := zkrecipes.SwapOps(c.path, data, found.version), found.version+1
	if !found.exists {
		ops, version = []zkrecipes.Op{zkrecipes.CreateOp(c.path, data, zkrecipes.WithParents())}, 0
	}
	_, err := c.conn.Write(ctx, zkrecipes.Txn{Ops: ops, AnySession: true})
	return reading{value: value, version: version, exists: true}, err
}
