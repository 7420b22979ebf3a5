package queue_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/embedded"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/queue"
)

// sendDelayed sends the numbers below n from many callers.
func (w world) sendDelayed(q *queue.Queue[string], n int, delay func(i int) time.Duration) {
	const senders = 100
	var running sync.WaitGroup
	for sender := range senders {
		running.Go(func() {
			for i := sender; i < n; i += senders {
				assert.NoError(w, q.Send(w.Context(), strconv.Itoa(i), queue.After(delay(i))))
			}
		})
	}
	running.Wait()
}

func soon(int) time.Duration { return time.Millisecond }

func TestAConsumerCatchesUpWithItemsThatFellDueOneASecond(t *testing.T) {
	simulate(t, func(w world) {
		const items = 300
		w.sendDelayed(w.queue, items, func(i int) time.Duration { return time.Duration(1+i) * time.Second })
		time.Sleep((items + 2) * time.Second)
		count, done := countTo(items)
		w.consume(w.connect(roundTrip), count, queue.WithWorkers(32))
		took := w.timeUntil(done)
		w.Logf("%d round trips", took/roundTrip)
		assert.Less(w, took, items/2*roundTrip)
		time.Sleep(time.Second)
		assert.Equal(w, 0, length(w.T, w.queue))
		assert.Empty(w, w.children(path+"/items/delayed"+"/"+strconv.FormatInt(time.Now().Unix()/3600, 10)))
	})
}

func TestConsumersThatRaceForManyDueItemsDoNotListThemAgainAndAgain(t *testing.T) {
	simulate(t, func(w world) {
		const consumers = 4
		items, cost := sized(4000, 50_000), &costs{}
		w.sendDelayed(w.queue, items, soon)
		time.Sleep(time.Second)
		count, done := countTo(items)
		for range consumers {
			w.consume(meteredConn{w.connect(roundTrip), cost}, count, queue.WithWorkers(32))
		}
		zktest.Receive(w, done)
		perItem := float64(cost.delayedNames.Load()) / float64(items)
		w.Logf("each item was listed %.1f times", perItem)
		assert.Less(w, perItem, consumers+1.0)
	})
}

func TestTryTakeFindsADueItemAfterALostRace(t *testing.T) {
	simulate(t, func(w world) {
		w.sendDelayed(w.queue, 1, soon)
		w.sendDelayed(w.queue, 1, func(int) time.Duration { return time.Second })
		time.Sleep(500 * time.Millisecond)
		slow := w.connect(0)
		held := slow.Link.Hold(embedded.Deletes("-0000000000"))
		outcome := zktest.Go(func() error {
			_, err := open(slow).TryTake(w.Context())
			return err
		})
		zktest.Receive(w, held.Arrived())
		take(w.T, w.queue)
		time.Sleep(time.Second)
		held.Release()
		require.NoError(w, zktest.Receive(w, outcome))
	})
}

func TestDelayedSendsShareAReadingOfTheClock(t *testing.T) {
	for _, distance := range []time.Duration{roundTrip, 80 * time.Millisecond} {
		simulate(t, func(w world) {
			cost := &costs{}
			q := open(meteredConn{w.connect(distance), cost})
			w.sendDelayed(q, 1000, func(int) time.Duration { return time.Hour })
			assert.Less(w, cost.writes.Load(), int64(50), "%v away", distance)

			began := time.Now()
			for range 10 {
				send(w, q, "x", queue.After(time.Hour))
			}
			assert.Less(w, time.Since(began), 17*distance, "%v away", distance)
		})
	}
}

func TestASlowReadingOfTheClockMakesNoLaterItemLate(t *testing.T) {
	simulate(t, func(w world) {
		client := w.connect(0)
		q := open(client)
		send(w, q, "later", queue.After(time.Hour))
		time.Sleep(time.Minute)
		client.Link.SetDelay(time.Second)
		send(w, q, "later", queue.After(time.Hour))
		client.Link.SetDelay(0)
		time.Sleep(time.Second)

		handled := make(chan struct{})
		send(w, w.queue, "x", queue.After(time.Second))
		go func() {
			defer close(handled)
			_, err := q.Take(w.Context())
			assert.NoError(w, err)
		}()
		assert.Less(w, w.timeUntil(handled), 1100*time.Millisecond)
	})
}

func TestItemsThatComeDuringAClaimAreHandedOutWithIt(t *testing.T) {
	simulate(t, func(w world) {
		const consumers = 20
		put(w, w.queue, "x")
		require.NoError(w, take(w.T, w.queue).Ack(w.Context()))
		count, allAtWork := countTo(consumers)
		for range consumers {
			w.consume(w.connect(roundTrip), func(ctx context.Context, item string) error {
				_ = count(ctx, item)
				<-ctx.Done()
				return nil
			})
		}
		time.Sleep(500 * time.Millisecond)
		// A real server's events for one put also come in pieces.
		put(w, w.queue, "first")
		time.Sleep(roundTrip / 4)
		put(w, w.queue, numbers(consumers-1)...)
		assert.Less(w, w.timeUntil(allAtWork), 10*roundTrip)
	})
}
