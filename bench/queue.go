package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/zkrecipes/zkrecipes/bench/internal/trial"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/queue"
)

func init() {
	register(&workload{
		name: "queue-put-64", about: "acknowledged puts of 100 B: 64 callers",
		shape: trial.Shape{Sessions: 1, Callers: 64}, grows: callers,
		class: "QueuePut", sides: sides{ours: ourPuts},
		targets: []target{atLeast(2.5, curator, rate)},
	}, &workload{
		name: "queue-take", about: "items: 4 sessions drain 20,000, one at a time; -duration 5m times every item",
		shape: trial.Shape{Sessions: 4, Callers: 1, Size: 20_000}, grows: size, fixed: true,
		class: "QueueDrain", sides: sides{ours: ourTakes},
		targets: []target{atLeast(5, curator, rate)},
	}, &workload{
		name: "queue-consume", about: "items: the same with 32 workers a session",
		shape: trial.Shape{Sessions: 4, Callers: 32, Size: 20_000}, grows: size, fixed: true,
		class: "QueueDrain", sides: sides{ours: ourConsumers},
		targets: []target{atLeast(40, curator, rate)},
	}, &workload{
		name: "queue-backlog", about: "items: the same with 200,000 waiting, which would take Curator hours",
		shape: trial.Shape{Sessions: 4, Callers: 32, Size: 200_000}, grows: size, fixed: true,
		sides:   sides{ours: ourConsumers},
		targets: []target{keepsUp(0.8, "queue-consume")},
	}, &workload{
		name: "queue-latency", about: "items from put to delivery on an empty queue, one at a time",
		shape: trial.Shape{Sessions: 2, Callers: 1},
		class: "QueueLatency", sides: sides{ours: ourQueueLatency},
		targets: []target{atLeast(1, curator, p50)},
	})
}

// openQueues returns the queue of each session.
func openQueues(ctx context.Context, t *trial.Trial, options ...queue.Option) ([]*queue.Queue[[]byte], error) {
	clients, err := t.Clients(ctx)
	if err != nil {
		return nil, err
	}
	queues := make([]*queue.Queue[[]byte], t.Sessions)
	for i := range queues {
		queues[i] = queue.New(clients[i], t.Path, codec.Bytes(), options...)
	}
	return queues, nil
}

func checkLen(ctx context.Context, q *queue.Queue[[]byte], want int) error {
	n, err := q.Len(ctx)
	if err == nil && n != want {
		err = fmt.Errorf("the queue holds %d items, not %d", n, want)
	}
	return err
}

func ourPuts(ctx context.Context, t *trial.Trial) error { return loopPuts(ctx, t) }

func loopPuts(ctx context.Context, t *trial.Trial, options ...queue.Option) error {
	queues, err := openQueues(ctx, t, options...)
	if err != nil {
		return err
	}
	var puts atomic.Int64
	if err := t.Loop(ctx, func(caller int) trial.Operation {
		return func(ctx context.Context) error { return queues[caller%t.Sessions].Put(ctx, trial.Payload(puts.Add(1))) }
	}); err != nil {
		return err
	}
	return checkLen(ctx, queues[0], int(puts.Load()))
}

// fill puts items whose payloads count from 0.
func fill(ctx context.Context, q *queue.Queue[[]byte], n int) error {
	items := make([][]byte, n)
	for i := range items {
		items[i] = trial.Payload(int64(i))
	}
	for batch := range slices.Chunk(items, 500) {
		if err := q.Put(ctx, batch...); err != nil {
			return err
		}
	}
	return nil
}

// drainQueue fills a queue, and checks that drain gets no item twice and leaves the rest.
// A drain stops when time is up, so it is timed on the longest part of the backlog.
func drainQueue(ctx context.Context, t *trial.Trial, drain func([]*queue.Queue[[]byte], *trial.Distinct) error) error {
	queues, err := openQueues(ctx, t)
	if err != nil {
		return err
	}
	before, err := queues[0].Len(ctx) // items that are claimed or not due
	if err != nil {
		return err
	}
	if err := fill(ctx, queues[0], t.Size); err != nil {
		return err
	}
	var received trial.Distinct
	if err := drain(queues, &received); err != nil {
		return err
	}
	n, err := received.Verify()
	if err != nil {
		return err
	}
	t.Count(n)
	return checkLen(ctx, queues[0], before+t.Size-n)
}

func ourTakes(ctx context.Context, t *trial.Trial) error {
	return drainQueue(ctx, t, func(queues []*queue.Queue[[]byte], received *trial.Distinct) error {
		var started atomic.Int64
		return t.Span(func() error {
			return trial.Parallel(ctx, t.Sessions, func(ctx context.Context, session int) error {
				for t.HasTime() && started.Add(1) <= int64(t.Size) {
					start := time.Now()
					d, err := queues[session].Take(ctx)
					if err == nil {
						received.Add(trial.Number(d.Value))
						err = d.Ack(ctx)
					}
					t.Sample(start)
					if err != nil {
						return err
					}
				}
				return nil
			})
		})
	})
}

func ourConsumers(ctx context.Context, t *trial.Trial) error {
	return drainQueue(ctx, t, func(queues []*queue.Queue[[]byte], received *trial.Distinct) error {
		return consume(ctx, t, queues, received, t.HasTime)
	})
}

// consume handles Size items, or fewer if goOn says so. It stops the clock when Consume has returned,
// so with every handled item acknowledged. A latency is the time from one item to the next in a session.
func consume(ctx context.Context, t *trial.Trial, queues []*queue.Queue[[]byte], received *trial.Distinct, goOn func() bool) error {
	drained := errors.New("drained")
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var handled atomic.Int64
	return t.Span(func() error {
		return trial.Parallel(ctx, t.Sessions, func(ctx context.Context, session int) error {
			var previous atomic.Pointer[time.Time]
			previous.Store(new(time.Now()))
			err := queues[session].Consume(ctx, func(_ context.Context, item []byte) error {
				t.Sample(*previous.Swap(new(time.Now())))
				received.Add(trial.Number(item))
				count := handled.Add(1)
				if count == int64(t.Size) || !goOn() {
					stop(drained)
				}
				return nil
			}, queue.WithWorkers(t.Callers))
			if errors.Is(err, drained) {
				return nil
			}
			return err
		})
	})
}

// ourQueueLatency lets the consumer remove each item and go back to waiting, off the clock.
func ourQueueLatency(ctx context.Context, t *trial.Trial) error {
	const settle = 5 * time.Millisecond
	queues, err := openQueues(ctx, t)
	if err != nil {
		return err
	}
	producer, delivered := queues[0], make(chan []byte, 1)
	consuming, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		stop(queues[len(queues)-1].Consume(consuming, func(_ context.Context, item []byte) error {
			delivered <- item
			return nil
		}))
	}()
	for number := int64(0); t.HasTime() && err == nil; number++ {
		start := time.Now()
		err = t.Once(1, func() error {
			if err := producer.Put(ctx, trial.Payload(number)); err != nil {
				return err
			}
			select {
			case item := <-delivered:
				if trial.Number(item) != number {
					return errors.New("another item was delivered")
				}
				return nil
			case <-consuming.Done():
				return context.Cause(consuming)
			}
		})
		rest := settle + 2*time.Since(start) // longer where round trips are
		for left := 1; left > 0 && err == nil; {
			time.Sleep(rest)
			left, err = producer.Len(ctx)
		}
	}
	return err
}
