package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/recipe/seglog"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Delivery is an item and the claim on it.
type Delivery[T any] struct {
	// Value is the decoded item.
	Value T
	// ID stays the same over an item's deliveries. Among the items of Put, it
	// grows with their order.
	ID int64
	// Attempt is 1 for the first delivery. Each Nack and each lost claim adds one.
	Attempt int

	claim   *claim
	ctx     context.Context
	settled atomic.Bool
}

// take returns a delivery whose claim outlasts a loss, so that its holder can wind down first.
func (q *Queue[T]) take(ctx context.Context, from *dispatcher) (*Delivery[T], error) {
	for q.invalid == nil {
		d, err := retry.Value(ctx, retry.Lost, func() (*Delivery[T], error) {
			c, err := from.await(ctx)
			if err != nil {
				return nil, err
			}
			return q.deliver(ctx, c)
		})
		if d != nil || err != nil {
			return d, zkconn.Named("take", q.path, err)
		}
	}
	return nil, zkconn.Named("take", q.path, q.invalid)
}

// releasedOnLoss keeps a caller that never settles a lost delivery from blocking its item.
func releasedOnLoss[T any](d *Delivery[T], err error) (*Delivery[T], error) {
	if err == nil {
		context.AfterFunc(d.ctx, func() {
			if errors.Is(context.Cause(d.ctx), zkrecipes.ErrLost) {
				d.claim.startRelease(spent)
			}
			d.claim.ended()
		})
	}
	return d, err
}

// deliver returns nil, and gives up the claim, if the item is not for a caller.
func (q *Queue[T]) deliver(ctx context.Context, c *claim) (*Delivery[T], error) {
	h, data, err := c.contents(c.stored.Load())
	d := &Delivery[T]{ID: c.id(), Attempt: h.Attempts + c.attempt, claim: c}
	if h.ID != nil {
		d.ID = *h.ID
	}
	if d.Attempt > q.maxAttempts {
		return nil, c.giveUp(ctx, d.Attempt-1, "its last attempt was not acknowledged")
	}
	if err == nil {
		// A codec may return its input, which a consumer may change.
		d.Value, err = codec.Decode(q.codec, slices.Clone(data))
	}
	if err != nil {
		return nil, c.giveUp(ctx, d.Attempt, fmt.Sprint("cannot decode: ", err))
	}
	held, err := q.conn.Hold(ctx, c.node, zkrecipes.KeepOnLoss)
	if err != nil {
		c.startRelease(refunded)
		return nil, err
	}
	c.held = held
	d.ctx, c.end = context.WithCancelCause(held)
	return d, nil
}

// Context ends when the delivery is settled, and with cause zkrecipes.ErrLost
// before another consumer can have the item.
func (d *Delivery[T]) Context() context.Context { return d.ctx }

// Ack removes the item, in one transaction with any operations given. It fails
// with zkrecipes.ErrLost if the claim has ended. If one of the operations fails,
// nothing changes and the claim stands.
func (d *Delivery[T]) Ack(ctx context.Context, ops ...zkrecipes.Op) error {
	c := d.claim
	if d.settled.Load() {
		return zkconn.Named("ack", c.store.path, ErrSettled)
	}
	err := c.settle(ctx, len(ops), func(stored *storedItem) error { return c.write(ctx, ops, c.removal(stored)) })
	if err == nil {
		d.settled.Store(true)
	}
	return err
}

// Nack gives the item back, to its old place, or makes it a dead letter if this
// was its last attempt. If ctx ends first, the claim is released in the
// background. After Ack, Nack or a loss it does nothing, so it can be deferred.
func (d *Delivery[T]) Nack(ctx context.Context) error { return d.NackAfter(ctx, 0) }

// NackAfter is Nack, but the item comes again only after the delay, as with
// [After]. It keeps its id, priority and count of attempts. If it cannot be
// delayed, it is given back at once.
func (d *Delivery[T]) NackAfter(ctx context.Context, delay time.Duration) error {
	err := checkDelay(delay)
	if err == nil {
		err = d.reject(ctx, "rejected", delay)
	}
	return zkconn.Named("nack", d.claim.store.path, err)
}

func (d *Delivery[T]) reject(ctx context.Context, reason string, delay time.Duration) error {
	settled := d.settled.Swap(true)
	if settled {
		return nil
	}
	c := d.claim
	last := d.Attempt >= c.store.maxAttempts
	switch {
	case d.ctx.Err() != nil || !last && delay <= 0:
		return c.release(ctx, spent)
	case last:
		return c.giveUp(ctx, d.Attempt, reason)
	}
	h := header{ID: &d.ID, Attempts: d.Attempt, Priority: c.lane.priority}
	return c.move(ctx, func(removal []zkrecipes.Op, value []byte) error {
		return c.store.delay(ctx, delay, h.before(value), seglog.Addition{With: removal, Exempt: seglog.FromAll})
	})
}
