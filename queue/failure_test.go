package queue_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/queue"
)

func TestALapsedClaimCannotAcknowledge(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	a, b := env.Client(), open(env.Client())
	put(t, b, "x")
	lapsed := take(t, open(a))
	next := takeLater(t, b)
	awaitIdle(t, env, 1)

	a.Expire()
	current := zktest.Receive(t, next)
	assert.Equal(t, []any{"x", 2}, []any{current.Value, current.Attempt})
	zktest.Receive(t, lapsed.Context().Done())
	require.ErrorIs(t, context.Cause(lapsed.Context()), zkrecipes.ErrLost)
	require.ErrorIs(t, lapsed.Ack(ctx, zkrecipes.CreateOp("/effect", nil)), zkrecipes.ErrLost)
	require.NoError(t, lapsed.Nack(ctx))
	assert.NotContains(t, env.Nodes(), "/effect")
	require.NoError(t, current.Ack(ctx))
}

func TestAClaimThatWasDeletedCannotAcknowledge(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	a, b := open(env.Client()), open(env.Client())
	put(t, a, "x")
	lapsed := take(t, a)
	require.NoError(t, env.Raw().Delete(env.Path(firstItem+"/claim"), -1))
	current := take(t, b)
	zktest.Receive(t, lapsed.Context().Done())
	require.ErrorIs(t, lapsed.Ack(ctx), zkrecipes.ErrLost)
	require.NoError(t, current.Ack(ctx))
}

func TestACutOffConsumerIsToldBeforeItsItemMovesOn(t *testing.T) {
	env := zktest.New(t)
	a, b := env.Client(zkrecipes.WithSessionTimeout(2*time.Second)), open(env.Client())
	put(t, b, "x")
	cutOff := take(t, open(a))
	a.Blackhole()
	take(t, b)
	require.ErrorIs(t, context.Cause(cutOff.Context()), zkrecipes.ErrLost)
	a.Heal()
}

func TestTheLoserOfARaceTakesTheNextItem(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	a, b := env.Client(), open(env.Client())
	put(t, b, "x", "y")
	held := a.HoldRequest(faults.Creates("/claim"))
	loser := takeLater(t, open(a))
	zktest.Receive(t, held.Arrived())
	require.NoError(t, take(t, b).Ack(ctx))
	held.Release()

	d := zktest.Receive(t, loser)
	assert.Equal(t, []any{"y", 1}, []any{d.Value, d.Attempt})
	assert.Equal(t, 1, env.Ephemerals())
}

func TestItemsThatALoserLeaptOverAreStillDelivered(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	a, b := env.Client(), open(env.Client())
	items, q := numbers(40), open(a)
	held := a.HoldRequest(faults.Creates("/claim"))
	put(t, b, items...)
	loser := takeLater(t, q)
	zktest.Receive(t, held.Arrived())
	got := []string{take(t, b).Value}
	held.Release()

	for got = append(got, zktest.Receive(t, loser).Value); len(got) < len(items); {
		d := take(t, q)
		got = append(got, d.Value)
		require.NoError(t, d.Ack(ctx))
	}
	assert.ElementsMatch(t, items, got)
}

func TestAClaimForACallerWhoLeftUsesNoAttempt(t *testing.T) {
	env := zktest.New(t)
	a, b := env.Client(), open(env.Client(), queue.WithMaxAttempts(1))
	put(t, b, "x")
	held := a.HoldRequest(faults.Creates("/claim"))
	ctx, cancel := context.WithCancel(zktest.Context(t))
	left := zktest.Go(func() error { _, err := open(a).Take(ctx); return err })
	zktest.Receive(t, held.Arrived())
	cancel()
	require.ErrorIs(t, zktest.Receive(t, left), context.Canceled)
	held.Release()
	zktest.Eventually(t, func() bool {
		_, stat, err := env.Raw().Get(env.Path(firstItem))
		return err == nil && stat.Cversion == 2
	}, "the claim to come and go")

	assert.Equal(t, 1, take(t, b).Attempt)
}

