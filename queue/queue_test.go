package queue_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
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

func TestMain(m *testing.M) { zktest.Main(m) }

const (
	path      = "/jobs"
	firstItem = path + "/items/000000000000/0000000000"
)

func open(conn zkrecipes.Conn, options ...queue.Option) *queue.Queue[string] {
	return queue.New(conn, path, codec.String(), options...)
}

// sized picks the second size when ZKRECIPES_TEST_FULL is set.
func sized(quick, full int) int {
	if os.Getenv("ZKRECIPES_TEST_FULL") != "" {
		return full
	}
	return quick
}

func put(t testing.TB, q *queue.Queue[string], items ...string) {
	t.Helper()
	for batch := range slices.Chunk(items, 250) {
		require.NoError(t, q.Put(zktest.Context(t), batch...))
	}
}

func numbers(n int) []string {
	items := make([]string, n)
	for i := range items {
		items[i] = strconv.Itoa(i)
	}
	return items
}

func take(t *testing.T, q *queue.Queue[string]) *queue.Delivery[string] {
	t.Helper()
	d, err := q.Take(zktest.Context(t))
	require.NoError(t, err)
	return d
}

func takeLater(t *testing.T, q *queue.Queue[string]) <-chan *queue.Delivery[string] {
	return zktest.Go(func() *queue.Delivery[string] {
		d, _ := q.Take(zktest.Context(t))
		return d
	})
}

func length(t *testing.T, q *queue.Queue[string]) int {
	t.Helper()
	n, err := q.Len(zktest.Context(t))
	require.NoError(t, err)
	return n
}

func deadLetters[T any](t *testing.T, q *queue.Queue[T]) (letters []queue.DeadLetter[T]) {
	t.Helper()
	for letter, err := range q.DeadLetters(zktest.Context(t)) {
		require.NoError(t, err)
		letters = append(letters, letter)
	}
	return letters
}

func succeed(context.Context, string) error { return nil }

func awaitIdle(t *testing.T, env *zktest.Env, consumers int) {
	t.Helper()
	zktest.EventuallyEqual(t, consumers, func() int { return len(env.Children(path + "/idle")) })
}

func TestConsumersThatTakeTurnsSeeTheOrderOfPuts(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	consumers := []*queue.Queue[string]{open(env.DirectClient()), open(env.DirectClient())}
	items := numbers(1100)
	put(t, consumers[0], items...)
	require.Len(t, env.Children(path+"/items"), 3, "two segments and the id")
	require.Equal(t, len(items), length(t, consumers[1]))

	last := int64(-1)
	for i, want := range items {
		d := take(t, consumers[i/3%2])
		require.Equal(t, want, d.Value)
		require.Equal(t, 1, d.Attempt)
		require.Greater(t, d.ID, last)
		last = d.ID
		require.NoError(t, d.Ack(ctx))
	}
	assert.Zero(t, length(t, consumers[0]))
}

func TestAnItemStaysUntilAcknowledged(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	q := open(env.Client())
	put(t, q, "x", "y")

	first := take(t, q)
	assert.Equal(t, 2, length(t, q))
	require.NoError(t, first.Nack(ctx))
	require.Error(t, first.Context().Err())
	require.ErrorIs(t, first.Ack(ctx), queue.ErrSettled)

	again := take(t, q)
	assert.Equal(t, []any{"x", first.ID, 2}, []any{again.Value, again.ID, again.Attempt})
	require.NoError(t, first.Nack(ctx))
	require.NoError(t, again.Ack(ctx), "an old delivery cannot touch the new claim")
	assert.Equal(t, context.Canceled, context.Cause(again.Context()), "an acknowledgement is no loss")
	require.ErrorIs(t, again.Ack(ctx), queue.ErrSettled)
	require.NoError(t, again.Nack(ctx))
	assert.Equal(t, 1, length(t, q))
}

