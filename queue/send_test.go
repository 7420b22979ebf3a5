package queue_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/lock"
	"github.com/zkrecipes/zkrecipes/queue"
)

func send(t testing.TB, q *queue.Queue[string], item string, options ...queue.SendOption) {
	t.Helper()
	require.NoError(t, q.Send(t.Context(), item, options...))
}

func TestHigherPrioritiesGoFirst(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.Client()
	producer, consumer := open(client), open(client)
	ids := map[int64]bool{}
	expect := func(want ...string) {
		t.Helper()
		for _, value := range want {
			d := take(t, consumer)
			require.Equal(t, value, d.Value)
			require.False(t, ids[d.ID] || d.ID < 0)
			ids[d.ID] = true
			require.NoError(t, d.Ack(ctx))
		}
	}
	for i, priority := range []int{-100, 0, 2, 100, 0, 2, -1, -1} {
		send(t, producer, strconv.Itoa(i), queue.Priority(priority))
	}
	assert.Equal(t, 8, length(t, consumer))
	expect("3", "2")
	for _, priority := range []int{3, 3, 100} {
		send(t, producer, "late", queue.Priority(priority))
		expect("late")
	}
	expect("5", "1", "4", "6")
	put(t, consumer, "plain")
	expect("plain", "7", "0")
}

func TestADelayedItemKeepsItsIdPriorityAndAttempts(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	q := open(env.Client(), queue.WithMaxAttempts(3))
	send(t, q, "never due", queue.After(time.Hour))
	began := time.Now()
	send(t, q, "x", queue.Priority(2), queue.After(20*time.Millisecond))
	first := take(t, q)
	require.NoError(t, first.NackAfter(ctx, 20*time.Millisecond))
	assert.Equal(t, 2, length(t, q))
	second := take(t, q)
	assert.GreaterOrEqual(t, time.Since(began), 40*time.Millisecond)
	require.NoError(t, second.Nack(ctx))
	put(t, q, "plain")
	third := take(t, q)
	assert.Equal(t, []any{"x", first.ID, 2, first.ID, 3}, []any{third.Value, second.ID, second.Attempt, third.ID, third.Attempt})

	require.NoError(t, third.NackAfter(ctx, time.Hour))
	letter := deadLetters(t, q)[0]
	assert.Equal(t, []any{"x", 3}, []any{letter.Value, letter.Attempts})
	require.NoError(t, q.Requeue(ctx, letter.ID))
	again := take(t, q)
	assert.Equal(t, []any{"x", 1}, []any{again.Value, again.Attempt})
}

// shifted shows a server whose clock is far from the process's.
type shifted struct {
	zkrecipes.Conn
	by time.Duration
}

func (s shifted) Write(ctx context.Context, txn zkrecipes.Txn) (zkrecipes.Commit, error) {
	commit, err := s.Conn.Write(ctx, txn)
	for i := range commit.Results {
		commit.Results[i].Stat.Mtime += s.by.Milliseconds()
	}
	return commit, err
}

func TestDelayedItemsComeOnceAndOnTime(t *testing.T) {
	for name, c := range map[string]struct {
		consumers, backlog int
		skew               time.Duration
	}{"idle": {1, 0, 0}, "many idle": {5, 0, 0}, "busy": {2, 1200, 0}, "by the server's clock": {1, 0, -72 * time.Hour}} {
		simulate(t, func(w world) {
			const items = 30
			var mu sync.Mutex
			due, came := map[string]time.Time{}, map[string][]time.Time{}
			put(w, w.queue, numbers(c.backlog)...)
			for range c.consumers {
				w.consume(shifted{w.connect(roundTrip), c.skew}, func(_ context.Context, item string) error {
					mu.Lock()
					defer mu.Unlock()
					came[item] = append(came[item], time.Now())
					return nil
				})
			}
			producer, random := open(shifted{w.connect(roundTrip), c.skew}), rand.New(rand.NewPCG(1, 2))
			send(w, producer, "later", queue.After(1000*time.Hour))
			for i := range items {
				name, delay := "due "+strconv.Itoa(i), time.Duration(100+random.IntN(2500))*time.Millisecond
				due[name] = time.Now().Add(delay)
				send(w, producer, name, queue.After(delay))
			}
			time.Sleep(5 * time.Second)
			mu.Lock()
			defer mu.Unlock()
			var latest time.Duration
			for item, at := range due {
				require.Len(w, came[item], 1, name)
				require.False(w, came[item][0].Before(at), name)
				latest = max(latest, came[item][0].Sub(at))
			}
			w.Logf("%s: at most %v late", name, latest)
			assert.Less(w, latest, 100*time.Millisecond, name)
			assert.Equal(w, 1, length(w.T, w.queue))
		})
	}
}

