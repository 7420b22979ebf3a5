// Package pubsub has typed topics, whose every subscriber gets every message.
//
// # Guarantees
//
// A publish that succeeds is stored once, also after a lost reply. All
// subscribers see the same order, with no gap or repeat across reconnects and
// new sessions. A slow subscriber holds up nobody: if retention removes messages
// that it has not read, it is told so with [ErrGap] and goes on.
//
// A named subscriber resumes after the message that it last committed, so it
// sees again those that it had handled but not committed.
//
// # Nodes
//
//	<path>/messages/<segment>/<number>  a message, as its codec wrote it
//	<path>/subscribers/<name>           the offset to resume from, in decimal
//
// A segment has about a thousand messages. Publishers remove the oldest as they
// go, by default beyond 100,000 messages or a day.
//
// # Failure
//
// A publish fails with zkrecipes.ErrUnknownOutcome if its session or context ends
// while it is under way; any other error means that nothing was stored.
// Subscribers wait out an outage, and find other trouble in [Message].Err.
package pubsub

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/recipe/seglog"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	defaultMaxMessages = 100_000
	defaultMaxAge      = 24 * time.Hour
	mostMessages       = 10_000_000
	// A publisher trims each time that it has added this share of what is retained.
	trimShare = 10
)

// Topic is safe for many goroutines. Share one: their messages then travel together.
type Topic[T any] struct {
	conn      zkrecipes.Conn
	path      string
	codec     codec.Codec[T]
	log       seglog.Log
	retention retention

	trimming  chan struct{} // holds a token during a trim
	untrimmed atomic.Int64  // messages published since the last one
	trimmed   atomic.Pointer[time.Time]
}

type retention struct {
	messages int
	age      time.Duration
}

func (r retention) validate() error {
	if r.messages < 1 || r.messages > mostMessages || r.age <= 0 {
		return zkconn.Because(zkrecipes.ErrInvalidArgument,
			"retention needs 1 to %d messages and a positive age, not %d and %v", mostMessages, r.messages, r.age)
	}
	return nil
}

// Option changes a setting of [New]. Publishers apply retention, so give them all the same.
type Option func(*retention)

// WithMaxMessages sets how many messages are retained, 100,000 by default.
func WithMaxMessages(messages int) Option { return func(r *retention) { r.messages = messages } }

// WithMaxAge sets how long messages are retained, a day by default.
func WithMaxAge(age time.Duration) Option { return func(r *retention) { r.age = age } }

// New returns the topic at path. It does no I/O.
func New[T any](conn zkrecipes.Conn, path string, c codec.Codec[T], options ...Option) *Topic[T] {
	t := &Topic[T]{
		conn: conn, path: path, codec: c,
		log:       seglog.Log{Conn: conn, Dir: seglog.Below(path, "messages"), Kind: "zkrecipes topic 1"},
		retention: retention{defaultMaxMessages, defaultMaxAge},
		trimming:  make(chan struct{}, 1),
	}
	for _, apply := range options {
		apply(&t.retention)
	}
	return t
}

// Publish stores the messages, in order and all or none. One call takes up to
// 1,000 messages and 1,000,000 bytes.
func (t *Topic[T]) Publish(ctx context.Context, messages ...T) error {
	entries, err := seglog.Encode(t.codec, messages)
	if err = errors.Join(t.retention.validate(), err); err == nil {
		err = t.log.Append(ctx, entries)
	}
	if err != nil {
		return zkconn.Named("publish", t.path, err)
	}
	// Publishers wait for a trim that is due, so they cannot outrun it.
	if t.untrimmed.Add(int64(len(entries))); t.trimDue() {
		if err := t.trimIf(ctx, t.trimDue); err != nil && ctx.Err() == nil {
			t.conn.Logger().Warn("cannot remove old messages", zap.Error(err))
		}
	}
	return nil
}

// Trim applies retention now. Publishing does so too, so this is for a topic that has gone quiet.
func (t *Topic[T]) Trim(ctx context.Context) error {
	err := t.retention.validate()
	if err == nil {
		err = t.trimIf(ctx, func() bool { return true })
	}
	return zkconn.Named("trim", t.path, err)
}

func (t *Topic[T]) trimDue() bool {
	last := t.trimmed.Load()
	return last == nil || time.Since(*last) > t.retention.age/trimShare ||
		t.untrimmed.Load() >= int64(max(t.retention.messages/trimShare, 1))
}

func (t *Topic[T]) trimIf(ctx context.Context, due func() bool) error {
	select {
	case t.trimming <- struct{}{}:
		defer func() { <-t.trimming }()
	case <-ctx.Done():
		return zkconn.Ended(ctx)
	}
	if !due() {
		return nil
	}
	now, published := time.Now(), t.untrimmed.Load()
	err := t.log.Trim(ctx, t.retention.messages, now.Add(-t.retention.age))
	if !retry.Is(err, retry.Unapplied) {
		t.untrimmed.Add(-published)
		t.trimmed.Store(&now)
	}
	return err
}

// Stats describes a topic.
type Stats struct {
	Messages    int
	Oldest, End Offset // of the oldest message, and the one after the newest
}

// Inspect describes the topic at path, and returns false if nothing was ever published there.
func Inspect(ctx context.Context, conn zkrecipes.Conn, path string) (stats Stats, isTopic bool, err error) {
	log := &New(conn, path, codec.Bytes()).log
	if isTopic, err = log.Exists(ctx); !isTopic {
		return stats, false, err
	}
	oldest, end, err := log.Bounds(ctx)
	if stats.Oldest, stats.End = Offset(oldest), Offset(end); err == nil {
		stats.Messages, err = log.Len(ctx)
	}
	return stats, true, err
}