func TestAckCommitsWithOtherWritesOrNotAtAll(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	q := open(env.Client())
	put(t, q, "x")
	d := take(t, q)

	err := d.Ack(ctx, zkrecipes.CreateOp("/done", nil), zkrecipes.CheckOp("/missing", 0))
	require.ErrorIs(t, err, zkrecipes.ErrNoNode)
	var failure *zkrecipes.Error
	require.ErrorAs(t, err, &failure)
	assert.Equal(t, 1, failure.Index)
	assert.NotContains(t, env.Nodes(), "/done")
	require.NoError(t, d.Context().Err())

	require.NoError(t, d.Ack(ctx, zkrecipes.CreateOp("/done", nil)))
	assert.Contains(t, env.Nodes(), "/done")
	assert.Zero(t, length(t, q))
}

func TestTheBoundIsExactAmongProducers(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	const bound = 25
	var stored atomic.Int64
	var producers sync.WaitGroup
	for range 4 {
		q := open(env.DirectClient(), queue.WithMaxLen(bound))
		for range 20 {
			producers.Go(func() {
				if err := q.Put(ctx, "x"); err == nil {
					stored.Add(1)
				} else {
					assert.ErrorIs(t, err, queue.ErrFull)
				}
			})
		}
	}
	producers.Wait()
	q := open(env.DirectClient(), queue.WithMaxLen(bound))
	assert.EqualValues(t, bound, stored.Load())
	assert.Equal(t, bound, length(t, q))

	require.NoError(t, take(t, q).Ack(ctx))
	require.ErrorIs(t, q.Put(ctx, "a", "b"), queue.ErrFull)
	require.NoError(t, q.Put(ctx, "a"))
}

func TestBadInputIsRefusedAndStoresNothing(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.Client()
	q := open(client)
	require.ErrorIs(t, q.Put(ctx, "small", strings.Repeat("x", 1_000_000)), zkrecipes.ErrTooLarge)
	require.ErrorIs(t, q.Put(ctx, numbers(1001)...), zkrecipes.ErrTooLarge)
	require.ErrorIs(t, queue.New(client, path, codec.JSON[func()]()).Put(ctx, func() {}), zkrecipes.ErrInvalidArgument)
	require.ErrorContains(t, open(client, queue.WithMaxLen(0)).Put(ctx, "x"), "WithMaxLen")
	_, err := open(client, queue.WithMaxAttempts(0)).Take(ctx)
	require.ErrorContains(t, err, "WithMaxAttempts")
	require.ErrorIs(t, q.Consume(ctx, succeed, queue.WithWorkers(0)), zkrecipes.ErrInvalidArgument)
	for _, bad := range []string{"", "jobs", "/jobs/"} {
		q := queue.New(client, bad, codec.String())
		require.ErrorIs(t, q.Put(ctx, "x"), zkrecipes.ErrInvalidPath)
		_, err := q.Take(ctx)
		require.ErrorIs(t, err, zkrecipes.ErrInvalidPath)
	}
	require.NoError(t, q.Put(ctx))
	assert.Empty(t, env.Nodes())
}

func TestTheLargestItemCanBecomeADeadLetter(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	q := open(env.Client(), queue.WithMaxAttempts(1))
	large := strings.Repeat("x", 1_000_000)
	put(t, q, large)
	require.NoError(t, take(t, q).Nack(ctx))
	letters := deadLetters(t, q)
	require.Len(t, letters, 1)
	require.NoError(t, q.Requeue(ctx, letters[0].ID))
	assert.True(t, take(t, q).Value == large)
}

func TestAnUndecodableItemBecomesADeadLetter(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.Client()
	texts, ints := open(client), queue.New(client, path, codec.JSON[int]())
	put(t, texts, "not\na number", "", "7")

	d, err := ints.Take(ctx)
	require.NoError(t, err)
	assert.Equal(t, 7, d.Value)
	letters := deadLetters(t, ints)
	require.Len(t, letters, 2)
	assert.Error(t, letters[0].Err)
	assert.Contains(t, letters[0].Reason, "cannot decode")
	assert.Equal(t, "not\na number", string(letters[0].Data))
	stats, isQueue, err := queue.Inspect(ctx, client, path)
	require.NoError(t, err)
	assert.True(t, isQueue)
	assert.Equal(t, queue.Stats{Items: 1, DeadLetters: 2}, stats)

	require.NoError(t, ints.Requeue(ctx, letters[0].ID))
	require.ErrorIs(t, ints.Requeue(ctx, letters[0].ID), zkrecipes.ErrNoNode)
	require.NoError(t, ints.Discard(ctx, letters[1].ID))
	require.ErrorIs(t, ints.Discard(ctx, letters[1].ID), zkrecipes.ErrNoNode)
	assert.Empty(t, deadLetters(t, ints))
	back := take(t, texts)
	assert.Equal(t, []any{"not\na number", 1}, []any{back.Value, back.Attempt})

	_, isQueue, err = queue.Inspect(ctx, client, "/elsewhere")
	require.NoError(t, err)
	assert.False(t, isQueue)
}

