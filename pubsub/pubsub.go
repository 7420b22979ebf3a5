// Package pubsub has typed topics, whose every subscriber gets every message.
//
// # Guarantees
//
// A publish that succeeds is stored once, also after a lost reply. All
// subscribers see the same order, with no gap or repeat across reconnects and
// new sessions. If messages are removed that a subscriber has not read, it is
// told so with [ErrGap] and goes on.
//
// A named subscriber resumes after the message that it last committed, so it
// sees again those that it had handled but not committed. Default retention keeps
// every message that a name has not committed, and refuses new ones instead.
//
// # Nodes
//
//	<path>/messages/<segment>/<number>  a message, as its codec wrote it
//	<path>/subscribers/<name>           the offset to resume from, in decimal
//	<path>/topic-settings               the retention and the budget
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
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/internal/recipe/seglog"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// ErrFull says that the topic has no room for the messages.
var ErrFull = seglog.ErrFull

// Topic is safe for many goroutines. Share one: their messages then travel together.
type Topic[T any] struct {
	*store
	codec codec.Codec[T]
}

// store is the part of a topic that deals in bytes.
type store struct {
	conn    zkrecipes.Conn
	path    string
	account seglog.Account
	log     seglog.Log
	trimmer trimmer
	invalid error // what is wrong with the arguments of New
}

// Option changes a setting of [New]. Publishing stores it with the topic, for all
// publishers, unless a wider one is stored; see [Topic.Configure].
type Option func(*store)

// WithMaxMessages removes the oldest messages beyond so many, read or not: 10,000,000 at most.
func WithMaxMessages(messages int) Option {
	return func(s *store) {
		s.account.Asked.MaxMessages = messages
		if messages < 1 || messages > mostMessages {
			s.invalid = errors.Join(s.invalid, invalid("WithMaxMessages needs 1 to %d, not %d", mostMessages, messages))
		}
	}
}

// WithMaxAge removes messages that are older by the server's clock, read or not.
func WithMaxAge(age time.Duration) Option {
	return func(s *store) {
		s.account.Asked.MaxAge = seglog.Duration(age)
		if age <= 0 {
			s.invalid = errors.Join(s.invalid, invalid("WithMaxAge needs a positive age, not %v", age))
		}
	}
}

// WithMaxBytes makes a publish fail with [ErrFull] rather than take the topic past
// about so many bytes: 256 MiB by default, 2 MiB at least. Each message counts
// 128 bytes more than its value.
func WithMaxBytes(bytes int64) Option {
	return func(s *store) {
		s.account.Asked.MaxBytes = bytes
		s.invalid = errors.Join(s.invalid, seglog.CheckMaxBytes(bytes))
	}
}

func invalid(format string, args ...any) error {
	return zkconn.Because(zkrecipes.ErrInvalidArgument, format, args...)
}

// New returns the topic at path. It does no I/O.
func New[T any](conn zkrecipes.Conn, path string, c codec.Codec[T], options ...Option) *Topic[T] {
	s := &store{conn: conn, path: path}
	s.account = seglog.Account{Root: &s.log, Path: seglog.Below(path, "topic-settings")}
	s.log = seglog.Log{Conn: conn, Account: &s.account, Dir: seglog.Below(path, "messages"), Kind: "zkrecipes topic"}
	s.trimmer.turn = make(chan struct{}, 1)
	optionsErr := seglog.Apply(s, options)
	s.invalid = errors.Join(s.invalid, optionsErr, seglog.CheckArguments(conn, c))
	return &Topic[T]{s, c}
}

// do runs a call unless the topic was made with bad arguments, and names its error.
func (s *store) do(verb string, call func() error) error {
	if s.invalid != nil {
		return zkconn.Named(verb, s.path, s.invalid)
	}
	return zkconn.Named(verb, s.path, call())
}

// Configure stores this Topic's options, or their absence, in place of the stored
// ones. It is the only way to shorten a retention that was asked for.
func (t *Topic[T]) Configure(ctx context.Context) error {
	return t.do("configure", func() error { return t.account.Configure(ctx) })
}

// Publish stores the messages, in order and all or none. One call takes up to
// 1,000 messages and 1,000,000 bytes.
func (t *Topic[T]) Publish(ctx context.Context, messages ...T) error {
	return t.do("publish", func() error { return t.publish(ctx, messages, nil) })
}

type sendConfig struct{ along []zkrecipes.Op }

// SendOption changes how [Topic.Send] stores a message.
type SendOption func(*sendConfig)

// Along applies operations, such as a hold's guard, in one transaction with the
// message. If one of them fails, nothing is stored.
func Along(ops ...zkrecipes.Op) SendOption {
	return func(c *sendConfig) { c.along = append(c.along, ops...) }
}

// Send is Publish for one message, with options.
func (t *Topic[T]) Send(ctx context.Context, message T, options ...SendOption) error {
	return t.do("publish", func() error {
		var config sendConfig
		if err := seglog.Apply(&config, options); err != nil {
			return err
		}
		return t.publish(ctx, []T{message}, config.along)
	})
}

func (t *Topic[T]) publish(ctx context.Context, messages []T, along []zkrecipes.Op) error {
	entries, err := seglog.Encode(t.codec, messages...)
	if err != nil || len(entries) == 0 && ctx.Err() == nil {
		return err
	}
	return t.append(ctx, seglog.Addition{Entries: entries, With: along})
}

// Stats describes a topic.
type Stats struct {
	Messages    int    // that are retained
	Oldest, End Offset // of the oldest message, and the one after the newest
}

// Inspect describes the topic at path, and returns false if nothing was ever published there.
func Inspect(ctx context.Context, conn zkrecipes.Conn, path string) (stats Stats, isTopic bool, err error) {
	t := New(conn, path, codec.Bytes())
	err = t.do("inspect", func() error {
		s, err := t.log.Survey(ctx)
		if errors.Is(err, seglog.ErrForeign) {
			return nil
		} else if err != nil || !s.Exists() {
			return err
		}
		oldest, err := s.First(ctx, 0)
		stats, isTopic = Stats{Messages: s.Len(), Oldest: Offset(oldest), End: Offset(s.End())}, true
		return err
	})
	return stats, isTopic, err
}
