package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/zkrecipes/zkrecipes/bench/internal/trial"
	"github.com/zkrecipes/zkrecipes/queue"
)

// OrderedQueue.java has the same.
const (
	longestDelay = 200 * time.Millisecond
	priorities   = 10
)

var lateness = cost("ms that the latest due item is late")

func init() {
	register(&workload{
		name: "queue-delay", suite: fleet, about: "items: 4 sessions of 32 callers send 10,000 with delays, then handle them when all are due",
		shape: trial.Shape{Sessions: 4, Callers: 32, Size: 10_000}, grows: size, fixed: true,
		class: "DelayQueue", sides: sides{ours: sendThenConsume(func(i int) queue.SendOption {
			return queue.After(longestDelay * time.Duration(1+i%200) / 200)
		})},
		targets: []target{beats(5, curator)},
	}, &workload{
		name: "queue-priority", suite: fleet, about: "items: the same with ten priorities",
		shape: trial.Shape{Sessions: 4, Callers: 32, Size: 10_000}, grows: size, fixed: true,
		class: "PriorityQueue", sides: sides{ours: sendThenConsume(func(i int) queue.SendOption { return queue.Priority(i % priorities) })},
		targets: []target{beats(5, curator)},
	}, &workload{
		name: "queue-not-due", suite: fleet, about: "items: queue-consume beside a million that are due at 1,000 times, 1 to 25 hours ahead",
		shape: trial.Shape{Sessions: 4, Callers: 32, Size: 20_000}, grows: size, fixed: true, long: 4 * time.Minute,
		sides:   sides{ours: ourConsumersBesideDelayed},
		targets: []target{keepsUp(0.8, "queue-consume"), reaches(100, lateness)},
	})
}

// sendThenConsume times the sending and the handling, but not the wait in between.
func sendThenConsume(optionOf func(i int) queue.SendOption) trial.Side {
	return func(ctx context.Context, t *trial.Trial) error {
		queues, err := openQueues(ctx, t)
		if err != nil {
			return err
		}
		if err := t.Span(func() error {
			return trial.Each(ctx, t.Size, t.Sessions*t.Callers, func(ctx context.Context, i int) error {
				return queues[i%t.Sessions].Send(ctx, trial.Payload(int64(i)), optionOf(i))
			})
		}); err != nil {
			return err
		}
		time.Sleep(longestDelay)
		var received trial.Distinct
		if err := consume(ctx, t, queues, &received, func() bool { return true }); err != nil {
			return err
		}
		n, err := received.Verify()
		t.Count(n)
		return errors.Join(err, checkLen(ctx, queues[0], 0))
	}
}

// ourConsumersBesideDelayed first sends 50 items for later for each of Size.
func ourConsumersBesideDelayed(ctx context.Context, t *trial.Trial) error {
	q, err := sideQueue(ctx, t)
	if err != nil {
		return err
	}
	const dueTimes = 1000
	first := time.Now().Add(time.Hour)
	if err := trial.Each(ctx, 50*t.Size, 1024, func(ctx context.Context, i int) error {
		due := first.Add(24 * time.Hour / dueTimes * time.Duration(i%dueTimes))
		return q.Send(ctx, trial.Payload(-1), queue.After(time.Until(due)))
	}); err != nil {
		return err
	}
	// Lateness comes first, as the drain may leave items behind.
	if err := noteLateness(ctx, t, q); err != nil {
		return err
	}
	return ourConsumers(ctx, t)
}

// noteLateness sends ten items, one at a time, to a consumer on another session.
func noteLateness(ctx context.Context, t *trial.Trial, producer *queue.Queue[[]byte]) error {
	consumer, err := sideQueue(ctx, t)
	if err != nil {
		return err
	}
	var worst time.Duration
	for number := range int64(10) {
		due := time.Now().Add(longestDelay)
		if err := trial.Parallel(ctx, 2, func(ctx context.Context, role int) error {
			if role == 0 {
				return producer.Send(ctx, trial.Payload(number), queue.After(longestDelay))
			}
			d, err := consumer.Take(ctx)
			if err != nil {
				return err
			}
			late := time.Since(due)
			if trial.Number(d.Value) != number || late < -time.Millisecond { // the server's clock counts milliseconds
				return fmt.Errorf("item %d came %v after item %d was due", trial.Number(d.Value), late, number)
			}
			worst = max(worst, late)
			return d.Ack(ctx)
		}); err != nil {
			return err
		}
	}
	t.Note(lateness.name, 1000*worst.Seconds())
	return nil
}