func TestABusyConsumerHoardsNothing(t *testing.T) {
	env := zktest.New(t)
	ctx, stop := context.WithCancel(zktest.Context(t))
	busy, other := open(env.Client()), open(env.Client())
	put(t, busy, numbers(20)...)
	var working atomic.Int64
	done := zktest.Go(func() error {
		return busy.Consume(ctx, func(ctx context.Context, _ string) error {
			working.Add(1)
			<-ctx.Done()
			return ctx.Err()
		}, queue.WithWorkers(4))
	})
	zktest.EventuallyEqual(t, 4, working.Load)
	for i := 4; i < 20; i++ {
		d := take(t, other)
		require.Equal(t, strconv.Itoa(i), d.Value)
		require.NoError(t, d.Ack(ctx))
	}

	stop()
	require.ErrorIs(t, zktest.Receive(t, done), context.Canceled)
	for range 4 {
		assert.Equal(t, 1, take(t, other).Attempt, "a shutdown uses up no attempt")
	}
}

func TestConsumeRetriesAndKeepsTheReason(t *testing.T) {
	env := zktest.New(t)
	ctx, stop := context.WithCancel(zktest.Context(t))
	q := open(env.Client(), queue.WithMaxAttempts(3))
	put(t, q, "bad")
	var seen []queue.Info
	began := time.Now()
	done := zktest.Go(func() error {
		return q.Consume(ctx, func(ctx context.Context, item string) error {
			if item == "last" {
				stop()
				return nil
			}
			info, _ := queue.InfoFrom(ctx)
			seen = append(seen, info)
			return fmt.Errorf("failure %d", len(seen))
		}, queue.WithRetryDelay(20*time.Millisecond))
	})
	zktest.EventuallyEqual(t, 1, func() int { return len(deadLetters(t, q)) })
	assert.GreaterOrEqual(t, time.Since(began), 60*time.Millisecond)
	put(t, q, "last")
	require.ErrorIs(t, zktest.Receive(t, done), context.Canceled)
	assert.Equal(t, []queue.Info{{ID: 0, Attempt: 1}, {ID: 0, Attempt: 2}, {ID: 0, Attempt: 3}}, seen)
	assert.Zero(t, length(t, q), "work that finished in a shutdown is acknowledged")
	letter := deadLetters(t, q)[0]
	assert.Equal(t, []any{"bad", 3, "failure 3"}, []any{letter.Value, letter.Attempts, letter.Reason})
}

func TestAWaitLeavesNothingBehind(t *testing.T) {
	env := zktest.New(t)
	client := env.Client()
	ctx, cancel := context.WithCancel(zktest.Context(t))
	cancelled := zktest.Go(func() error { _, err := open(client).Take(ctx); return err })
	awaitIdle(t, env, 1)
	cancel()
	require.ErrorIs(t, zktest.Receive(t, cancelled), context.Canceled)
	zktest.EventuallyEqual(t, 0, env.Ephemerals)
	zktest.EventuallyEqual(t, 0, env.Watches)

	closed := zktest.Go(func() error { return open(client).Consume(zktest.Context(t), succeed, queue.WithWorkers(3)) })
	awaitIdle(t, env, 1)
	require.NoError(t, client.Close())
	require.ErrorIs(t, zktest.Receive(t, closed), zkrecipes.ErrClosed)
}

func TestAQueueThatWasDeletedStartsAgain(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.Client()
	q := open(client)
	put(t, q, numbers(1001)...)
	require.NoError(t, take(t, q).Ack(ctx))
	require.NoError(t, client.DeleteAll(ctx, path))
	put(t, q, "new")
	assert.Equal(t, "new", take(t, q).Value)
}
