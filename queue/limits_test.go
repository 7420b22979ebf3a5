package queue_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/queue"
)

const budget = 4 << 20

// fill returns how many calls succeed before one is refused.
func fill(t *testing.T, most int, call func(i int) error) int {
	t.Helper()
	for i := range most {
		if err := call(i); err != nil {
			require.ErrorIs(t, err, queue.ErrFull)
			return i
		}
	}
	require.Fail(t, "nothing was refused")
	return 0
}

func TestTheDefaultBudgetIsAboutAQuarterOfAGigabyte(t *testing.T) {
	if sized(0, 1) == 0 {
		t.Skip("it stores that much")
	}
	simulate(t, func(w world) {
		large := strings.Repeat("x", 1_000_000)
		assert.Equal(w, 268, fill(w.T, 300, func(int) error { return w.queue.Put(w.Context(), large) }))
	})
}

func TestTheBudgetHoldsForEveryKindOfProducer(t *testing.T) {
	const size = 100_000
	item := strings.Repeat("x", size)
	for name, call := range map[string]func(t *testing.T, fresh, old *queue.Queue[string]) error{
		"long-lived":  func(t *testing.T, _, q *queue.Queue[string]) error { return q.Put(t.Context(), item) },
		"short-lived": func(t *testing.T, q, _ *queue.Queue[string]) error { return q.Put(t.Context(), item) },
		"small items": func(t *testing.T, _, q *queue.Queue[string]) error {
			return q.Put(t.Context(), slices.Repeat([]string{item[:size/100-128]}, 100)...)
		},
		"priority": func(t *testing.T, _, q *queue.Queue[string]) error {
			return q.Send(t.Context(), item, queue.Priority(1))
		},
		"delay": func(t *testing.T, _, q *queue.Queue[string]) error {
			return q.Send(t.Context(), item, queue.After(time.Hour))
		},
	} {
		t.Run(name, func(t *testing.T) {
			client := zktest.New(t).DirectClient()
			require.NoError(t, open(client, queue.WithMaxBytes(budget)).Configure(t.Context()))
			var producers [10]*queue.Queue[string]
			for i := range producers {
				producers[i] = open(client)
			}
			stored := fill(t, 100, func(i int) error { return call(t, open(client), producers[i%len(producers)]) })
			// A producer's count is off by less than 64 KiB, and at random.
			assert.InDelta(t, budget/size, stored, 11)
			for _, q := range producers {
				require.ErrorIs(t, q.Put(t.Context(), item+item), queue.ErrFull)
			}
		})
	}
}

func TestDeadLettersUseTheBudgetAndAcknowledgedItemsDoNot(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	q, item := open(env.DirectClient(), queue.WithMaxBytes(budget), queue.WithMaxAttempts(1)), strings.Repeat("x", 1_000_000)
	for range 10 {
		put(t, q, item)
		require.NoError(t, take(t, q).Ack(ctx))
	}
	assert.Equal(t, 4, fill(t, 10, func(int) error {
		if err := q.Put(ctx, item); err != nil {
			return err
		}
		return take(t, q).Nack(ctx)
	}))
	letters := deadLetters(t, q)
	require.NoError(t, q.Requeue(ctx, letters[0].ID), "that adds nothing")
	require.ErrorIs(t, q.Put(ctx, item), queue.ErrFull)
	require.NoError(t, q.Discard(ctx, letters[1].ID))
	put(t, q, item)
}

func TestABoundBelongsToTheQueue(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.Client()
	plain := open(client)
	put(t, plain, "a")
	bounded := open(client, queue.WithMaxLen(3))
	require.NoError(t, bounded.Send(ctx, "b", queue.After(time.Hour)))
	require.NoError(t, plain.Send(ctx, "c", queue.Priority(5)))
	require.ErrorIs(t, plain.Put(ctx, "d"), queue.ErrFull)
	require.ErrorIs(t, plain.Send(ctx, "d", queue.After(time.Hour)), queue.ErrFull)
	require.ErrorIs(t, open(client, queue.WithMaxLen(1)).Put(ctx, "d"), queue.ErrFull)
	require.NoError(t, take(t, plain).NackAfter(ctx, time.Hour), "an item that is there already needs no room")

	put(t, open(client, queue.WithMaxLen(5)), "d")
	require.ErrorIs(t, bounded.Put(ctx, "e"), queue.ErrFull)
	put(t, plain, "e")
	require.ErrorIs(t, plain.Put(ctx, "f"), queue.ErrFull)
	require.NoError(t, open(client).Configure(ctx))
	put(t, plain, "f")
}
