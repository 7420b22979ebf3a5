package queue

import (
	"context"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	defaultRetryDelay = 100 * time.Millisecond
	maxDoublings      = 7
	maxWorkers        = 10_000
)

type consumeConfig struct {
	workers    int
	retryDelay time.Duration
}

// ConsumeOption changes a setting of [Queue.Consume].
type ConsumeOption func(*consumeConfig)

// WithWorkers sets how many items are handled at once: 1 by default, 10,000 at most.
func WithWorkers(workers int) ConsumeOption { return func(c *consumeConfig) { c.workers = workers } }

// WithRetryDelay sets how long a worker keeps an item that failed before giving
// it back, 100 ms by default. It doubles with each attempt, up to 128 times as
// long, so that a short outage does not turn the queue into dead letters.
func WithRetryDelay(delay time.Duration) ConsumeOption {
	return func(c *consumeConfig) { c.retryDelay = delay }
}

// Consume handles items, across sessions, until ctx ends or an error cannot be
// waited out, and returns why. A handler's nil acknowledges its item; an error
// rejects it, and is the dead letter's reason after the last attempt.
//
// The handler's context ends with ctx, and when the claim is lost. Consume waits
// for its handlers and settles their items before it returns. One that fails
// after ctx has ended uses up no attempt.
func (q *Queue[T]) Consume(ctx context.Context, handle func(ctx context.Context, item T) error, options ...ConsumeOption) error {
	config := consumeConfig{workers: 1, retryDelay: defaultRetryDelay}
	for _, apply := range options {
		apply(&config)
	}
	if config.workers < 1 || config.workers > maxWorkers || config.retryDelay < 0 {
		return zkconn.Named("consume", q.path, zkconn.Because(zkrecipes.ErrInvalidArgument,
			"it needs 1 to %d workers and no negative delay, not %d and %v", maxWorkers, config.workers, config.retryDelay))
	}
	workers, running := errgroup.WithContext(ctx)
	for range config.workers {
		workers.Go(func() error {
			for running.Err() == nil {
				// The claim outlasts a loss, so that the handler can wind down first.
				d, err := q.take(running, zkrecipes.KeepOnLoss)
				if err == nil {
					err = d.process(running, handle, config.retryDelay)
				}
				if err != nil && !retry.Is(err, retry.Interrupted|retry.Lost) {
					return err
				}
			}
			return nil
		})
	}
	if err := workers.Wait(); err != nil {
		return err
	}
	return zkconn.Named("consume", q.path, zkconn.Ended(ctx))
}

func (d *Delivery[T]) process(ctx context.Context, handle func(context.Context, T) error, retryDelay time.Duration) error {
	working, cancel := context.WithCancelCause(d.held)
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() { cancel(context.Cause(ctx)) })()
	// Finished work is settled even in a shutdown, for as long as the claim stands.
	settling := d.held
	defer func() {
		if !d.settled.Load() {
			_ = d.claim.release(ended())
		}
	}()

	failure := ctx.Err()
	if failure == nil {
		failure = handle(working, d.Value)
	}
	switch s := d.claim.store; {
	case failure == nil:
		return d.Ack(settling)
	case ctx.Err() != nil:
		d.claim.refund(settling)
		return nil
	case d.Attempt < s.maxAttempts:
		s.conn.Logger().Warn("item failed", zap.String("path", s.items.Path(d.claim.position)), zap.Int("attempt", d.Attempt))
		select {
		case <-time.After(retryDelay << min(d.Attempt-1, maxDoublings)):
		case <-working.Done():
		}
		return d.Nack(ctx) // settling would end as soon as the release began
	}
	return d.reject(settling, failure.Error())
}
