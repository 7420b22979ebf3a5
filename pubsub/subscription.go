package pubsub

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/codec"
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
	Value  T         // zero if Err is set
	Offset Offset    // for a gap, where the topic goes on
	Time   time.Time // when it was stored, by the server's clock
	// Err is nil for a message. After [ErrGap] or [ErrUndecodable] the stream goes
	// on; any other error is its last step.
	Err error

	resume    seglog.Place
	resumable bool
}

type start struct {
	locate func(context.Context, *seglog.Survey) (seglog.Position, error)
	name   *string
}

// SubscribeOption changes a setting of [Topic.Subscribe].
type SubscribeOption func(*start)

// FromOldest starts with the oldest message that is retained.
func FromOldest() SubscribeOption {
	return func(s *start) {
		s.locate = func(ctx context.Context, topic *seglog.Survey) (seglog.Position, error) { return topic.First(ctx, 0) }
	}
}

// From starts at an offset: that of a message, or one more to start after it.
func From(offset Offset) SubscribeOption {
	return func(s *start) {
		s.locate = func(_ context.Context, topic *seglog.Survey) (seglog.Position, error) {
			if offset < 0 || offset > Offset(topic.End()) {
				return 0, invalid("offset %d is outside the topic, which ends at %d", offset, topic.End())
			}
			return seglog.Position(offset), nil
		}
	}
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
	s := &Subscription[T]{topic: t}
	if err := t.do("subscribe", func() error { return s.open(ctx, options) }); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Subscription[T]) open(ctx context.Context, options []SubscribeOption) error {
	config := start{locate: func(_ context.Context, topic *seglog.Survey) (seglog.Position, error) { return topic.End(), nil }}
	if err := seglog.Apply(&config, options); err != nil {
		return err
	}
	log := &s.topic.log
	if config.name == nil {
		topic, err := log.Survey(ctx)
		if err != nil {
			return err
		}
		from, err := config.locate(ctx, &topic)
		s.cursor = log.Cursor(seglog.Place{Position: from, Created: topic.Created()})
		return err
	}
	b, err := s.topic.bookmark(*config.name)
	if err != nil {
		return err
	}
	from, err := b.open(ctx, config.locate)
	s.bookmark, s.cursor = b, log.Cursor(from)
	return err
}

// Messages yields the messages in order until ctx ends. A later loop goes on
// where this one was left.
func (s *Subscription[T]) Messages(ctx context.Context) iter.Seq[Message[T]] {
	return func(yield func(Message[T]) bool) {
		defer s.cursor.Close()
		for ctx.Err() == nil {
			if len(s.unread) > 0 {
				entry := s.unread[0]
				s.unread = s.unread[1:]
				if !yield(s.message(entry)) {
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
	m := Message[T]{Offset: Offset(entry.Position), Time: entry.Time, resume: entry.Place, resumable: true}
	if entry.Gap {
		m.Err = zkconn.Named("subscribe", s.topic.path, ErrGap)
		return m
	}
	m.resume.Position++
	if value, err := codec.Decode(s.topic.codec, entry.Data); err != nil {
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

// Forget deletes the offset stored under a name, if there is one. Retention then no longer waits for it.
func (t *Topic[T]) Forget(ctx context.Context, name string) error {
	return t.do("forget", func() error {
		b, err := t.bookmark(name)
		if err != nil {
			return err
		}
		return b.delete(ctx)
	})
}
