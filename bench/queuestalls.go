package main

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/zkrecipes/zkrecipes/bench/internal/trial"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/internal/recipe/seglog"
	"github.com/zkrecipes/zkrecipes/queue"
)

// farAway is a delay beside which the servers' own time is small, so that time divided by it counts round trips.
const farAway = 20 * time.Millisecond

var roundTrips = cost("round trips")

func init() {
	register(&workload{
		name: "queue-bounded-solo", suite: processes, about: "puts on a bounded queue: one caller",
		sides: sides{ours: ourBoundedPuts},
	}, &workload{
		name: "queue-bounded-100", suite: processes, about: "puts on a bounded queue: 100 sessions",
		shape: trial.Shape{Sessions: 100, Callers: 1}, grows: sessions,
		sides:   sides{ours: ourBoundedPuts},
		targets: []target{keepsUp(0.7, "queue-bounded-solo"), reaches(12, requests)},
	}, &workload{
		name: "queue-idle-200", suite: processes, about: "items that set 200 idle consumer sessions to work, from one put",
		shape: trial.Shape{Sessions: 200, Callers: 1}, grows: sessions, long: time.Second,
		sides:   sides{ours: ourIdleConsumers},
		targets: []target{reaches(50, roundTrips).at(farAway)},
	}, &workload{
		name: "queue-sessions-20", suite: processes, about: "items: 20 sessions of one worker drain 20,000",
		shape: trial.Shape{Sessions: 20, Callers: 1, Size: 20_000}, grows: sessions | size, fixed: true,
		sides: sides{ours: ourConsumers},
	}, &workload{
		name: "queue-sessions-200", suite: processes, about: "items: the same with 200 sessions",
		shape: trial.Shape{Sessions: 200, Callers: 1, Size: 20_000}, grows: sessions | size, fixed: true,
		sides:   sides{ours: ourConsumers},
		targets: []target{keepsUp(0.8, "queue-sessions-20")},
	}, &workload{
		name: "queue-long-jobs", suite: processes, about: "items: queue-consume behind 100 segments that each have one job running",
		shape: trial.Shape{Sessions: 4, Callers: 32, Size: 20_000}, grows: size, fixed: true, long: time.Minute,
		sides:   sides{ours: ourConsumersBehindLongJobs},
		targets: []target{keepsUp(0.8, "queue-consume")},
	})
}

func ourBoundedPuts(ctx context.Context, t *trial.Trial) error {
	return loopPuts(ctx, t, queue.WithMaxLen(1_000_000))
}

// ourIdleConsumers keeps each consumer busy with its first item until all have one.
func ourIdleConsumers(ctx context.Context, t *trial.Trial) error {
	queues, err := openQueues(ctx, t)
	if err != nil {
		return err
	}
	var consumers sync.WaitGroup
	defer consumers.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	atWork := make(chan int64, len(queues))
	for _, q := range queues {
		consumers.Go(func() {
			stop(q.Consume(ctx, func(ctx context.Context, item []byte) error {
				atWork <- trial.Number(item)
				<-ctx.Done()
				return nil
			}, queue.WithWorkers(1)))
		})
	}
	time.Sleep(time.Second + 100*t.Delay) // until all wait

	var received trial.Distinct
	start := time.Now()
	err = t.Once(len(queues), func() error {
		if err := fill(ctx, queues[0], len(queues)); err != nil {
			return err
		}
		for range queues {
			select {
			case number := <-atWork:
				received.Add(number)
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		return nil
	})
	if t.Delay > 0 {
		t.Note(roundTrips.name, math.Ceil(float64(time.Since(start))/float64(t.Delay)))
	}
	_, repeated := received.Verify()
	return errors.Join(err, repeated)
}

// sideQueue returns the trial's queue on one more session, which lasts for the trial.
func sideQueue(ctx context.Context, t *trial.Trial) (*queue.Queue[[]byte], error) {
	client, err := t.Connect(ctx)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { _ = client.Close() })
	return queue.New(client, t.Path, codec.Bytes()), t.Warm(ctx, client)
}

// ourConsumersBehindLongJobs first empties a segment for every 200 of Size, but for one claimed item in each.
func ourConsumersBehindLongJobs(ctx context.Context, t *trial.Trial) error {
	q, err := sideQueue(ctx, t)
	if err != nil {
		return err
	}
	segments := max(t.Size/200, 1)
	if err := fill(ctx, q, segments*seglog.SegmentSize); err != nil {
		return err
	}
	if err := trial.Each(ctx, segments*seglog.SegmentSize, 256, func(context.Context, int) error {
		d, err := q.Take(ctx)
		if err != nil || trial.Number(d.Value)%seglog.SegmentSize == seglog.SegmentSize/2 {
			return err
		}
		return d.Ack(ctx)
	}); err != nil {
		return err
	}
	if err := checkLen(ctx, q, segments); err != nil {
		return err
	}
	return ourConsumers(ctx, t)
}
