package queue

import (
	"context"
	"iter"
	"sync/atomic"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/gather"
	"github.com/zkrecipes/zkrecipes/internal/recipe/batch"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
)

const (
	maxAcksAtOnce = 250
	ackPatience   = 50 * time.Millisecond
)

// acks merges the acknowledgements of Consume's workers. Items that were claimed
// together and done at once then take one round trip, and one check of their log.
type acks struct {
	store    *store
	calls    batch.Queue[*claim, bool]
	underWay atomic.Int64
	answered chan struct{}
}

type ackRound = batch.Round[*claim, bool]

// ack returns false if nothing was applied, and the claim is to be settled alone.
func (a *acks) ack(ctx context.Context, c *claim) (applied bool, err error) {
	return a.calls.Submit(ctx, c, a.serve)
}

func (a *acks) serve(rounds iter.Seq[*ackRound]) {
	for round := range rounds {
		gather.Callers(min(int(a.store.claims.Load()), maxAcksAtOnce), round.Waiting)
		count := 0
		calls := round.Take(func(*claim) bool {
			count++
			return count <= maxAcksAtOnce
		})
		if len(calls) == 0 {
			continue
		}
		var ops []zkrecipes.Op
		checked := ""
		for _, call := range calls {
			c := call.In
			removal := c.removal(c.stored.Load())
			if c.sameLog.Path == checked {
				removal = removal[1:]
			}
			ops, checked = append(ops, removal...), c.sameLog.Path
		}
		a.underWay.Store(int64(len(calls)))
		err := calls[0].In.write(round.Context(), ops)
		a.underWay.Store(0)
		applied := err == nil
		if !retry.Is(err, retry.InDoubt) {
			err = nil
		}
		for _, call := range calls {
			round.Answer(call, applied, err)
		}
		wake(a.answered)
	}
}

// await is for a claim for so many workers. It would have to wait for the
// acknowledgements that are on the wire, so it also waits for their workers. Or
// the workers would stay in two groups, each waiting out the other's round trips.
func (a *acks) await(workers int) (waited bool) {
	select {
	case <-a.answered:
	default:
	}
	if int(a.underWay.Load())+a.calls.Len() < max(workers, 1) {
		return false
	}
	select {
	case <-a.answered:
	case <-time.After(ackPatience):
	}
	return true
}