func TestAPoisonItemKeepsItsNameAndPlaceUntilItsLimit(t *testing.T) {
	env := zktest.New(t)
	limit := sized(200, 10_000)
	q := open(env.DirectClient(), queue.WithMaxAttempts(limit))
	put(t, q, "poison", "good")
	nodes := env.Nodes()
	for attempt := 1; attempt <= limit; attempt++ {
		if attempt == limit {
			assert.ElementsMatch(t, nodes, env.Nodes())
		}
		d := take(t, q)
		require.Equal(t, []any{"poison", attempt}, []any{d.Value, d.Attempt})
		require.NoError(t, d.Nack(t.Context()))
	}
	assert.Equal(t, "good", take(t, q).Value)
	letters := deadLetters(t, q)
	require.Len(t, letters, 1)
	assert.Equal(t, []any{"poison", limit}, []any{letters[0].Value, letters[0].Attempts})
}

func TestAnItemThatCrashesItsConsumersBecomesADeadLetter(t *testing.T) {
	env := zktest.New(t)
	client := env.Client()
	q := open(client, queue.WithMaxAttempts(2))
	put(t, q, "poison", "good")
	for range 2 {
		d := take(t, q)
		require.Equal(t, "poison", d.Value)
		client.Expire()
		zktest.Receive(t, d.Context().Done())
	}
	assert.Equal(t, "good", take(t, open(client, queue.WithMaxAttempts(2))).Value)
	letters := deadLetters(t, q)
	require.Len(t, letters, 1)
	assert.Equal(t, 2, letters[0].Attempts)
}

func TestAPutInAnOutageIsStoredOnlyIfItSaysSo(t *testing.T) {
	env := zktest.New(t)
	client := env.Client()
	q := open(client)
	put(t, q, "before")
	client.Refuse()
	zktest.Eventually(t, func() bool { return client.State() != zkrecipes.Connected }, "the client to notice")

	short, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	err := q.Put(short, "abandoned")
	require.ErrorIs(t, err, context.DeadlineExceeded)
	assert.True(t, zkrecipes.IsRecoverable(err), "%v", err)

	patient := zktest.Go(func() error { return q.Put(zktest.Context(t), "patient") })
	client.Expire()
	client.Heal()
	require.NoError(t, zktest.Receive(t, patient))
	assert.Equal(t, 2, length(t, q))
	assert.Equal(t, []string{"before", "patient"}, []string{take(t, q).Value, take(t, q).Value})
}

func TestAPutWhoseReplyIsLostIsStoredOnce(t *testing.T) {
	for name, expire := range map[string]bool{"in the same session": false, "or is said to be unknown": true} {
		t.Run(name, func(t *testing.T) {
			env, ctx := zktest.New(t), zktest.Context(t)
			producer, consumer := env.Client(), open(env.Client())
			put(t, consumer, "first")
			require.NoError(t, take(t, consumer).Ack(ctx))

			producer.RefuseNew()
			lost := producer.LoseReply(faults.Creates("/items/"))
			outcome := zktest.Go(func() error { return open(producer).Put(ctx, "x") })
			zktest.Receive(t, lost)
			require.NoError(t, take(t, consumer).Ack(ctx))
			if expire {
				producer.Expire()
			}
			producer.Heal()
			if err := zktest.Receive(t, outcome); expire {
				require.ErrorIs(t, err, zkrecipes.ErrUnknownOutcome)
			} else {
				require.NoError(t, err)
			}
			assert.Zero(t, length(t, consumer))
		})
	}
}

func TestLostRepliesToAClaimAndItsAckGoUnnoticed(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.Client()
	q := open(client)
	put(t, q, "x")
	lost := client.LoseReply(faults.Creates("/claim"))
	d := take(t, q)
	zktest.Receive(t, lost)
	assert.Equal(t, []any{"x", 1}, []any{d.Value, d.Attempt})

	lost = client.LoseReply(faults.Deletes("/claim"))
	require.NoError(t, d.Ack(ctx, zkrecipes.CreateOp("/effect", nil)))
	zktest.Receive(t, lost)
	assert.Equal(t, context.Canceled, context.Cause(d.Context()))
	assert.Zero(t, length(t, q))
}

