package queue

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/recipe/seglog"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	defaultRetryDelay = 100 * time.Millisecond
	maxDoublings      = 7
	maxWorkers        = 10_000
)

type consumeConfig struct {
	workers           int
	retryDelay, drain time.Duration
}

// ConsumeOption changes a setting of [Queue.Consume].
type ConsumeOption func(*consumeConfig)

// WithWorkers sets how many items are handled at once: 1 by default, 10,000 at most.
func WithWorkers(workers int) ConsumeOption { return func(c *consumeConfig) { c.workers = workers } }

// WithRetryDelay sets how long an item that failed is delayed, 100 ms by default.
// It doubles with each attempt, up to 128 times as long, so that a short outage
// does not turn the queue into dead letters. The worker goes on at once.
func WithRetryDelay(delay time.Duration) ConsumeOption {
	return func(c *consumeConfig) { c.retryDelay = delay }
}

// WithDrain lets running handlers finish when the context of Consume ends. No more
// items are taken, and the handlers' contexts end only after so long.
func WithDrain(limit time.Duration) ConsumeOption { return func(c *consumeConfig) { c.drain = limit } }

// Info describes the delivery that a handler is working on. See [Delivery].
type Info struct {
	// ID stays the same over an item's deliveries.
	ID int64
	// Attempt is 1 for the first delivery.
	Attempt int
}

type infoKey struct{}

// InfoFrom returns false unless ctx comes from a handler of [Queue.Consume].
func InfoFrom(ctx context.Context) (Info, bool) {
	info, ok := ctx.Value(infoKey{}).(Info)
	return info, ok
}

// RetryAfter returns an error with which a handler rejects its item and chooses
// the delay itself. The cause may be nil.
func RetryAfter(delay time.Duration, cause error) error { return &retryError{delay, cause} }

type retryError struct {
	delay time.Duration
	cause error
}

func (e *retryError) Error() string {
	if e.cause == nil {
		return fmt.Sprint("to be retried after ", e.delay)
	}
	return e.cause.Error()
}

func (e *retryError) Unwrap() error { return e.cause }

// Consume handles items, across sessions, until ctx ends or an error cannot be
// waited out, and returns why. A handler's nil acknowledges its item; an error
// rejects it, and is the dead letter's reason after the last attempt.
//
// The handler's context ends with ctx, or later under [WithDrain], and when the
// claim is lost. Consume waits for its handlers and settles their items before it
// returns. One that fails after a shutdown has ended its context uses up no attempt.
func (q *Queue[T]) Consume(ctx context.Context, handle func(ctx context.Context, item T) error, options ...ConsumeOption) error {
	c := consumer[T]{queue: q, handle: handle, consumeConfig: consumeConfig{workers: 1, retryDelay: defaultRetryDelay}}
	optionsErr := seglog.Apply(&c.consumeConfig, options)
	if err := errors.Join(q.invalid, optionsErr, c.validate()); err != nil {
		return zkconn.Named("consume", q.path, err)
	}
	defer q.Observe()()
	workers, taking := errgroup.WithContext(ctx)
	handling, stop := outlast(taking, c.drain)
	defer stop()
	for range c.workers {
		workers.Go(func() error { return c.work(taking, handling) })
	}
	if err := workers.Wait(); err != nil {
		return err
	}
	return zkconn.Named("consume", q.path, zkconn.Ended(ctx))
}

// outlast returns a context that ends so long after ctx.
func outlast(ctx context.Context, extra time.Duration) (longer context.Context, stop func()) {
	if extra == 0 {
		return ctx, func() {}
	}
	longer, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	detach := context.AfterFunc(ctx, func() {
		select {
		case <-time.After(extra):
			cancel(context.Cause(ctx))
		case <-longer.Done():
		}
	})
	return longer, func() {
		detach()
		cancel(nil)
	}
}

type consumer[T any] struct {
	consumeConfig
	queue  *Queue[T]
	handle func(context.Context, T) error
}

func (c *consumer[T]) validate() error {
	switch {
	case c.handle == nil:
		return invalid("the handler is nil")
	case c.workers < 1 || c.workers > maxWorkers:
		return invalid("WithWorkers needs 1 to %d, not %d", maxWorkers, c.workers)
	case c.retryDelay < 0:
		return invalid("WithRetryDelay cannot be %v", c.retryDelay)
	case c.drain < 0:
		return invalid("WithDrain cannot be %v", c.drain)
	}
	return nil
}

func (c *consumer[T]) work(taking, handling context.Context) error {
	var pacer retry.Pacer
	for taking.Err() == nil && pacer.Wait(taking) == nil {
		d, err := c.queue.take(taking, &c.queue.takes)
		switch {
		case err == nil && taking.Err() != nil:
			_ = d.claim.release(d.claim.held, refunded)
		case err == nil:
			err = c.process(handling, d)
		}
		// These leave, at worst, an item to be delivered again.
		if err != nil && !retry.Is(err, retry.Interrupted|retry.Lost) {
			return err
		}
		pacer.Record(err)
	}
	return nil
}

func (c *consumer[T]) process(ctx context.Context, d *Delivery[T]) error {
	working, cancel := context.WithCancelCause(context.WithValue(d.ctx, infoKey{}, Info{d.ID, d.Attempt}))
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() { cancel(context.Cause(ctx)) })()
	defer func() {
		if !d.settled.Load() {
			d.claim.startRelease(spent)
		}
	}()

	failure := c.handle(working, d.Value)
	// Finished work is settled even in a shutdown, for as long as the claim stands.
	if failure == nil && c.workers == 1 {
		return d.Ack(d.claim.held)
	}
	settling, stop := untilLost(d.claim.held)
	defer stop()
	if failure == nil {
		return d.ackTogether(settling)
	}
	if ctx.Err() != nil {
		_ = d.claim.release(settling, refunded)
		return nil
	}
	if d.Attempt < c.queue.maxAttempts {
		c.queue.conn.Logger().Warn("item failed", zap.String("path", d.claim.path), zap.Int("attempt", d.Attempt))
	}
	return d.reject(settling, failure.Error(), c.delayAfter(failure, d.Attempt))
}

func (d *Delivery[T]) ackTogether(ctx context.Context) error {
	applied, err := d.claim.store.acks.ack(ctx, d.claim)
	switch {
	case err != nil:
		return err
	case !applied:
		return d.Ack(ctx)
	}
	d.settled.Store(true)
	d.claim.ended()
	return nil
}

// untilLost returns a context that goes on when the hold ends by being settled.
func untilLost(held context.Context) (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(held))
	detach := context.AfterFunc(held, func() {
		if errors.Is(context.Cause(held), zkrecipes.ErrLost) {
			cancel()
		}
	})
	return ctx, func() {
		detach()
		cancel()
	}
}

func (c *consumeConfig) delayAfter(failure error, attempt int) time.Duration {
	if asked, ok := errors.AsType[*retryError](failure); ok {
		return min(asked.delay, maxDelay)
	}
	doublings := min(attempt-1, maxDoublings)
	return min(c.retryDelay, maxDelay>>doublings) << doublings
}
