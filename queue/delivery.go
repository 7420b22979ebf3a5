package queue

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/recipe/seglog"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Delivery is an item and the claim on it.
type Delivery[T any] struct {
	Value T
	// ID stays the same over an item's deliveries, and grows with the order of puts.
	ID int64
	// Attempt is 1 for the first delivery. Each Nack and each lost claim adds one.
	Attempt int

	claim   *claim
	held    context.Context
	settled atomic.Bool
}

func (q *Queue[T]) take(ctx context.Context, onLoss zkrecipes.OnLoss) (*Delivery[T], error) {
	for q.invalid == nil {
		c, err := q.dispatcher.await(ctx)
		if err != nil {
			return nil, zkconn.Named("take", q.path, err)
		}
		d, err := q.deliver(ctx, c, onLoss)
		if d != nil || err != nil && !retry.Is(err, retry.Lost) {
			return d, zkconn.Named("take", q.path, err)
		}
	}
	return nil, zkconn.Named("take", q.path, q.invalid)
}

// deliver returns nil, and gives up the claim, if the item is not for a caller.
func (q *Queue[T]) deliver(ctx context.Context, c *claim, onLoss zkrecipes.OnLoss) (*Delivery[T], error) {
	if c.attempt > q.maxAttempts {
		return nil, c.giveUp(ctx, c.attempt-1, "its last attempt was not acknowledged")
	}
	// A codec may return its input, which a consumer may change.
	value, err := q.codec.Decode(slices.Clone(c.data))
	if err != nil {
		return nil, c.giveUp(ctx, c.attempt, fmt.Sprint("cannot decode: ", err))
	}
	held, err := q.conn.Hold(ctx, c.node, onLoss)
	if err != nil {
		go c.refund(c.node.Session().Context())
		return nil, err
	}
	return &Delivery[T]{Value: value, ID: int64(c.position), Attempt: c.attempt, claim: c, held: held}, nil
}

// Context ends when the delivery is settled, and with cause zkrecipes.ErrLost
// before another consumer can have the item.
func (d *Delivery[T]) Context() context.Context { return d.held }

// Ack removes the item, in one transaction with any operations given. It fails
// with zkrecipes.ErrLost if the claim has ended. If one of the operations fails,
// nothing changes and the claim stands.
func (d *Delivery[T]) Ack(ctx context.Context, ops ...zkrecipes.Op) error {
	c := d.claim
	if d.settled.Load() {
		return zkconn.Named("ack", c.store.path, ErrSettled)
	}
	_, err := c.store.conn.Write(ctx, zkrecipes.Txn{Ops: slices.Concat(ops, c.removal()), Session: c.node.Session()})
	if err == nil {
		d.settled.Store(true)
	}
	return err
}

// Nack gives the item back, to its old place, or makes it a dead letter if this
// was its last attempt. If ctx ends first, the claim is released in the
// background. After Ack, Nack or a loss it does nothing, so it can be deferred.
func (d *Delivery[T]) Nack(ctx context.Context) error { return d.reject(ctx, "rejected") }

func (d *Delivery[T]) reject(ctx context.Context, reason string) error {
	switch c := d.claim; {
	case d.settled.Swap(true):
		return nil
	case c.attempt < c.store.maxAttempts || d.held.Err() != nil:
		return c.release(ctx)
	default:
		return zkconn.Named("nack", c.store.path, c.giveUp(ctx, c.attempt, reason))
	}
}

const claimName = "claim"

// claim is an ephemeral child of an item. So there is no claim on nothing, and
// the item's metadata counts the claims, even those of consumers that crashed.
type claim struct {
	store    *store
	position seglog.Position
	node     *zkrecipes.OwnedNode
	data     []byte
	attempt  int
}

// attempts leaves out the claims that were refunded, each of which moved the version.
// So does an operator's edit.
func attempts(item zkrecipes.Stat) int { return max(int(seglog.Creations(item))-int(item.Version), 1) }

func (c *claim) unclaimOps() []zkrecipes.Op {
	return []zkrecipes.Op{c.node.Guard(), zkrecipes.DeleteOp(c.store.items.Path(c.position)+"/"+claimName, zkrecipes.AnyVersion)}
}

func (c *claim) removal() []zkrecipes.Op {
	return append(c.unclaimOps(), zkrecipes.DeleteOp(c.store.items.Path(c.position), zkrecipes.AnyVersion))
}

func (c *claim) release(ctx context.Context) error {
	defer c.store.dispatcher.scan.outdated.Store(true)
	return c.store.conn.Release(ctx, c.node)
}

// refund gives an item back without using up an attempt.
func (c *claim) refund(ctx context.Context) {
	ops := append(c.unclaimOps(), zkrecipes.SetOp(c.store.items.Path(c.position), c.data, zkrecipes.AnyVersion))
	// If this fails, the attempt counts and the release frees the item.
	_, _ = c.store.conn.Write(ctx, zkrecipes.Txn{Ops: ops, Session: c.node.Session()})
	_ = c.release(ctx)
}