func TestAnIdleConsumerFindsWhatWasPutInAnOutage(t *testing.T) {
	for name, expire := range map[string]bool{"cut": false, "expiry": true} {
		t.Run(name, func(t *testing.T) {
			env := zktest.New(t)
			client := env.Client()
			watching := client.HoldRequest(faults.AddsWatch("/items"))
			delivery := takeLater(t, open(client))
			zktest.Receive(t, watching.Arrived())
			watching.Release()
			zktest.Eventually(t, func() bool { return env.Watches() > 0 }, "the watch")
			if client.Refuse(); expire {
				client.Expire()
			}
			put(t, open(env.Client()), "x")
			client.Heal()
			assert.Equal(t, "x", zktest.Receive(t, delivery).Value)
		})
	}
}

func TestAPutJustBeforeTheWatchIsNotMissed(t *testing.T) {
	env := zktest.New(t)
	client := env.Client()
	watching := client.HoldRequest(faults.AddsWatch("/items"))
	delivery := takeLater(t, open(client))
	zktest.Receive(t, watching.Arrived())
	put(t, open(env.Client()), "x")
	watching.Release()
	assert.Equal(t, "x", zktest.Receive(t, delivery).Value)
}

func TestATakeUnderALostHoldReturns(t *testing.T) {
	env := zktest.New(t)
	q := open(env.Client())
	ctx, lose := context.WithCancelCause(t.Context())
	outcome := zktest.Go(func() error { _, err := q.Take(ctx); return err })
	awaitIdle(t, env, 1)
	lose(zkrecipes.ErrLost)
	require.ErrorIs(t, zktest.Receive(t, outcome), context.Canceled)
}

func TestAnItemThatAnOperatorEditedIsStillRetried(t *testing.T) {
	env := zktest.New(t)
	q := open(env.Client())
	put(t, q, "x")
	_, err := env.Raw().Set(env.Path(firstItem), []byte("mended"), -1)
	require.NoError(t, err)
	ctx, stop := context.WithCancel(zktest.Context(t))
	var seen []string
	require.ErrorIs(t, q.Consume(ctx, func(_ context.Context, item string) error {
		if seen = append(seen, item); len(seen) == 2 {
			stop()
		}
		return assert.AnError
	}, queue.WithRetryDelay(0)), context.Canceled)
	assert.Equal(t, []string{"mended", "mended"}, seen)
}

// releaseLog reports the outcome of each release.
type releaseLog struct {
	zkrecipes.Conn
	outcomes chan error
}

func (c releaseLog) Release(ctx context.Context, node *zkrecipes.OwnedNode) error {
	err := c.Conn.Release(ctx, node)
	c.outcomes <- err
	return err
}

// Otherwise it might pass the item while it still looks claimed.
func TestAWorkerSeesItsRejectionThroughBeforeItTakesAgain(t *testing.T) {
	conn := releaseLog{zktest.New(t).Client(), make(chan error, 8)}
	q := open(conn)
	put(t, q, "x")
	ctx, stop := context.WithCancel(zktest.Context(t))
	deliveries := 0
	require.ErrorIs(t, q.Consume(ctx, func(context.Context, string) error {
		if deliveries++; deliveries == 1 {
			return assert.AnError
		}
		stop()
		return nil
	}, queue.WithRetryDelay(0)), context.Canceled)
	require.NoError(t, zktest.Receive(t, conn.outcomes))
}

func TestAProducerThatCountedTooEarlyCountsAgain(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	slow, quick := env.Client(), open(env.Client(), queue.WithMaxLen(2))
	put(t, quick, "first")
	held := slow.HoldRequest(faults.Creates("/items/"))
	outcome := zktest.Go(func() error { return open(slow, queue.WithMaxLen(2)).Put(ctx, "slow") })
	zktest.Receive(t, held.Arrived())
	put(t, quick, "last")
	held.Release()
	require.ErrorIs(t, zktest.Receive(t, outcome), queue.ErrFull)
	assert.Equal(t, 2, length(t, quick))
}
