package queue

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/recipe/seglog"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const claimName = "claim"

// claim is an ephemeral child of an item. So there is no claim on nothing, and
// the item's metadata counts the claims, even those of consumers that crashed.
//
// Its name comes back: an operator deletes A's claim, B claims the item, and then
// A's Ack arrives. So every claim but an item's first moves the item's version
// before it is delivered, and whatever ends a claim checks that version and the
// id of the log.
type claim struct {
	item
	store   *store
	path    string // of the item
	sameLog zkrecipes.Op
	node    *zkrecipes.OwnedNode
	stored  atomic.Pointer[storedItem]
	attempt int // since the item came to its lane

	// These are set before the delivery.
	held context.Context
	end  context.CancelCauseFunc // of the delivery's context

	counted    atomic.Bool // as ended
	releasing  sync.Once
	released   chan struct{}
	releaseErr error
}

type storedItem struct {
	data    []byte
	version int32
}

func (c *claim) claimPath() string { return c.path + "/" + claimName }

// attempts leaves out what moved the version: each refund, each fence with its
// passing child, and an operator's edit.
func attempts(item zkrecipes.Stat) int { return max(int(seglog.Creations(item))-int(item.Version), 1) }

// confirm takes the items as they were read behind their claims, and returns the
// claims that can be delivered. It releases the others.
func confirm(ctx context.Context, claims []*claim, items []zkrecipes.Result) (good []*claim, err error) {
	errs := make([]error, len(claims))
	var fences sync.WaitGroup
	for i, c := range claims {
		found := items[i]
		c.attempt, errs[i] = attempts(found.Stat), found.Err
		if found.Err == nil && seglog.Creations(found.Stat) > 1 {
			fences.Go(func() { errs[i] = c.fence(ctx, found) })
		} else if found.Err == nil {
			c.stored.Store(&storedItem{found.Data, found.Stat.Version})
		}
	}
	fences.Wait()
	for i, c := range claims {
		if errs[i] == nil {
			good = append(good, c)
			continue
		}
		c.startRelease(spent)
		if !retry.Is(errs[i], retry.Conflict) {
			err = errs[i]
		}
	}
	return good, err
}

// fence shuts out the item's earlier claims. If ours has been replaced by now, it
// only makes the successor read the version again.
func (c *claim) fence(ctx context.Context, found zkrecipes.Result) error {
	passing := c.path + "/fence"
	commit, err := c.store.conn.Write(ctx, zkrecipes.Txn{
		Ops: []zkrecipes.Op{
			c.sameLog, zkrecipes.SetOp(c.path, found.Data, found.Stat.Version),
			zkrecipes.CreateOp(passing, nil), zkrecipes.DeleteOp(passing, zkrecipes.AnyVersion),
		},
		Then:    []zkrecipes.Query{zkrecipes.DataQuery(c.claimPath())},
		Session: c.node.Session(),
	})
	if err != nil {
		return err
	}
	if !c.is(commit.Reads[0]) {
		return zkrecipes.ErrLost
	}
	c.stored.Store(&storedItem{found.Data, found.Stat.Version + 1})
	return nil
}

func (c *claim) is(node zkrecipes.Result) bool {
	return node.Err == nil && node.Stat.Czxid == c.node.Zxid()
}

// unclaimOps start with the check of the log, and must be followed by an operation on the item's version.
func (c *claim) unclaimOps(guarded bool) []zkrecipes.Op {
	unclaim := zkrecipes.DeleteOp(c.claimPath(), zkrecipes.AnyVersion)
	if !guarded {
		return []zkrecipes.Op{c.sameLog, unclaim}
	}
	guard := c.node.Guard()
	guard.Path = unclaim.Path
	return []zkrecipes.Op{c.sameLog, guard, unclaim}
}

func (c *claim) removal(stored *storedItem) []zkrecipes.Op {
	return append(c.unclaimOps(true), zkrecipes.DeleteOp(c.path, stored.version))
}

