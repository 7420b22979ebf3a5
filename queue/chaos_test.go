package queue_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/queue"
)

// history is what happened to one value.
type history struct {
	sync.Mutex
	stored bool                 // its put succeeded
	last   *queue.Delivery[int] // its latest delivery
	nacked bool                 // and whether that was rejected
	acks   int
}

// delivered checks a delivery against the earlier ones.
func (h *history) delivered(t *testing.T, d *queue.Delivery[int], nack bool) (again bool) {
	h.Lock()
	defer h.Unlock()
	earlier, earlierNacked := h.last, h.nacked
	if earlier != nil {
		assert.Equal(t, earlier.ID, d.ID, "%d was stored twice", d.Value)
		assert.NotEqual(t, earlier.Attempt, d.Attempt)
		if earlier.Attempt > d.Attempt {
			// This goroutine was slow to report.
			earlier, earlierNacked = d, nack
		}
		if !earlierNacked {
			// An operator's expiry is sudden, so the loser may hear of it late.
			select {
			case <-earlier.Context().Done():
			case <-time.After(zktest.Patience):
			}
			assert.ErrorIs(t, context.Cause(earlier.Context()), zkrecipes.ErrLost, "%d came again for no reason", d.Value)
		}
	}
	if earlier != d {
		h.last, h.nacked = d, nack
	}
	return earlier != nil
}

func TestNothingIsLostOrDoubledUnderChaos(t *testing.T) {
	const sessions, callers = 4, 16
	env := zktest.New(t)
	ctx, stop := context.WithTimeout(t.Context(), time.Duration(sized(1, 10))*time.Minute)
	defer stop()
	histories := make([]history, sized(4000, 100_000))
	var clients []*zktest.Client
	newQueue := func() *queue.Queue[int] {
		clients = append(clients, env.Client())
		return queue.New(clients[len(clients)-1], path, codec.JSON[int](), queue.WithMaxAttempts(1000))
	}
	var next, unknown, repeats atomic.Int64
	produce := func(q *queue.Queue[int]) {
		for value := int(next.Add(1)) - 1; value < len(histories); value = int(next.Add(1)) - 1 {
			if err := q.Put(ctx, value); errors.Is(err, zkrecipes.ErrUnknownOutcome) {
				unknown.Add(1)
			} else if histories[value].stored = true; !assert.NoError(t, err) {
				return
			}
		}
	}
	consume := func(q *queue.Queue[int]) {
		for {
			d, err := q.Take(ctx)
			if err != nil {
				assert.Error(t, ctx.Err(), "%v", err)
				return
			}
			h, nack := &histories[d.Value], d.Value%100 == 0 && d.Attempt == 1
			if h.delivered(t, d, nack) {
				repeats.Add(1)
			}
			if nack {
				assert.NoError(t, d.Nack(t.Context()))
			} else if err := d.Ack(t.Context()); err == nil {
				h.Lock()
				h.acks++
				h.Unlock()
			} else if !errors.Is(err, zkrecipes.ErrUnknownOutcome) {
				assert.ErrorIs(t, err, zkrecipes.ErrLost)
			}
		}
	}

	var producers, consumers sync.WaitGroup
	for range sessions {
		in, out := newQueue(), newQueue()
		for range callers {
			producers.Go(func() { produce(in) })
			consumers.Go(func() { consume(out) })
		}
	}
	calm := zktest.Chaos{Seed: 5, Every: 5 * time.Millisecond}.Start(t, clients...)
	producers.Wait()
	observer := open(env.DirectClient())
	for ctx.Err() == nil && length(t, observer) > 0 {
		time.Sleep(20 * time.Millisecond)
	}
	injected := calm()
	require.NoError(t, ctx.Err(), "the queue did not drain")
	stop()
	consumers.Wait()

	for value := range histories {
		h := &histories[value]
		require.False(t, h.stored && (h.last == nil || h.nacked), "%d was lost", value)
		require.LessOrEqual(t, h.acks, 1, "%d was acknowledged twice", value)
	}
	zktest.EventuallyEqual(t, 0, env.Ephemerals)
	nodes := env.Nodes()
	assert.LessOrEqual(t, len(nodes), 9, "%v", nodes)
	assert.Positive(t, injected.Cuts+injected.LostReplies+injected.Expiries)
	t.Logf("%d items, %+v, %d puts unknown, %d redeliveries, %d nodes left", len(histories), injected, unknown.Load(), repeats.Load(), len(nodes))
}
