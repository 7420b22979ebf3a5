package queue

import (
	"context"
	"iter"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/internal/recipe/seglog"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	maxReason     = 1 << 10
	lettersAtOnce = 32
)

// DeadLetter is an item that the queue has given up on. It stays until it is
// requeued or discarded.
type DeadLetter[T any] struct {
	ID       int64     // of the letter, not of the item that it was
	Value    T         // zero if Err is set
	Err      error     // why Data cannot be decoded
	Data     []byte    // the item, as its codec wrote it
	Attempts int       // that it has used
	Reason   string    // why the last one failed
	Time     time.Time // when it became a dead letter
}

// giveUp moves the item to the dead letters. If it cannot, it gives the item back.
func (c *claim) giveUp(ctx context.Context, attempts int, reason string) error {
	s := c.store
	h := header{Attempts: attempts, Reason: reason[:min(len(reason), maxReason)], Priority: c.lane.priority}
	return c.move(ctx, func(removal []zkrecipes.Op, value []byte) error {
		err := s.dead.Append(ctx, seglog.Addition{Entries: [][]byte{h.before(value)}, With: removal, Exempt: seglog.FromAll})
		if err == nil {
			// The reason may quote the item, so it stays out of the log.
			s.conn.Logger().Warn("item became a dead letter", zap.String("path", c.path), zap.Int("attempts", attempts))
		}
		return err
	})
}

// DeadLetters lists the dead letters, oldest first. An error ends the list.
func (q *Queue[T]) DeadLetters(ctx context.Context) iter.Seq2[DeadLetter[T], error] {
	return func(yield func(DeadLetter[T], error) bool) {
		view, err := seglog.View{}, q.invalid
		if err == nil {
			view, err = q.dead.Look(ctx)
		}
		segments := view.Segments
		for more := true; more && err == nil && len(segments) > 0; segments = segments[1:] {
			more, err = q.listDead(ctx, segments[0], yield)
		}
		if err != nil {
			yield(DeadLetter[T]{}, zkconn.Named("list dead letters", q.path, err))
		}
	}
}

func (q *Queue[T]) listDead(ctx context.Context, segment int64, yield func(DeadLetter[T], error) bool) (more bool, err error) {
	positions, err := q.dead.Entries(ctx, segment)
	for chunk := range slices.Chunk(positions, lettersAtOnce) {
		queries := make([]zkrecipes.Query, len(chunk))
		for i, position := range chunk {
			queries[i] = zkrecipes.DataQuery(q.dead.Path(position))
		}
		nodes, err := q.dead.Read(ctx, queries...)
		if err != nil {
			return false, err
		}
		for i, node := range nodes {
			if node.Err == nil && !yield(q.letter(chunk[i], node), nil) {
				return false, nil
			}
		}
	}
	return true, err
}

func (q *Queue[T]) letter(position seglog.Position, node zkrecipes.Result) DeadLetter[T] {
	h, data, err := parseHeader(node.Data)
	letter := DeadLetter[T]{ID: int64(position), Data: data, Attempts: h.Attempts, Reason: h.Reason, Time: time.UnixMilli(node.Stat.Ctime)}
	var value T
	if err == nil {
		value, err = codec.Decode(q.codec, data)
	}
	if err == nil {
		letter.Value = value
	}
	letter.Err = err
	return letter
}

// Requeue moves a dead letter to the end of the queue, as a new item with its
// priority and all its attempts. It fails with zkrecipes.ErrNoNode if there is no such letter.
func (q *Queue[T]) Requeue(ctx context.Context, id int64) error {
	return q.removeLetter(ctx, "requeue", id, func(node []byte, removal []zkrecipes.Op) error {
		h, value, err := parseHeader(node)
		if err != nil {
			return err
		}
		return q.enqueue(ctx, h.Priority, seglog.Addition{Entries: [][]byte{value}, With: removal, Exempt: seglog.FromBytes})
	})
}

// Discard deletes a dead letter. It fails with zkrecipes.ErrNoNode if there is no such letter.
func (q *Queue[T]) Discard(ctx context.Context, id int64) error {
	return q.removeLetter(ctx, "discard", id, func(_ []byte, removal []zkrecipes.Op) error {
		_, err := q.conn.Write(ctx, zkrecipes.Txn{Ops: removal, AnySession: true})
		return err
	})
}

func (s *store) removeLetter(ctx context.Context, verb string, id int64, commit func(node []byte, removal []zkrecipes.Op) error) error {
	view, letter, err := s.readLetter(ctx, id)
	if err == nil {
		err = commit(letter.Data, []zkrecipes.Op{zkrecipes.DeleteOp(letter.Path, letter.Stat.Version), view.Check()})
	}
	if err != nil {
		return zkconn.Named(verb, s.path, err)
	}
	if err := s.dead.Sweep(ctx); err != nil {
		s.conn.Logger().Warn("cannot remove an empty segment of dead letters", zap.Error(err))
	}
	return nil
}

func (s *store) readLetter(ctx context.Context, id int64) (view seglog.View, letter zkrecipes.Result, err error) {
	if s.invalid != nil {
		return view, letter, s.invalid
	}
	if err := s.dead.Sync(ctx); err != nil {
		return view, letter, err
	}
	views, results, err := seglog.Identify(ctx, []*seglog.Log{&s.dead}, zkrecipes.DataQuery(s.dead.Path(seglog.Position(id))))
	if err != nil {
		return view, letter, err
	}
	return views[0], results[0], results[0].Err
}
