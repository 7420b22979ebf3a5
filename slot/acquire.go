package slot

import (
	"context"
	"errors"
	"slices"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/recipe/renumber"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/recipe/waitline"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

var errNumberTaken = zkconn.Because(zkrecipes.ErrNodeExists, "another caller took the number first")

// attempt is one caller's way to a number, within one session.
type attempt struct {
	*Pool
	session *zkrecipes.Session
	onLoss  zkrecipes.OnLoss
	head    string             // the name of its node, once the caller is the first waiter
	watcher *zkrecipes.Watcher // set from then on
}

func (p *Pool) take(ctx context.Context, wait bool, onLoss zkrecipes.OnLoss) (*waitline.Hold, error) {
	return p.line.Seek(ctx, func(ctx context.Context, session *zkrecipes.Session) (*waitline.Hold, error) {
		a := attempt{Pool: p, session: session, onLoss: onLoss}
		hold, err := a.takeFree(ctx)
		if wait && errors.Is(err, ErrHeld) {
			return a.wait(ctx)
		}
		return hold, err
	})
}

// takeFree returns ErrHeld if no number is free, or others wait for one.
func (a *attempt) takeFree(ctx context.Context) (*waitline.Hold, error) {
	raced := false // after which the racers must not all pick the lowest again
	return retry.Value(ctx, retry.Conflict, func() (*waitline.Hold, error) {
		now, err := a.list(ctx, a.watcher)
		if err != nil {
			return nil, err
		}
		if err := now.agrees(a.size); err != nil {
			return nil, err
		}
		if a.head != "" && !slices.Contains(now.waiters, a.head) {
			return nil, waitline.ErrPlaceLost
		}
		number, free := now.pick(a.size, raced)
		if !free || len(now.waiters) > 0 && a.head == "" {
			return nil, a.whyFull(ctx, now)
		}
		raced = true
		return a.claim(ctx, number)
	})
}

// whyFull looks at the oldest claim, which is where a restore leaves a node that nobody owns.
func (a *attempt) whyFull(ctx context.Context, now occupancy) error {
	if a.head == "" && now.oldest.name != "" {
		if _, err := a.line.Describe(ctx, []string{now.oldest.name}); err != nil {
			return err
		}
	}
	return ErrHeld
}

// claim holds the number if the listing behind its node shows no older claim to it.
func (a *attempt) claim(ctx context.Context, number int) (hold *waitline.Hold, err error) {
	dir := renumber.Dir{Conn: a.line.Conn, Path: a.line.Dir, Ours: isOurs, Occupied: neverDrains}
	created, listing, err := dir.Join(ctx, a.session, claimStem(number, a.size, a.session), a.line.Data)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = a.line.Conn.Release(ctx, created.Node) // it goes on in the background if ctx ends
		}
	}()
	now, err := occupancyOf(listing)
	if err != nil {
		return nil, err
	}
	if err := now.agrees(a.size); err != nil {
		return nil, err
	}
	if now.holders[number].name != zpath.Base(created.Path) {
		return nil, errNumberTaken
	}
	return a.line.Grant(ctx, created.Node, created.Path, a.onLoss)
}

// wait stands in line, so that a release wakes one waiter. The line only makes
// it fair, so its head needs no lease, and keeps its place through an outage.
func (a *attempt) wait(ctx context.Context) (*waitline.Hold, error) {
	line := waitline.Line{Place: args.Place{Conn: a.line.Conn, Dir: a.line.Dir}, Data: a.line.Data}
	head, err := line.Take(ctx, true, zkrecipes.KeepOnLoss)
	if err != nil {
		return nil, err
	}
	place := head.Guard().Node
	a.head, a.session, a.watcher = head.Name(), place.Session(), zkrecipes.NewWatcher()
	defer a.watcher.Close()
	defer func() { _ = head.Release(ctx) }()
	for {
		hold, err := a.takeFree(ctx)
		if !errors.Is(err, ErrHeld) {
			return hold, err
		}
		select {
		case <-a.watcher.Ready():
			a.watcher.Take()
		case <-place.Gone():
			return nil, waitline.ErrPlaceLost
		case <-ctx.Done():
			return nil, zkconn.Ended(ctx)
		}
	}
}

// list syncs first, or a lagging server could show a number that has been released as taken.
func (p *Pool) list(ctx context.Context, watcher *zkrecipes.Watcher) (occupancy, error) {
	results, err := p.line.Conn.Read(ctx, zkrecipes.SyncQuery(), zkrecipes.ChildrenQuery(p.line.Dir).Watched(watcher))
	if err != nil {
		return occupancy{}, err
	}
	return occupancyOf(results[1])
}

func isOurs(name string) bool {
	_, isClaim := parseClaim(name)
	return isClaim || waitline.IsContender(name)
}

// neverDrains refuses to wait for holders that may stay as long as their processes.
func neverDrains(context.Context, zkrecipes.Result) error {
	return zkconn.Because(zkrecipes.ErrExhausted, "the directory's sequence numbers are used up, and it is recreated only once all holders have left")
}
