// Package queue is a typed work queue: first in, first out, at least once.
//
// # Guarantees
//
// A put that succeeds is stored once, also after a lost reply. An item stays
// until it is acknowledged, and one consumer at a time has a claim on it. If the
// claim is lost or the item rejected, it is delivered again, so work must be
// safe to repeat, or commit with its acknowledgement.
//
// Items are handed out by priority and then oldest first. Consumers that race for
// the same item spread out over the next ones, and each soon looks at the head
// again. A delayed item is not handed out before its time by the server's clock.
//
// A consumer claims only as many items as it has callers waiting. Idle consumers
// stand in line. The first watches the queue, and wakes another for each item
// that it cannot take itself.
//
// # Nodes
//
//	<path>/items/<segment>/<number>        an item, as its codec wrote it
//	<path>/items/<segment>/<number>/claim  ephemeral, while a consumer has it
//	<path>/items/priority_<n>/             the same for items with a priority, or that were delayed
//	<path>/items/delayed/<hour>/<second>/  the items that are not due
//	<path>/dead/<segment>/<number>         a dead letter
//	<path>/idle/                           the line of idle consumers
//	<path>/queue-settings                  the limits
//
// All but plain items start with a line of JSON. A segment has about a thousand
// items, and is removed when they are gone.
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
	"github.com/zkrecipes/zkrecipes/zkconn"
)

var (
	// ErrFull says that the queue has no room for the items.
	ErrFull = seglog.ErrFull
	// ErrEmpty says that no item is free and due.
	ErrEmpty = zkconn.NewError("no item is ready", zkconn.State)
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
	account     seglog.Account
	items, dead seglog.Log
	lanes       lanes
	maxAttempts int
	invalid     error // what is wrong with the arguments of New

	takes, tries dispatcher
	claims       claimCount
	acks         acks
}

// Option changes a setting of [New].
type Option func(*store)

// WithMaxAttempts sets how often an item is delivered before it becomes a dead
// letter, 10 by default. It is a setting of consumers.
func WithMaxAttempts(attempts int) Option {
	return func(s *store) {
		// The server's count of an item's children has 31 bits, and moves up to four times for each claim.
		s.maxAttempts = min(attempts, math.MaxInt32/8)
		s.invalid = errors.Join(s.invalid, positive("WithMaxAttempts", attempts))
	}
}

// WithMaxLen makes a put fail with [ErrFull] rather than take the queue past so
// many items. The bound is exact, and producers take turns for it. It is stored
// with the queue; see [Queue.Configure].
func WithMaxLen(items int) Option {
	return func(s *store) {
		s.account.Asked.MaxLen = items
		s.invalid = errors.Join(s.invalid, positive("WithMaxLen", items))
	}
}

// WithMaxBytes makes a put fail with [ErrFull] rather than take the items and dead
// letters past about so many bytes: 256 MiB by default, 2 MiB at least. Each
// counts 128 bytes more than its value. It is stored with the queue; see [Queue.Configure].
func WithMaxBytes(bytes int64) Option {
	return func(s *store) {
		s.account.Asked.MaxBytes = bytes
		s.invalid = errors.Join(s.invalid, seglog.CheckMaxBytes(bytes))
	}
}

func positive(option string, value int) error {
	if value < 1 {
		return invalid("%s needs at least 1, not %d", option, value)
	}
	return nil
}

func invalid(format string, args ...any) error {
	return zkconn.Because(zkrecipes.ErrInvalidArgument, format, args...)
}

// New returns the queue at path. It does no I/O.
func New[T any](conn zkrecipes.Conn, path string, c codec.Codec[T], options ...Option) *Queue[T] {
	s := &store{conn: conn, path: path, maxAttempts: defaultMaxAttempts}
	s.account = seglog.Account{Root: &s.items, Path: seglog.Below(path, "queue-settings"), Elsewhere: s.otherDirs}
	s.items = seglog.Log{Conn: conn, Account: &s.account, Dir: seglog.Below(path, "items"), Kind: "zkrecipes queue"}
	s.dead = seglog.Log{Conn: conn, Account: &s.account, Dir: seglog.Below(path, "dead"), Kind: "zkrecipes dead letters"}
	s.lanes.plain = &lane{log: &s.items, plain: true}
	s.claims.freed = make(chan struct{}, 1)
	s.acks.store, s.acks.answered = s, make(chan struct{}, 1)
	s.takes.init(s, true)
	s.tries.init(s, false)
	optionsErr := seglog.Apply(s, options)
	s.invalid = errors.Join(s.invalid, optionsErr, seglog.CheckArguments(conn, c))
	return &Queue[T]{s, c}
}

// Configure stores this Queue's WithMaxLen and WithMaxBytes, or their absence,
// for all producers. Without it, a put stores only a limit that is wider than the
// stored one. A producer goes by its own option if it has one, and else by what is stored.
func (q *Queue[T]) Configure(ctx context.Context) error {
	if q.invalid != nil {
		return zkconn.Named("configure", q.path, q.invalid)
	}
	return zkconn.Named("configure", q.path, q.account.Configure(ctx))
}

// Take waits for an item, across sessions, and claims it. The context bounds
// only the wait. Settle every delivery with Ack or Nack.
func (q *Queue[T]) Take(ctx context.Context) (*Delivery[T], error) {
	return releasedOnLoss(q.take(ctx, &q.takes))
}

// TryTake is Take, but fails with [ErrEmpty] instead of waiting for an item.
func (q *Queue[T]) TryTake(ctx context.Context) (*Delivery[T], error) {
	return releasedOnLoss(q.take(ctx, &q.tries))
}

// Len counts the items, claimed and delayed ones too, but no dead letters.
func (q *Queue[T]) Len(ctx context.Context) (int, error) {
	if q.invalid != nil {
		return 0, zkconn.Named("count", q.path, q.invalid)
	}
	n, err := q.account.Len(ctx)
	return n, zkconn.Named("count", q.path, err)
}

// Stats describes a queue.
type Stats struct {
	Items       int // waiting, delayed or claimed
	DeadLetters int // not yet requeued or discarded
}

// Inspect describes the queue at path, and returns false if nothing was ever put there.
func Inspect(ctx context.Context, conn zkrecipes.Conn, path string) (stats Stats, isQueue bool, err error) {
	q := New(conn, path, codec.Bytes())
	if q.invalid != nil {
		return stats, false, zkconn.Named("inspect", path, q.invalid)
	}
	items, err := q.items.Survey(ctx)
	if errors.Is(err, seglog.ErrForeign) {
		return stats, false, nil
	} else if err != nil || !items.Exists() {
		return stats, false, zkconn.Named("inspect", path, err)
	}
	stats, err = q.stats(ctx)
	return stats, true, zkconn.Named("inspect", path, err)
}

func (s *store) stats(ctx context.Context) (Stats, error) {
	items, err := s.account.Len(ctx)
	if err != nil {
		return Stats{}, err
	}
	dead, err := s.dead.Survey(ctx)
	return Stats{Items: items, DeadLetters: dead.Len()}, err
}
