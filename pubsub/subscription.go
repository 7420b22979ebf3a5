package pubsub

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/recipe/seglog"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

var (
	// ErrGap says that messages were removed before the subscriber read them.
	ErrGap = zkconn.NewError("messages were removed before they were read", zkconn.State)
	// ErrUndecodable says that the topic's codec refused a message.
	ErrUndecodable = zkconn.NewError("cannot decode the message", zkconn.State)
)

// Offset orders the messages of a topic. Offsets grow, but not always by one.
type Offset int64

// Message is one step of a subscription. Look at Err first.
type Message[T any] struct {
	Value  T
	Offset Offset    // for a gap, where the topic goes on
	Time   time.Time // when it was stored, by the server's clock
	// Err is nil for a message. After [ErrGap] or [ErrUndecodable] the stream goes
	// on; any other error is its last step.
	Err error

	resume    seglog.Position
	resumable bool
}

type start struct {
	locate func(oldest, end Offset) Offset
	name   *string
}

// SubscribeOption changes a setting of [Topic.Subscribe].
type SubscribeOption func(*start)

// FromOldest starts with the oldest message that is retained.
func FromOldest() SubscribeOption {
	return func(s *start) { s.locate = func(oldest, _ Offset) Offset { return oldest } }
}

// From starts at an offset: that of a message, or one more to start after it.
func From(offset Offset) SubscribeOption {
	return func(s *start) { s.locate = func(_, _ Offset) Offset { return offset } }
}

// Named resumes from the offset stored under name, which may be any text. The
// other options say only where a new name starts.
func Named(name string) SubscribeOption { return func(s *start) { s.name = &name } }

// Subscription is a place in a topic. It holds nothing between loops, so it needs
// no closing. One goroutine at a time may read it.
type Subscription[T any] struct {
	topic    *Topic[T]
	cursor   *seglog.Cursor
	unread   []seglog.Entry
	bookmark *bookmark // nil without a name
}

// Subscribe starts from now unless an option says otherwise: whatever is
// published after it returns is delivered.
func (t *Topic[T]) Subscribe(ctx context.Context, options ...SubscribeOption) (*Subscription[T], error) {
	config := start{locate: func(_, end Offset) Offset { return end }}
	for _, apply := range options {
		apply(&config)
	}
	locate := func() (seglog.Position, error) {
		oldest, end, err := t.log.Bounds(ctx)
		from := seglog.Position(config.locate(Offset(oldest), Offset(end)))
		if err == nil && (from < 0 || from > end) {
			err = zkconn.Because(zkrecipes.ErrInvalidArgument, "offset %d is outside the topic, which ends at %d", from, end)
		}
		return from, err
	}

	s := &Subscription[T]{topic: t}
	var from seglog.Position
	var err error
	if config.name == nil {
		from, err = locate()
	} else if s.bookmark, err = t.bookmark(*config.name); err == nil {
		from, err = s.bookmark.open(ctx, locate)
	}
	if err != nil {
		return nil, zkconn.Named("subscribe", t.path, err)
	}
	s.cursor = t.log.Cursor(from)
	return s, nil
}

// Messages yields the messages in order until ctx ends. A later loop goes on
// where this one was left.
func (s *Subscription[T]) Messages(ctx context.Context) iter.Seq[Message[T]] {
	return func(yield func(Message[T]) bool) {
		defer s.cursor.Close()
		for ctx.Err() == nil {
			if len(s.unread) > 0 {
				entry := s.unread[0]
				if s.unread = s.unread[1:]; !yield(s.message(entry)) {
					return
				}
				continue
			}
			var err error
			s.unread, err = retry.Value(ctx, retry.Interrupted, func() ([]seglog.Entry, error) { return s.cursor.Next(ctx) })
			if err != nil && ctx.Err() == nil {
				yield(Message[T]{Err: zkconn.Named("subscribe", s.topic.path, err)})
				return
			}
		}
	}
}

func (s *Subscription[T]) message(entry seglog.Entry) Message[T] {
	m := Message[T]{Offset: Offset(entry.Position), Time: entry.Time, resume: entry.Position, resumable: true}
	if entry.Gap {
		m.Err = zkconn.Named("subscribe", s.topic.path, ErrGap)
		return m
	}
	m.resume++
	if value, err := s.topic.codec.Decode(entry.Data); err != nil {
		m.Err = zkconn.Named("subscribe", s.topic.path, fmt.Errorf("%w at offset %d: %w", ErrUndecodable, m.Offset, err))
	} else {
		m.Value = value
	}
	return m
}

// Commit stores that a named subscriber has handled m and all before it, in one
// transaction with any operations given. It fails with zkrecipes.ErrBadVersion if
// another subscription has committed under the name meanwhile. After
// zkrecipes.ErrUnknownOutcome, repeating the call applies it once.
func (s *Subscription[T]) Commit(ctx context.Context, m Message[T], ops ...zkrecipes.Op) error {
	var err error
	switch {
	case s.bookmark == nil:
		err = zkconn.Because(zkrecipes.ErrInvalidArgument, "only a subscription made with Named can commit")
	case !m.resumable:
		err = zkconn.Because(zkrecipes.ErrInvalidArgument, "that is no message of a subscription")
	default:
		err = s.bookmark.move(ctx, m.resume, ops)
	}
	return zkconn.Named("commit", s.topic.path, err)
}

// Forget deletes the offset stored under a name, if there is one.
func (t *Topic[T]) Forget(ctx context.Context, name string) error {
	b, err := t.bookmark(name)
	if err == nil {
		err = b.write(ctx, zkrecipes.DeleteOp(b.path, zkrecipes.AnyVersion))
	}
	if errors.Is(err, zkrecipes.ErrNoNode) && ctx.Err() == nil {
		return nil
	}
	return zkconn.Named("forget", t.path, err)
}
