// Package queue is a typed work queue: first in, first out, at least once.
//
// # Guarantees
//
// A put that succeeds is stored once, also after a lost reply. An item stays
// until it is acknowledged, and one consumer at a time has a claim on it. If the
// claim is lost or the item rejected, it is delivered again, so work must be
// safe to repeat, or commit with its acknowledgement.
//
// Items are handed out oldest first, and one that comes back keeps its place.
// Consumers that race for the same item spread out over the next few hundred,
// and each looks at the head again after a twentieth of a second.
//
// A consumer claims only as many items as it has callers waiting. Idle consumers
// stand in line, and only the first watches the queue.
//
// # Nodes
//
//	<path>/items/<segment>/<number>        an item, as its codec wrote it
//	<path>/items/<segment>/<number>/claim  ephemeral, while a consumer has it
//	<path>/dead/<segment>/<number>         a dead letter: a line of JSON, then the item
//	<path>/idle/                           the line of idle consumers
//
// A segment has about a thousand items, and is removed when they are gone.
//
// # Failure
//
// A delivery's context ends, with cause zkrecipes.ErrLost, before anyone else can
// claim its item, and its Ack then fails. An item that has used up its attempts,
// or cannot be decoded, becomes a dead letter. A put fails with
// zkrecipes.ErrUnknownOutcome if its session or context ends while it is under
// way; any other error means that nothing was stored.
package queue

import (
	"context"
	"errors"
	"math"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/internal/recipe/seglog"
	"github.com/zkrecipes/zkrecipes/internal/recipe/waitline"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

var (
	// ErrFull says that the queue has no room for the items.
	ErrFull = seglog.ErrFull
	// ErrSettled says that a delivery was acknowledged or rejected already.
	ErrSettled = zkconn.NewError("the delivery is settled already", zkconn.State)
)

const defaultMaxAttempts = 10

// Queue is safe for many goroutines. Share one: their puts and claims then travel together.
type Queue[T any] struct {
	*store
	codec codec.Codec[T]
}

// store is the part of a queue that deals in bytes.
type store struct {
	conn        zkrecipes.Conn
	path        string
	items, dead seglog.Log
	dispatcher  dispatcher
	maxAttempts int
	invalid     error // what is wrong with the options
}

// Option changes a setting of [New].
type Option func(*store)

// WithMaxAttempts sets how often an item is delivered before it becomes a dead
// letter, 10 by default. It is a setting of consumers.
func WithMaxAttempts(attempts int) Option {
	return func(s *store) {
		// The server's count of an item's claims has 31 bits, and moves twice for each.
		s.maxAttempts = min(attempts, math.MaxInt32/4)
		s.invalid = errors.Join(s.invalid, positive("WithMaxAttempts", attempts))
	}
}

// WithMaxLen makes a put fail with [ErrFull] rather than take the queue past so
// many items. The bound is exact if every producer has it, and slows puts down.
func WithMaxLen(items int) Option {
	return func(s *store) {
		s.items.MaxLen = items
		s.invalid = errors.Join(s.invalid, positive("WithMaxLen", items))
	}
}

func positive(option string, value int) error {
	if value < 1 {
		return zkconn.Because(zkrecipes.ErrInvalidArgument, "%s needs at least 1, not %d", option, value)
	}
	return nil
}

// New returns the queue at path. It does no I/O.
func New[T any](conn zkrecipes.Conn, path string, c codec.Codec[T], options ...Option) *Queue[T] {
	s := &store{
		conn: conn, path: path, maxAttempts: defaultMaxAttempts,
		items: seglog.Log{Conn: conn, Dir: seglog.Below(path, "items"), Kind: "zkrecipes queue 1"},
		dead:  seglog.Log{Conn: conn, Dir: seglog.Below(path, "dead"), Kind: "zkrecipes dead letters 1"},
	}
	s.dispatcher.store, s.dispatcher.scan.log = s, &s.items
	s.dispatcher.idle.line = waitline.Line{Conn: conn, Dir: seglog.Below(path, "idle")}
	for _, apply := range options {
		apply(s)
	}
	return &Queue[T]{s, c}
}

// Put stores the items, in order and all or none. One call takes up to 1,000
// items and 1,000,000 bytes.
func (q *Queue[T]) Put(ctx context.Context, items ...T) error {
	entries, err := seglog.Encode(q.codec, items)
	if err = errors.Join(q.invalid, err); err == nil {
		err = q.items.Append(ctx, entries)
	}
	return zkconn.Named("put", q.path, err)
}

// Take waits for an item, across sessions, and claims it. The context bounds
// only the wait. Settle every delivery with Ack or Nack.
func (q *Queue[T]) Take(ctx context.Context) (*Delivery[T], error) {
	return q.take(ctx, zkrecipes.RemoveOnLoss)
}

// Len counts the items, claimed ones too, but no dead letters.
func (q *Queue[T]) Len(ctx context.Context) (int, error) {
	n, err := q.items.Len(ctx)
	return n, zkconn.Named("count", q.path, err)
}

// Stats describes a queue.
type Stats struct {
	Items       int // waiting or claimed
	DeadLetters int
}

// Inspect describes the queue at path, and returns false if nothing was ever put there.
func Inspect(ctx context.Context, conn zkrecipes.Conn, path string) (stats Stats, isQueue bool, err error) {
	q := New(conn, path, codec.Bytes())
	if isQueue, err = q.items.Exists(ctx); !isQueue {
		return stats, false, err
	}
	if stats.Items, err = q.items.Len(ctx); err == nil {
		stats.DeadLetters, err = q.dead.Len(ctx)
	}
	return stats, true, err
}
