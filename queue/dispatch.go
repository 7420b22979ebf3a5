package queue

import (
	"container/list"
	"context"
	"errors"
	"sync"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/gather"
	"github.com/zkrecipes/zkrecipes/internal/recipe/seglog"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const maxClaimsAtOnce = 128

// dispatcher claims items for all the callers that wait on one Queue, so they
// never race each other. Its goroutine runs only while some do.
type dispatcher struct {
	store *store

	mu        sync.Mutex
	takers    list.List          // of chan grant
	interrupt context.CancelFunc // of the present round; nil while no goroutine runs

	// These are the goroutine's.
	session *zkrecipes.Session
	scan    scan
	lookout lookout
}

type grant struct {
	claim *claim
	err   error
}

func (d *dispatcher) await(ctx context.Context) (*claim, error) {
	if ctx.Err() != nil {
		return nil, zkconn.Ended(ctx)
	}
	granted := make(chan grant, 1)
	d.mu.Lock()
	place := d.takers.PushBack(granted)
	if d.interrupt == nil {
		d.interrupt = func() {}
		go d.run(context.WithoutCancel(ctx))
	}
	d.mu.Unlock()
	select {
	case g := <-granted:
		return g.claim, g.err
	case <-ctx.Done():
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	if len(granted) > 0 {
		g := <-granted
		return g.claim, g.err
	}
	if d.takers.Remove(place); d.takers.Len() == 0 {
		d.interrupt()
	}
	return nil, zkconn.Ended(ctx)
}

func (d *dispatcher) demand() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return min(d.takers.Len(), maxClaimsAtOnce)
}

func (d *dispatcher) run(base context.Context) {
	for {
		ctx, cancel := context.WithCancel(base)
		if !d.begin(cancel) {
			cancel()
			return
		}
		claims, err := d.round(ctx)
		if ctx.Err() != nil {
			err = nil // meant for callers that have left
		}
		cancel()
		var refunds sync.WaitGroup
		for _, spare := range d.hand(claims, err) {
			refunds.Go(func() { spare.refund(base) })
		}
		refunds.Wait()
	}
}

// begin returns false, and ends the goroutine's turn, if nobody waits.
func (d *dispatcher) begin(interrupt context.CancelFunc) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.interrupt = interrupt; d.takers.Len() == 0 {
		d.lookout.resign()
		d.interrupt = nil
	}
	return d.interrupt != nil
}

// hand gives out the claims, then any error, and returns the claims that nobody waits for.
func (d *dispatcher) hand(claims []*claim, err error) (spare []*claim) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.takers.Len() > 0 && (len(claims) > 0 || err != nil) {
		g := grant{err: err}
		if len(claims) > 0 {
			g, claims = grant{claim: claims[0]}, claims[1:]
		}
		d.takers.Remove(d.takers.Front()).(chan grant) <- g
	}
	return claims
}

// round claims some items, or waits until there may be some.
func (d *dispatcher) round(ctx context.Context) ([]*claim, error) {
	session, err := d.store.conn.Session(ctx)
	if err != nil {
		return nil, err
	}
	if session != d.session {
		d.session = session
		d.scan.outdated.Store(true) // the last one's claims are free again
	}
	gather.Callers(maxClaimsAtOnce, d.demand)
	wanted := max(d.demand(), 1)
	free, err := d.scan.next(ctx, wanted, d.lookout.watcher != nil)
	if err != nil {
		return nil, err
	}
	if len(free) == 0 {
		return nil, d.lookout.wait(ctx, &d.scan)
	}
	claims, err := d.claim(ctx, free)
	switch {
	case errors.Is(err, zkrecipes.ErrNodeExists) || errors.Is(err, zkrecipes.ErrNoNode):
		d.scan.lost(len(free))
		return nil, nil
	case err != nil:
		d.scan.outdated.Store(true)
		if errors.Is(err, zkrecipes.ErrUnknownOutcome) || errors.Is(err, zkrecipes.ErrSessionExpired) {
			return nil, nil // the claims go with their session, or are removed
		}
		return nil, err
	}
	if d.scan.won(len(free)); len(claims) == wanted {
		// There may be more than we can handle, so the next in line must look.
		d.lookout.resign()
	}
	return claims, nil
}

// claim takes all the items or none. It is not interrupted, since a claim that
// is merely dropped would count as an attempt.
func (d *dispatcher) claim(ctx context.Context, items []seglog.Position) ([]*claim, error) {
	s := d.store
	txn := zkrecipes.Txn{Session: d.session, Repeatable: true}
	for _, position := range items {
		path := s.items.Path(position)
		txn.Ops = append(txn.Ops, zkrecipes.CreateOp(path+"/"+claimName, nil, zkrecipes.WithMode(zkrecipes.Ephemeral)))
		txn.Then = append(txn.Then, zkrecipes.DataQuery(path))
	}
	commit, err := s.conn.Write(context.WithoutCancel(ctx), txn)
	if err != nil {
		return nil, err
	}
	claims := make([]*claim, len(items))
	for i, item := range commit.Reads {
		claims[i] = &claim{store: s, position: items[i], node: commit.Results[i].Node, data: item.Data, attempt: attempts(item.Stat)}
		if err == nil {
			err = item.Err
		}
	}
	if err != nil {
		for _, c := range claims {
			_ = c.release(ended())
		}
		return nil, err
	}
	return claims, nil
}

// ended returns a context under which a release goes on in the background.
func ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}
