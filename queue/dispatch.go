package queue

import (
	"context"
	"errors"
	"iter"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/gather"
	"github.com/zkrecipes/zkrecipes/internal/recipe/batch"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	maxClaimsAtOnce = 128
	// The paths of a session's ephemeral nodes may total about 1.5 MB. A queue's
	// claims leave some of that to the client's other recipes.
	maxClaimBytes = 1_400_000
	// A lower limit, learnt from a refusal, is tried again after this long.
	claimLimitLife = time.Minute
)

// dispatcher claims items for all the callers that wait on one Queue, so they
// never race each other. Its goroutine runs only while some do.
type dispatcher struct {
	store  *store
	waits  bool // for items, or else it reports that there are none
	takers batch.Queue[struct{}, grant]
	rounds atomic.Int64

	// These are the goroutine's.
	pacer     retry.Pacer
	session   *zkrecipes.Session
	scan      scan
	idle      idler
	signalled bool // the last claim failed on the signal
	limit     int  // of claims, since limited
	limited   time.Time
}

// grant is a claim, or else the number of a round that found none.
type grant struct {
	claim *claim
	round int64
}

type takeRound = batch.Round[struct{}, grant]

// claimCount counts a queue's claims that stand.
type claimCount struct {
	atomic.Int64
	freed chan struct{}
}

func wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (d *dispatcher) init(s *store, waits bool) {
	d.store, d.waits = s, waits
	d.scan.store, d.scan.mover.store, d.scan.lanes = s, s, []*lane{s.lanes.plain}
	d.idle.store, d.idle.scan = s, &d.scan
}

func (d *dispatcher) await(ctx context.Context) (*claim, error) {
	// A round that began before the call may have missed an item.
	for begun := d.rounds.Load(); ; {
		g, err := d.takers.Submit(ctx, struct{}{}, d.serve)
		if g.claim != nil || err != nil {
			return g.claim, err
		}
		if g.round > begun {
			return nil, ErrEmpty
		}
	}
}

func (d *dispatcher) serve(rounds iter.Seq[*takeRound]) {
	defer d.idle.leave()
	for round := range rounds {
		ctx := round.Context()
		if d.pacer.Wait(ctx) != nil {
			continue
		}
		err := d.dispatch(ctx, round)
		if ctx.Err() == nil {
			d.pacer.Record(err)
		}
		passing := retry.Is(err, retry.Interrupted|retry.Lost) || errors.Is(err, errOutdated) || d.waits && errors.Is(err, errTooManyClaims)
		if err != nil && !passing {
			d.pacer.Record(nil)
			round.Fail(err)
		}
	}
}

// dispatch claims some items, or waits until there may be some.
func (d *dispatcher) dispatch(ctx context.Context, round *takeRound) error {
	number := d.rounds.Add(1)
	session, err := d.store.conn.Session(ctx)
	if err != nil {
		return err
	}
	if session != d.session {
		d.session = session
		d.scan.outdated.Store(true) // the last one's claims are free again
		d.idle.leave()
	}
	room, err := d.awaitRoom(ctx)
	if err != nil {
		return err
	}
	d.gather(round)
	wanted := min(max(round.Waiting(), 1), maxClaimsAtOnce, room)
	free, err := d.find(ctx, wanted)
	switch {
	case err != nil:
		return err
	case len(free) == 0 && d.waits:
		return d.idle.wait(ctx, session)
	case len(free) == 0:
		for range round.Waiting() {
			round.Offer(grant{round: number})
		}
		return nil
	}
	claims, err := d.claim(ctx, free)
	for _, c := range claims {
		if !round.Offer(grant{claim: c}) {
			c.startRelease(refunded)
		}
	}
	if len(claims) == wanted {
		// There may be more than we can handle, so others must look.
		d.idle.handOver(ctx)
	}
	return err
}

// gather lets workers claim together.
func (d *dispatcher) gather(round *takeRound) {
	gather.Callers(maxClaimsAtOnce, round.Waiting)
	if waiting := round.Waiting(); waiting < maxClaimsAtOnce && d.store.acks.await(waiting) {
		gather.Callers(maxClaimsAtOnce, round.Waiting)
	}
}

