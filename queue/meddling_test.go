package queue_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/lock"
	"github.com/zkrecipes/zkrecipes/pubsub"
	"github.com/zkrecipes/zkrecipes/queue"
)

// The request is held on the wire, so no check by the client can save it.
func TestAStaleSettlementLeavesTheNextClaimAlone(t *testing.T) {
	type delivery = *queue.Delivery[string]
	settlements := map[string]func(context.Context, delivery) error{
		"ack":         func(ctx context.Context, d delivery) error { return d.Ack(ctx, zkrecipes.CreateOp("/effect", nil)) },
		"nack":        func(ctx context.Context, d delivery) error { return d.Nack(ctx) },
		"dead letter": func(ctx context.Context, d delivery) error { return d.Nack(ctx) },
		"delay":       func(ctx context.Context, d delivery) error { return d.NackAfter(ctx, time.Hour) },
	}
	for name, settle := range settlements {
		for _, deleted := range []string{firstItem + "/claim", path + "/items", path} {
			t.Run(name+" without "+deleted, func(t *testing.T) {
				env, ctx := zktest.New(t), zktest.Context(t)
				a, operator := env.Client(), env.Client()
				b, attempts := open(operator), 10
				if name == "dead letter" {
					attempts = 1
				}
				put(t, b, "x")
				stale := take(t, open(a, queue.WithMaxAttempts(attempts)))
				held := a.HoldRequest(faults.Deletes("/claim"))
				outcome := zktest.Go(func() error { return settle(ctx, stale) })
				zktest.Receive(t, held.Arrived())
				require.NoError(t, operator.DeleteAll(ctx, deleted))
				if !strings.HasSuffix(deleted, "/claim") {
					put(t, b, "x")
				}
				current := take(t, b)
				held.Release()

				if err := zktest.Receive(t, outcome); name == "ack" {
					require.ErrorIs(t, err, zkrecipes.ErrLost)
					require.ErrorIs(t, context.Cause(stale.Context()), zkrecipes.ErrLost)
				} else {
					require.NoError(t, err)
				}
				assert.NotContains(t, env.Nodes(), "/effect")
				require.NoError(t, current.Ack(ctx))
				assert.Zero(t, length(t, b))
				assert.Empty(t, deadLetters(t, b))
			})
		}
	}
}

func TestAnAckDuringAnOutageLeavesTheNextClaimAlone(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	a, b := env.Client(), open(env.Client())
	put(t, b, "x")
	stale := take(t, open(a))
	a.Refuse()
	outcome := zktest.Go(func() error { return stale.Ack(ctx, zkrecipes.CreateOp("/effect", nil)) })
	require.NoError(t, env.Raw().Delete(env.Path(firstItem+"/claim"), -1))
	current := take(t, b)
	a.Heal()
	require.ErrorIs(t, zktest.Receive(t, outcome), zkrecipes.ErrLost)
	assert.NotContains(t, env.Nodes(), "/effect")
	require.NoError(t, current.Ack(ctx))
}

func TestAnItemThatIsEditedUnderAClaimCanBeSettled(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	q := open(env.Client(), queue.WithMaxAttempts(1))
	put(t, q, "x", "y")
	first, second := take(t, q), take(t, q)
	for _, item := range []string{firstItem, firstItem[:len(firstItem)-1] + "1"} {
		_, err := env.Raw().Set(env.Path(item), []byte("mended"), -1)
		require.NoError(t, err)
	}
	require.NoError(t, first.Ack(ctx))
	require.NoError(t, second.Nack(ctx))
	assert.Equal(t, "mended", deadLetters(t, q)[0].Value)
}

func TestNoStoredBytesCrashAConsumer(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.Client()
	pointers := codec.JSON[*int]()
	q := queue.New(client, path, codec.New(pointers.Encode, func(data []byte) (*int, error) { return pointers.Decode(data[:len(data):len(data)][1:]) }))
	put(t, open(client), "", " null", " 7")
	d, err := q.Take(ctx)
	require.NoError(t, err)
	assert.Equal(t, 7, *d.Value)
	letters := deadLetters(t, q)
	require.Len(t, letters, 2)
	require.ErrorContains(t, letters[0].Err, "panicked")
	require.ErrorIs(t, letters[1].Err, codec.ErrNoValue)
}

func TestNodesOfOthersAreRefusedAndKept(t *testing.T) {
	for node, c := range map[string]struct {
		data string
		want error
	}{
		"/items":           {"mine", zkrecipes.ErrInvalidArgument},
		"/items ":          {"zkrecipes topic 1", zkrecipes.ErrInvalidArgument},
		"/items  ":         {"zkrecipes queue 2", zkrecipes.ErrUnsupported},
		"/queue-settings":  {`{"workers":4}`, zkrecipes.ErrInvalidArgument},
		"/queue-settings ": {`{"format":"zkrecipes queue settings 2","maxLen":"other"}`, zkrecipes.ErrUnsupported},
	} {
		env, ctx := zktest.New(t), zktest.Context(t)
		client, node := env.Client(), path+strings.TrimSpace(node)
		put(t, open(client), "x")
		_, err := env.Raw().Set(env.Path(node), []byte(c.data), -1)
		require.NoError(t, err)
		before := env.Nodes()
		q := open(client)
		errs := []error{q.Put(ctx, "y")}
		if node == path+"/items" {
			_, takeErr := q.Take(ctx)
			_, lenErr := q.Len(ctx)
			errs = append(errs, takeErr, lenErr)
		}
		for _, err := range errs {
			require.ErrorIs(t, err, c.want, c.data)
			require.ErrorContains(t, err, node)
		}
		assert.Equal(t, before, env.Nodes())
	}
}

func TestAQueueSharesItsPathWithALockAndATopic(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.Client()
	q, news := open(client), pubsub.New(client, path, codec.String(), pubsub.WithMaxMessages(1))
	require.NoError(t, lock.New(client, path).Do(ctx, func(ctx context.Context, _ *lock.Hold) error {
		put(t, q, "x", "y")
		return news.Publish(ctx, "a", "b")
	}))
	if !env.Real() {
		env.Server.SweepContainers()
	}
	assert.Equal(t, 2, length(t, q))
	stats, _, err := pubsub.Inspect(ctx, client, path)
	require.NoError(t, err)
	assert.Equal(t, 1, stats.Messages)
}

func TestNilArgumentsAreRefused(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.Client()
	q := open(client)
	put(t, q, "x")
	_, takeErr := queue.New[string](client, path, nil).Take(ctx)
	_, lenErr := open(nil).Len(ctx)
	for _, err := range []error{
		takeErr, lenErr, open(client, nil).Put(ctx, "y"), q.Send(ctx, "y", nil), q.Consume(ctx, nil), q.Consume(ctx, succeed, nil),
	} {
		require.ErrorIs(t, err, zkrecipes.ErrInvalidArgument)
		require.ErrorContains(t, err, "is nil")
	}
	d := take(t, q)
	assert.Equal(t, []any{"x", 1}, []any{d.Value, d.Attempt})
}
