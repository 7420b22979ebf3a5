package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/campaign/internal/history"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/pubsub"
	"github.com/zkrecipes/zkrecipes/queue"
)

const (
	queuePath = "/recipes/queue"
	topicPath = "/recipes/pubsub"
)

// send records the sending of a new number.
func (w workload) send(ctx context.Context, kind history.Kind, path string, deliver func(context.Context, ...int64) error) history.Event {
	return w.call(ctx, history.Event{Kind: kind, Key: path, Value: w.serial()}, func(ctx context.Context, e *history.Event) error {
		return deliver(ctx, e.Value)
	})
}

func (w workload) queue() *queue.Queue[int64] {
	// A dead letter would look like a lost item.
	return queue.New(w.conn, queuePath, codec.JSON[int64](), queue.WithMaxAttempts(1000))
}

func startQueue(p *process) {
	producer := p.workload("queue-put", history.Busy)
	q := producer.queue()
	producer.repeat(3, func(ctx context.Context) { producer.send(ctx, history.Put, queuePath, q.Put) })
	sender := p.workload("queue-send", history.Busy)
	sender.repeat(1, func(ctx context.Context) {
		put := history.Event{Kind: history.Put, Key: queuePath, Value: p.serial()}
		if p.random.oneIn(2) {
			put.Delay = p.random.upTo(time.Second)
		}
		sender.call(ctx, put, func(ctx context.Context, _ *history.Event) error {
			return q.Send(ctx, put.Value, queue.After(put.Delay), queue.Priority(p.random.below(3)-1))
		})
	})
	producer.drainUntil(func(ctx context.Context) (bool, error) {
		items, err := q.Len(ctx)
		return items == 0, err
	})

	taker := p.workload("queue-take", history.Busy)
	taker.faultState.succeeded(taker.name, 0)
	taker.listening.start(func(ctx context.Context) { taker.take(ctx, q, false) })

	// It may be last in line for good, as the others keep the queue empty.
	slowConsumer := p.workload("queue-long-claim", history.OtherSteady)
	slowConsumer.optional = true
	slowConsumer.listening.start(func(ctx context.Context) { slowConsumer.take(ctx, slowConsumer.queue(), true) })

	consumer := p.workload("queue-consume", history.Busy)
	consumer.faultState.succeeded(consumer.name, 0)
	consumer.listening.start(func(ctx context.Context) {
		began := history.Now()
		consumer.outcome(q.Consume(ctx, func(claim context.Context, item int64) error {
			// Consume shows neither when it asked for the item nor what became of the acknowledgement.
			now := history.Now()
			consumer.note(history.Event{Kind: history.Take, Key: queuePath, Value: item, Start: began, End: now})
			consumer.record(history.Event{Kind: history.Ack, Key: queuePath, Value: item, Start: now, End: now, Outcome: history.Unknown})
			consumer.faultState.succeeded(consumer.name, now)
			consumer.observeClaim(claim, item, false)
			consumer.giveWay()
			return nil
		}, queue.WithWorkers(2)))
	})
}

// giveWay leaves items for slower consumers. The queue promises them no share,
// and on a slow machine they would otherwise look stuck.
func (w workload) giveWay() {
	if w.faultState.awaitsOthers(w.name) {
		sleep(w.working.life, history.SessionTimeout)
	}
}

func (w workload) observeClaim(claim context.Context, item int64, long bool) {
	if hold, stood := w.holder(fmt.Sprint("item-", item), 1, long).observe(claim, 0, func() {}); stood {
		w.record(hold)
	}
}

func (w workload) take(ctx context.Context, q *queue.Queue[int64], long bool) {
	for ctx.Err() == nil {
		var delivery *queue.Delivery[int64]
		taken := w.call(ctx, history.Event{Kind: history.Call, Key: queuePath}, func(ctx context.Context, e *history.Event) (err error) {
			delivery, err = q.Take(ctx)
			if err == nil {
				e.Kind, e.Value, e.Order = history.Take, delivery.Value, delivery.ID
			}
			return err
		})
		if taken.Outcome != history.OK {
			continue
		}
		w.observeClaim(delivery.Context(), delivery.Value, long)
		if !w.random.oneIn(20) {
			w.call(ctx, history.Event{Kind: history.Ack, Key: queuePath, Value: delivery.Value},
				func(ctx context.Context, _ *history.Event) error { return delivery.Ack(ctx) }, zkrecipes.ErrLost)
		}
		w.outcome(delivery.Nack(ctx), zkrecipes.ErrLost)
		w.giveWay()
	}
}

func startTopic(p *process) {
	publisher := p.workload("publish", history.Busy)
	topic := pubsub.New(publisher.conn, topicPath, codec.JSON[int64](), pubsub.WithMaxMessages(history.Retained))
	publisher.repeat(2, func(ctx context.Context) { publisher.send(ctx, history.Publish, topicPath, topic.Publish) })

	var received atomic.Int64 // the offset after the newest message
	subscriber := p.workload("subscribe", history.Busy)
	subscriber.faultState.succeeded(subscriber.name, 0)
	subscriber.listening.start(func(ctx context.Context) {
		for ctx.Err() == nil {
			subscriber.subscribe(ctx, topic, &received)
		}
	})
	subscriber.drainUntil(func(ctx context.Context) (bool, error) {
		stats, _, err := pubsub.Inspect(ctx, subscriber.conn, topicPath)
		return received.Load() >= int64(stats.End), err
	})
}

// subscribe reads for a while and commits, so the next subscription must go on from just there.
func (w workload) subscribe(ctx context.Context, topic *pubsub.Topic[int64], received *atomic.Int64) {
	subscription, err := topic.Subscribe(ctx, pubsub.Named(fmt.Sprint("process-", w.index)), pubsub.FromOldest())
	if w.outcome(err) != history.OK {
		return
	}
	for message := range subscription.Messages(ctx) {
		if w.outcome(message.Err) != history.OK {
			continue
		}
		now := history.Now()
		w.note(history.Event{Kind: history.Receive, Key: topicPath, Value: message.Value, Start: now, End: now})
		received.Store(int64(message.Offset) + 1)
		if w.random.oneIn(100) {
			w.insist(ctx, func(ctx context.Context) error { return subscription.Commit(ctx, message) })
			return
		}
	}
}
