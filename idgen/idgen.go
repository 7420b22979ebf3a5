// Package idgen hands out positive ids that are unique across processes.
//
// # Guarantees
//
// No id is given twice for a path, whatever happens to connections and
// sessions. Gaps are normal. Ids from [New] have 63 bits and increase within one
// generator. Those from [NewVersioned] and [NewSequential] have 31 bits and are
// ordered across clients: a call gets a greater id than any that finished before
// it began. Those from [OpenSnowflake] have 63 bits, are roughly ordered by time,
// and cost no request.
//
// # Nodes
//
// The path is a persistent node that remembers how far the ids have come: in its
// data ([New]), its data version ([NewVersioned]) or the numbering of its
// children ([NewSequential]), or in a mark for each slot ([OpenSnowflake]). Give
// each series a path of its own and one kind of generator. Deleting the node
// starts the series again.
//
// # Failure
//
// Ids whose reservation is in doubt are discarded and others drawn, so Next is
// always safe to repeat. A series that has run out gives zkrecipes.ErrExhausted,
// and one that a generator sees start again gives [ErrRestarted]. Both are final
// for that generator.
package idgen

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// ErrRestarted says that the path's node was deleted or set back, so that its ids would repeat.
var ErrRestarted = zkconn.NewError("the series of ids has started again", zkconn.Fatal)

// Generator is safe for many goroutines. It needs no closing.
type Generator struct {
	path string
	next func(context.Context) (int64, error)
}

// Next returns a new id.
func (g *Generator) Next(ctx context.Context) (int64, error) {
	id, err := g.next(ctx)
	return id, zkconn.Named("next id", g.path, err)
}

// series is the rules that all kinds of generator apply to the numbers they draw.
type series struct {
	highest atomic.Int64
	ended   atomic.Pointer[error]
}

// draw repeats reserve, which returns the first of count ids, until it is sure of them.
func (s *series) draw(ctx context.Context, count int64, reserve func(context.Context) (int64, error)) (int64, error) {
	// A reservation in doubt is a gap at worst.
	first, err := retry.Value(ctx, retry.InDoubt|retry.Expired, func() (int64, error) { return s.drawOnce(ctx, count, reserve) })
	if err != nil && ctx.Err() != nil && !zkrecipes.IsRecoverable(err) {
		return 0, zkconn.Ended(ctx)
	}
	return first, err
}

func (s *series) drawOnce(ctx context.Context, count int64, reserve func(context.Context) (int64, error)) (int64, error) {
	if ended := s.ended.Load(); ended != nil {
		return 0, *ended
	}
	floor := s.highest.Load()
	first, err := reserve(ctx)
	if err == nil && first <= floor {
		err = zkconn.Because(ErrRestarted, "%d came after %d", first, floor)
	}
	switch {
	case err == nil:
		s.raise(first + count - 1)
		return first, nil
	case errors.Is(err, ctx.Err()):
		// The context's cause can be any error, and says nothing about the series.
	case errors.Is(err, zkrecipes.ErrExhausted) || errors.Is(err, ErrRestarted):
		// More writes would carry a wrapped number back to those already given.
		s.ended.Store(new(err))
	}
	return 0, err
}

func (s *series) raise(id int64) {
	for seen := s.highest.Load(); seen < id; seen = s.highest.Load() {
		s.highest.CompareAndSwap(seen, id)
	}
}