func TestALongDelayEndsOnTimeAndLeavesNoDirectories(t *testing.T) {
	simulate(t, func(w world) {
		began := time.Now()
		send(w, w.queue, "x", queue.After(61*time.Minute))
		d, err := open(w.connect(0)).Take(w.Context())
		require.NoError(w, err)
		assert.InDelta(w, 61*time.Minute, time.Since(began), float64(10*time.Millisecond))
		require.NoError(w, d.Ack(w.Context()))
		time.Sleep(time.Hour)
		_, err = w.queue.TryTake(w.Context())
		require.ErrorIs(w, err, queue.ErrEmpty)
		left, err := w.operator.Read(w.Context(), zkrecipes.ChildrenQuery(path+"/items/delayed"))
		require.NoError(w, err)
		assert.Empty(w, left[0].Children)
	})
}

func TestItemsThatAreNotDueDoNotSlowAConsumer(t *testing.T) {
	rates := map[int]float64{}
	for _, delayed := range []int{0, sized(2000, 1_000_000)} {
		simulate(t, func(w world) {
			var senders sync.WaitGroup
			for sender := range 200 {
				senders.Go(func() {
					for i := sender; i < delayed; i += 200 {
						assert.NoError(w, w.queue.Send(w.Context(), "later", queue.After(time.Minute+time.Duration(i/100)*time.Second)))
					}
				})
			}
			senders.Wait()
			rates[min(delayed, 1)] = w.rate(1, 500)
		})
	}
	t.Logf("items a second, without and with delayed ones: %v", rates)
	assert.Greater(t, rates[1], 0.8*rates[0])
}

func TestConsumersThatRaceForDueItemsMoveEachOnce(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	slow, q := env.Client(), open(env.Client())
	send(t, q, "x", queue.After(time.Millisecond))
	held := slow.HoldRequest(faults.Deletes("-0000000000"))
	loser := takeLater(t, open(slow))
	zktest.Receive(t, held.Arrived())
	require.NoError(t, take(t, q).Ack(ctx))
	send(t, q, "y", queue.After(time.Millisecond))
	held.Release()
	assert.Equal(t, "y", zktest.Receive(t, loser).Value)
	assert.Equal(t, 1, length(t, q))
}

func TestAlongAppliesWithTheItemOrNotAtAll(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.Client()
	q := open(client)
	hold, err := lock.New(client, "/lock").Acquire(ctx)
	require.NoError(t, err)
	kinds := []queue.SendOption{queue.Priority(0), queue.Priority(1), queue.After(time.Hour)}
	var senders sync.WaitGroup
	for i := range 60 {
		senders.Go(func() {
			// Two of each three creates fail, also where they are merged.
			err := q.Send(ctx, "x", kinds[i%len(kinds)], queue.Along(hold.Guard(), zkrecipes.CreateOp("/sent-"+strconv.Itoa(i%20), nil)))
			if failure, ok := errors.AsType[*zkrecipes.Error](err); ok {
				assert.ErrorIs(t, err, zkrecipes.ErrNodeExists)
				assert.Equal(t, 1, failure.Index)
			}
		})
	}
	senders.Wait()
	require.NoError(t, hold.Release(ctx))
	for _, kind := range kinds {
		require.ErrorIs(t, q.Send(ctx, "x", kind, queue.Along(hold.Guard())), zkrecipes.ErrLost)
	}
	assert.Equal(t, 20, length(t, q))
}

