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
	"github.com/zkrecipes/zkrecipes/pubsub"
)

func init() {
	register(&workload{
		name: "pubsub-64x10", about: "messages that reach all of 10 subscribers: 64 callers of one more session publish up to 20,000",
		shape: trial.Shape{Sessions: 10, Callers: 64, Size: 20_000}, grows: size, fixed: true,
		class: "PubSub", sides: sides{ours: ourPubSub},
		targets: []target{atLeast(5, curator, rate)},
	})
}

// ourPubSub sends the time of publishing as the payload. Publishers stop when time
// is up, and the clock when every subscriber has every message.
func ourPubSub(ctx context.Context, t *trial.Trial) error {
	clients, err := t.Clients(ctx)
	if err != nil {
		return err
	}
	subscriptions := make([]*pubsub.Subscription[[]byte], t.Sessions)
	for i := range subscriptions {
		subscriptions[i], err = pubsub.New(clients[i], t.Path, codec.Bytes()).Subscribe(ctx)
		if err != nil {
			return err
		}
	}
	publisher, err := t.Connect(ctx)
	if err != nil {
		return err
	}
	defer publisher.Close()
	if err := t.Warm(ctx, publisher); err != nil {
		return err
	}
	topic, began := pubsub.New(publisher, t.Path, codec.Bytes()), time.Now()

	var started atomic.Int64
	received := make([]int, t.Sessions)
	if err := t.Span(func() error {
		return trial.Parallel(ctx, t.Sessions+1, func(ctx context.Context, session int) (err error) {
			if session < t.Sessions {
				received[session], err = receiveAll(ctx, t, subscriptions[session], began)
				return err
			}
			if err := trial.Parallel(ctx, t.Callers, func(ctx context.Context, _ int) (err error) {
				for err == nil && t.HasTime() && started.Add(1) <= int64(t.Size) {
					err = topic.Publish(ctx, trial.Payload(int64(time.Since(began))))
				}
				return err
			}); err != nil {
				return err
			}
			return topic.Publish(ctx, nil)
		})
	}); err != nil {
		return err
	}
	published := min(int(started.Load()), t.Size)
	if slices.Min(received) != published || slices.Max(received) != published {
		return fmt.Errorf("%d messages were published and %v received", published, received)
	}
	t.Count(published)
	return nil
}

// receiveAll counts the messages up to an empty one.
func receiveAll(ctx context.Context, t *trial.Trial, subscription *pubsub.Subscription[[]byte], began time.Time) (int, error) {
	received, last := 0, pubsub.Offset(-1)
	for m := range subscription.Messages(ctx) {
		if m.Err != nil || len(m.Value) == 0 {
			return received, m.Err
		}
		if m.Offset <= last {
			return 0, errors.New("a message came twice or out of order")
		}
		t.Sample(began.Add(time.Duration(trial.Number(m.Value))))
		received, last = received+1, m.Offset
	}
	return 0, context.Cause(ctx)
}