// find makes sure that "none" is not the word of a server that lags, unless the caller goes on to watch.
func (d *dispatcher) find(ctx context.Context, wanted int) ([]item, error) {
	free, err := d.scan.next(ctx, wanted, d.idle.watching())
	if len(free) > 0 || err != nil || d.waits {
		return free, err
	}
	if err := d.store.items.Sync(ctx); err != nil {
		return nil, err
	}
	for {
		// This caller cannot leave due items to the winner of a race.
		d.scan.mover.notBefore = time.Time{}
		free, err = d.scan.next(ctx, wanted, false)
		if len(free) > 0 || err != nil || !d.scan.mover.behind {
			return free, err
		}
	}
}

var (
	errTooManyClaims = errors.New("the session has no room for more claims")
	errOutdated      = zkconn.Because(zkrecipes.ErrBadVersion, "the queue has changed since the pass began")
)

// awaitRoom returns how many more claims the session has room for. A caller that
// does not wait leaves it to the client to refuse.
func (d *dispatcher) awaitRoom(ctx context.Context) (int, error) {
	for d.waits {
		limit := maxClaimBytes / (len(d.store.items.Dir) + len("/000000000000/0000000000/"+claimName) + 4)
		if time.Since(d.limited) < claimLimitLife {
			limit = d.limit
		}
		if room := limit - int(d.store.claims.Load()); room > 0 {
			return room, nil
		}
		d.idle.leave()
		select {
		case <-d.store.claims.freed:
		case <-time.After(claimLimitLife):
		case <-ctx.Done():
			return 0, zkconn.Ended(ctx)
		}
	}
	return maxClaimsAtOnce, nil
}

// claim takes all the items or none. It is not interrupted, since a claim that
// is merely dropped would count as an attempt.
func (d *dispatcher) claim(ctx context.Context, items []item) ([]*claim, error) {
	ctx = context.WithoutCancel(ctx)
	txn := zkrecipes.Txn{Session: d.session, Repeatable: true, Ops: d.conditions(items)}
	conditions := len(txn.Ops)
	claims := make([]*claim, len(items))
	for i, next := range items {
		c := &claim{store: d.store, item: next, path: next.node(), sameLog: d.scan.views[next.lane].Check()}
		txn.Ops = append(txn.Ops, zkrecipes.CreateOp(c.claimPath(), nil, zkrecipes.WithMode(zkrecipes.Ephemeral)))
		txn.Then = append(txn.Then, zkrecipes.DataQuery(c.path))
		claims[i] = c
	}
	txn.Then = append(txn.Then, d.scan.lookAhead(len(items))...)
	commit, err := d.store.conn.Write(ctx, txn)
	d.signalled = false
	if err != nil {
		return nil, d.claimFailed(err, conditions, len(items))
	}
	d.store.claims.Add(int64(len(claims)))
	d.scan.won(len(items), commit.Reads[len(items):])
	for i, c := range claims {
		c.node = commit.Results[conditions+i].Node
	}
	return confirm(ctx, claims, commit.Reads)
}

// conditions fail if a lane has been replaced, or an item may have come that goes
// before these. Only a consumer without rivals checks the latter, and not twice in
// a row, since a stream of such items must not keep it from claiming any.
func (d *dispatcher) conditions(items []item) (ops []zkrecipes.Op) {
	root := d.scan.views[d.store.lanes.plain]
	checked := (*lane)(nil)
	if d.scan.reach == 0 && !d.signalled && root.ID != "" {
		ops, checked = append(ops, root.CheckSignal()), d.store.lanes.plain
	}
	for _, next := range items {
		if next.lane != checked {
			ops, checked = append(ops, d.scan.views[next.lane].Check()), next.lane
		}
	}
	return ops
}

func (d *dispatcher) claimFailed(err error, conditions, items int) error {
	failure, named := errors.AsType[*zkrecipes.Error](err)
	conflict := named && failure.Index >= 0 && retry.Is(err, retry.Conflict)
	if conflict && failure.Index >= conditions {
		d.scan.lost(items)
		return nil
	}
	d.scan.outdated.Store(true)
	switch {
	case conflict:
		d.signalled = true
		return errOutdated
	case errors.Is(err, zkrecipes.ErrTooLarge):
		held := int(d.store.claims.Load())
		d.limit, d.limited = max(held-held/16, items/2, 1), time.Now()
		d.store.conn.Logger().Warn("the session has no room for more claims", zap.String("path", d.store.path), zap.Int("claims", held))
		return errors.Join(errTooManyClaims, err)
	}
	return err
}