func TestBadSendOptionsAreRefused(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	q := open(env.Client())
	for _, option := range []queue.SendOption{queue.Priority(101), queue.Priority(-101), queue.After(1 << 62)} {
		require.ErrorIs(t, q.Send(ctx, "x", option), zkrecipes.ErrInvalidArgument)
	}
	assert.Empty(t, env.Nodes())
	require.ErrorIs(t, q.Send(ctx, "x", queue.Along(zkrecipes.Op{})), zkrecipes.ErrInvalidPath)
	send(t, q, "x", queue.After(-time.Second))
	d := take(t, q)
	require.ErrorIs(t, d.NackAfter(ctx, 1<<62), zkrecipes.ErrInvalidArgument)
	require.NoError(t, d.Ack(ctx))
}

func TestTryTakeDoesNotWait(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	producer, q := open(env.Client()), open(env.Client())
	for range 3 {
		_, err := q.TryTake(ctx)
		require.ErrorIs(t, err, queue.ErrEmpty)
		send(t, producer, "later", queue.After(time.Hour))
		put(t, producer, "x")
		d, err := q.TryTake(ctx)
		require.NoError(t, err)
		assert.Equal(t, "x", d.Value)
	}
	assert.Empty(t, env.Children(path+"/idle"))
}

func TestAHandlerChoosesItsRetryDelay(t *testing.T) {
	simulate(t, func(w world) {
		put(w, w.queue, "x")
		handled := make(chan struct{})
		w.consume(w.connect(0), func(ctx context.Context, _ string) error {
			if info, _ := queue.InfoFrom(ctx); info.Attempt == 1 {
				return queue.RetryAfter(7*time.Second, nil)
			}
			close(handled)
			return nil
		})
		assert.InDelta(w, 7*time.Second, w.timeUntil(handled), float64(10*time.Millisecond))
		_, inHandler := queue.InfoFrom(w.Context())
		assert.False(w, inHandler)
	})
}

func TestADrainLetsRunningHandlersFinish(t *testing.T) {
	simulate(t, func(w world) {
		put(w, w.queue, "3s", "1h", "0s")
		stop := w.consume(w.connect(0), func(ctx context.Context, item string) error {
			work, _ := time.ParseDuration(item)
			select {
			case <-time.After(work):
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}, queue.WithWorkers(2), queue.WithDrain(5*time.Second))
		time.Sleep(time.Second)
		began := time.Now()
		stop()
		assert.Equal(w, 5*time.Second, time.Since(began))
		for _, want := range []string{"1h", "0s"} {
			d := take(w.T, w.queue)
			assert.Equal(w, []any{want, 1}, []any{d.Value, d.Attempt})
		}
		assert.Equal(w, 2, length(w.T, w.queue))
	})
}

func TestTheDepthIsReported(t *testing.T) {
	ctx, reader := zktest.Context(t), sdkmetric.NewManualReader()
	q := open(zktest.New(t).Client(zkrecipes.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))), queue.WithMaxAttempts(1))
	gauges := func() map[string]int64 {
		var collected metricdata.ResourceMetrics
		require.NoError(t, reader.Collect(ctx, &collected))
		found := map[string]int64{}
		for _, m := range collected.ScopeMetrics[0].Metrics {
			if gauge, ok := m.Data.(metricdata.Gauge[int64]); ok {
				found[m.Name] = gauge.DataPoints[0].Value
			}
		}
		return found
	}
	put(t, q, "dead", "x", "y")
	require.NoError(t, take(t, q).Nack(ctx))
	stop := q.Observe()
	assert.Equal(t, map[string]int64{"zkrecipes.queue.depth": 2, "zkrecipes.queue.dead_letters": 1}, gauges())
	stop()
	assert.Empty(t, gauges())
}