// settle runs a transaction that ends the claim, with the claim's operations from
// index first on. If they fail, the claim is lost, or an operator has edited the item.
func (c *claim) settle(ctx context.Context, first int, write func(*storedItem) error) error {
	for {
		stored := c.stored.Load()
		err := write(stored)
		if err == nil {
			c.ended()
			return nil
		}
		failure, named := errors.AsType[*zkrecipes.Error](err)
		if !named || failure.Index < first || !retry.Is(err, retry.Conflict) || errors.Is(err, zkrecipes.ErrNotEmpty) {
			return err
		}
		// The version is read first, so a successor that the second read misses has yet to move it.
		results, err := c.store.items.Read(ctx, zkrecipes.DataQuery(c.path), zkrecipes.DataQuery(c.claimPath()))
		if err != nil {
			return err
		}
		if !c.is(results[1]) || results[0].Stat.Version == stored.version {
			c.endDelivery(zkrecipes.ErrLost)
			return zkconn.Named("guard", c.claimPath(), zkrecipes.ErrLost)
		}
		c.stored.Store(&storedItem{results[0].Data, results[0].Stat.Version})
	}
}

func (c *claim) write(ctx context.Context, ops ...[]zkrecipes.Op) error {
	_, err := c.store.conn.Write(ctx, zkrecipes.Txn{Ops: slices.Concat(ops...), Session: c.node.Session()})
	return err
}

// contents splits what is stored.
func (c *claim) contents(stored *storedItem) (header, []byte, error) {
	if c.lane.plain {
		return header{}, stored.data, nil
	}
	return parseHeader(stored.data)
}

// move has the item stored elsewhere together with its removal. If that fails, it gives the item back.
func (c *claim) move(ctx context.Context, store func(removal []zkrecipes.Op, value []byte) error) error {
	err := c.settle(ctx, 0, func(stored *storedItem) error {
		_, value, _ := c.contents(stored)
		return store(c.removal(stored), value)
	})
	if err == nil {
		return nil
	}
	releaseErr := c.release(ctx, spent)
	if retry.Is(err, retry.Lost|retry.InDoubt) {
		return releaseErr // if the item is still there, it is delivered again
	}
	return err
}

// refund says whether a release gives the attempt back.
type refund bool

const (
	spent    refund = false
	refunded refund = true
)

// release gives the item back. If ctx ends first, that goes on in the background.
func (c *claim) release(ctx context.Context, r refund) error {
	c.startRelease(r)
	select {
	case <-c.released:
		return c.releaseErr
	case <-ctx.Done():
		return zkconn.Named("release", c.claimPath(), zkconn.Ended(ctx))
	}
}

func (c *claim) startRelease(r refund) {
	c.releasing.Do(func() {
		c.released = make(chan struct{})
		c.endDelivery(context.Canceled)
		go func() {
			defer close(c.released)
			c.releaseErr = c.giveBack(c.node.Session().Context(), r)
			c.ended()
			c.store.takes.scan.outdated.Store(true)
			c.store.tries.scan.outdated.Store(true)
		}()
	})
}

func (c *claim) giveBack(ctx context.Context, r refund) error {
	select {
	case <-c.node.Gone():
		return nil
	default:
	}
	if c.stored.Load() != nil {
		// If this fails, the attempt counts, and the client deletes the node if it is still ours.
		_ = c.settle(ctx, 0, func(stored *storedItem) error {
			last := zkrecipes.CheckOp(c.path, stored.version)
			if r == refunded {
				last = zkrecipes.SetOp(c.path, stored.data, stored.version)
			}
			// The guard of a lost hold is refused, though its node may stand.
			return c.write(ctx, c.unclaimOps(c.held == nil || c.held.Err() == nil), []zkrecipes.Op{last})
		})
	}
	return c.store.conn.Release(ctx, c.node)
}

func (c *claim) endDelivery(cause error) {
	if c.end != nil {
		c.end(cause)
	}
}

// ended makes room for another claim.
func (c *claim) ended() {
	counted := c.counted.Swap(true)
	if counted {
		return
	}
	c.store.claims.Add(-1)
	wake(c.store.claims.freed)
}
