package queue

import (
	"bytes"
	"context"
	"encoding/json"
	"iter"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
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
	ID       int64 // of the letter, not of the item that it was
	Value    T     // zero if Err is set
	Err      error // why Data cannot be decoded
	Data     []byte
	Attempts int
	Reason   string
	Time     time.Time // when it became a dead letter
}

// letterHeader is the first line of a dead letter's node.
type letterHeader struct {
	Attempts int    `json:"attempts"`
	Reason   string `json:"reason"`
}

// giveUp moves the item to the dead letters. If it cannot, it gives the item back.
func (c *claim) giveUp(ctx context.Context, attempts int, reason string) error {
	s := c.store
	line, err := json.Marshal(letterHeader{attempts, reason[:min(len(reason), maxReason)]})
	if err == nil {
		err = s.dead.AppendWith(ctx, slices.Concat(line, []byte("\n"), c.data), c.removal()...)
	}
	if err == nil {
		// The reason may quote the item, so it stays out of the log.
		s.conn.Logger().Warn("item became a dead letter", zap.String("path", s.items.Path(c.position)), zap.Int("attempts", attempts))
		return nil
	}
	releaseErr := c.release(ctx)
	if retry.Is(err, retry.Lost|retry.InDoubt) {
		return releaseErr // if the item is still there, whoever claims it next moves it
	}
	return err
}

func parseLetter(node []byte) (e letterHeader, item []byte, err error) {
	line, item, _ := bytes.Cut(node, []byte("\n"))
	if err := json.Unmarshal(line, &e); err != nil {
		return e, node, zkconn.Because(zkrecipes.ErrInvalidArgument, "the node is no dead letter: %w", err)
	}
	return e, item, nil
}

// DeadLetters lists the dead letters, oldest first. An error ends the list.
func (q *Queue[T]) DeadLetters(ctx context.Context) iter.Seq2[DeadLetter[T], error] {
	return func(yield func(DeadLetter[T], error) bool) {
		segments, err := q.dead.Segments(ctx)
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
	e, data, err := parseLetter(node.Data)
	letter := DeadLetter[T]{ID: int64(position), Data: data, Attempts: e.Attempts, Reason: e.Reason, Time: time.UnixMilli(node.Stat.Ctime)}
	if letter.Err = err; err == nil {
		var value T
		if value, letter.Err = q.codec.Decode(data); letter.Err == nil {
			letter.Value = value
		}
	}
	return letter
}

// Requeue moves a dead letter to the end of the queue, as a new item with all
// its attempts. It fails with zkrecipes.ErrNoNode if there is no such letter.
func (q *Queue[T]) Requeue(ctx context.Context, id int64) error {
	return q.removeLetter(ctx, "requeue", id, func(removal zkrecipes.Op) error {
		nodes, err := q.conn.Read(ctx, zkrecipes.SyncQuery(), zkrecipes.DataQuery(removal.Path))
		if err != nil {
			return err
		} else if nodes[1].Err != nil {
			return nodes[1].Err
		}
		_, item, err := parseLetter(nodes[1].Data)
		if err != nil {
			return err
		}
		return q.items.AppendWith(ctx, item, removal)
	})
}

// Discard deletes a dead letter. It fails with zkrecipes.ErrNoNode if there is no such letter.
func (q *Queue[T]) Discard(ctx context.Context, id int64) error {
	return q.removeLetter(ctx, "discard", id, func(removal zkrecipes.Op) error {
		_, err := q.conn.Write(ctx, zkrecipes.Txn{Ops: []zkrecipes.Op{removal}, AnySession: true})
		return err
	})
}

func (s *store) removeLetter(ctx context.Context, verb string, id int64, commit func(removal zkrecipes.Op) error) error {
	err := s.invalid
	if err == nil {
		err = commit(zkrecipes.DeleteOp(s.dead.Path(seglog.Position(id)), zkrecipes.AnyVersion))
	}
	if err != nil {
		return zkconn.Named(verb, s.path, err)
	}
	if err := s.dead.Sweep(ctx); err != nil {
		s.conn.Logger().Warn("cannot remove an empty segment of dead letters", zap.Error(err))
	}
	return nil
}
