package pubsub_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/pubsub"
)

func TestNoGapRepeatOrReorderingUnderChaos(t *testing.T) {
	const sessions, callers, end = 4, 16, -2
	total, patience := 6400, time.Minute
	if os.Getenv("ZKRECIPES_TEST_FULL") != "" {
		total, patience = 100_000, 10*time.Minute
	}
	env := zktest.New(t)
	ctx, stop := context.WithTimeout(t.Context(), patience)
	defer stop()
	var clients []*zktest.Client
	newTopic := func() *topic {
		clients = append(clients, env.Client())
		return open(clients[len(clients)-1], pubsub.WithMaxMessages(total+1))
	}

	var subscribers, publishers sync.WaitGroup
	received := make([][]int, sessions)
	for i := range received {
		s := subscribe(t, newTopic())
		subscribers.Go(func() {
			for m := range s.Messages(ctx) {
				if !assert.NoError(t, m.Err) || m.Value == end {
					return
				}
				received[i] = append(received[i], m.Value)
			}
		})
	}
	stored := make([]bool, total)
	var unknown atomic.Int64
	for session := range sessions {
		news := newTopic()
		for caller := range callers {
			publishers.Go(func() {
				for value := session*callers + caller; value < total; value += sessions * callers {
					if err := news.Publish(ctx, value); errors.Is(err, zkrecipes.ErrUnknownOutcome) {
						unknown.Add(1)
					} else if stored[value] = true; !assert.NoError(t, err) {
						return
					}
				}
			})
		}
	}
	calm := zktest.Chaos{Seed: 6, Every: 3 * time.Millisecond}.Start(t, clients...)
	publishers.Wait()
	operator := open(env.DirectClient(), pubsub.WithMaxMessages(total+1))
	publish(t, operator, end)
	subscribers.Wait()
	injected := calm()
	require.NoError(t, ctx.Err())

	for _, other := range received[1:] {
		require.True(t, slices.Equal(received[0], other), "subscribers saw different streams")
	}
	seen, latest := make([]bool, total), map[int]int{}
	for _, value := range received[0] {
		require.False(t, seen[value], "%d came twice", value)
		publisher := value % (sessions * callers)
		require.GreaterOrEqual(t, value, latest[publisher], "out of its publisher's order")
		seen[value], latest[publisher] = true, value
	}
	for value := range stored {
		require.False(t, stored[value] && !seen[value], "%d was lost", value)
	}

	// Two publishers trim at once, and neither removes too much.
	require.NoError(t, open(clients[0], pubsub.WithMaxMessages(1)).Configure(ctx))
	var trimmers sync.WaitGroup
	for _, client := range clients[:2] {
		trimmers.Go(func() { assert.NoError(t, open(client, pubsub.WithMaxMessages(1)).Trim(ctx)) })
	}
	trimmers.Wait()
	assert.Equal(t, []int{end}, values(t, subscribe(t, operator, pubsub.FromOldest()), 1))
	nodes := env.Nodes()
	assert.LessOrEqual(t, len(nodes), 9, "%v", nodes)
	assert.Positive(t, injected.Cuts+injected.LostReplies+injected.Expiries)
	t.Logf("%d messages, %+v, %d publishes unknown, %d nodes left", total, injected, unknown.Load(), len(nodes))
}
