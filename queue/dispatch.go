package queue

import (
	"context"
	"iter"
	"sync"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/gather"
	"github.com/zkrecipes/zkrecipes/internal/recipe/batch"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/recipe/seglog"
)

const maxClaimsAtOnce = 128

// dispatcher claims items for all the callers that wait on one Queue, so they
// never race each other. Its goroutine runs only while some do.
type dispatcher struct {
	store  *store
	takers batch.Queue[struct{}, *claim]

	// These are the goroutine's.
	session *zkrecipes.Session
	scan    scan
	idle    idler
}

type takeRound = batch.Round[struct{}, *claim]

func (d *dispatcher) await(ctx context.Context) (*claim, error) {
	return d.takers.Submit(ctx, struct{}{}, d.serve)
}

func (d *dispatcher) serve(rounds iter.Seq[*takeRound]) {
	defer d.idle.leave()
	var pacer retry.Pacer
	for round := range rounds {
		ctx := round.Context()
		if pacer.Wait(ctx) != nil {
			continue
		}
		claims, err := d.round(ctx, round)
		pacer.Record(err)
		if err != nil && !retry.Is(err, retry.Interrupted|retry.Lost) {
			round.Fail(err)
		}
		var refunds sync.WaitGroup
		for _, c := range claims {
			if !round.Offer(c) {
				refunds.Go(func() { c.refund(context.WithoutCancel(ctx)) })
			}
		}
		refunds.Wait()
	}
}

// round claims some items, or waits until there may be some.
func (d *dispatcher) round(ctx context.Context, round *takeRound) ([]*claim, error) {
	session, err := d.store.conn.Session(ctx)
	if err != nil {
		return nil, err
	}
	if session != d.session {
		d.session = session
		d.scan.outdated.Store(true) // the last one's claims are free again
	}
	gather.Callers(maxClaimsAtOnce, round.Waiting)
	wanted := min(max(round.Waiting(), 1), maxClaimsAtOnce)
	free, err := d.scan.next(ctx, wanted, d.idle.watcher != nil)
	if err != nil {
		return nil, err
	}
	if len(free) == 0 {
		return nil, d.idle.wait(ctx, &d.scan)
	}
	claims, err := d.claim(ctx, free)
	switch {
	case retry.Is(err, retry.Conflict):
		d.scan.lost(len(free))
		return nil, nil
	case err != nil:
		d.scan.outdated.Store(true)
		return nil, err
	}
	d.scan.won(len(free))
	if len(claims) == wanted {
		// There may be more than we can handle, so the next in line must look.
		d.idle.leave()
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
