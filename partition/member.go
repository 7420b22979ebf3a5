package partition

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/follow"
	"github.com/zkrecipes/zkrecipes/internal/recipe/record"
	"github.com/zkrecipes/zkrecipes/internal/recipe/renumber"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/recipe/serverclock"
	"github.com/zkrecipes/zkrecipes/internal/recipe/waitline"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	// createsPerWrite keeps a transaction small enough, also with the longest paths.
	createsPerWrite    = 128
	startsPerRoundTrip = 32
	// takeoverDelay is how long each older process gets to act on a departure.
	takeoverDelay = 500 * time.Millisecond
)

// member is one call of Run.
type member struct {
	*Set
	conn     zkrecipes.Conn
	name     string
	workers  *workers
	plan     plan // the last one seen, from which a deleted one is restored
	planZxid int64
	// ephemeral tells of each listed process whether its node is one. A restore makes them persistent.
	ephemeral map[string]bool
}

func (s *Set) run(ctx context.Context, name string, work func(context.Context, Part) error) error {
	running, stop := context.WithCancelCause(ctx)
	m := &member{Set: s, conn: s.place.Conn, name: name, plan: plan{Parts: s.parts}}
	m.workers = &workers{set: s, name: name, work: work, life: running, fail: stop, byPart: map[int]*worker{}}
	defer m.workers.all.Wait()
	stop(retry.Do(running, retry.Interrupted|retry.Lost|retry.Conflict, func() error { return m.participate(running) }))
	if ctx.Err() != nil {
		return zkconn.Ended(ctx)
	}
	return context.Cause(running)
}

// participate joins, and follows the plan for as long as the member's node stands.
func (m *member) participate(ctx context.Context) error {
	session, err := m.conn.Session(ctx)
	if err != nil {
		return err
	}
	dir := renumber.Dir{Conn: m.conn, Path: m.child(membersDir), Ours: isProcess, Occupied: neverDrains}
	own, listing, err := dir.Join(ctx, session, processStem(session, m.parts, m.grace, m.name), nil)
	if err != nil {
		return err
	}
	// The node goes before the functions have returned, so that their successors line up meanwhile.
	defer func() { _ = m.conn.Release(ctx, own.Node) }()
	if err := m.admit(ctx, listing, zpath.Base(own.Path)); err != nil {
		return err
	}
	watcher := zkrecipes.NewWatcher()
	defer watcher.Close()
	for overdue := false; ; {
		due, err := retry.Value(ctx, retry.Interrupted|retry.Conflict, func() (<-chan time.Time, error) { return m.step(ctx, own, watcher, overdue) })
		if err != nil {
			return err
		}
		select {
		case <-watcher.Ready():
			watcher.Take()
			overdue = false
		case <-due:
			overdue = true
		case <-ctx.Done():
			return zkconn.Ended(ctx)
		}
	}
}

// admit refuses a full fleet, and one with nodes that a restore has made persistent.
func (m *member) admit(ctx context.Context, listing zkrecipes.Result, own string) error {
	if listing.Err != nil {
		return listing.Err
	}
	if rosterOf(listing.Children).place(own) >= MaxMembers {
		return zkconn.Because(zkrecipes.ErrTooLarge, "the path has %d members already", MaxMembers)
	}
	m.ephemeral = nil
	if _, err := m.running(ctx, listing); err != nil {
		return err
	}
	for node, ephemeral := range m.ephemeral {
		if !ephemeral {
			return zkconn.Because(ErrMismatch, "%q has a member's name but is persistent, as after a restore; delete it", m.nodePath(node))
		}
	}
	return nil
}

// running returns the listed processes whose nodes are ephemeral. Parts that went
// to any other would never run. It looks at each node once.
func (m *member) running(ctx context.Context, listing zkrecipes.Result) (roster, error) {
	listed := rosterOf(listing.Children)
	ephemeral := make(map[string]bool, len(listed))
	var queries []zkrecipes.Query
	for _, p := range listed {
		if was, known := m.ephemeral[p.node]; known {
			ephemeral[p.node] = was
		} else {
			queries = append(queries, zkrecipes.StatQuery(m.nodePath(p.node)))
		}
	}
	results, err := m.conn.Read(ctx, queries...)
	if err != nil {
		return nil, err
	}
	for i, found := range results {
		if found.Err == nil {
			ephemeral[zpath.Base(queries[i].Path)] = found.Stat.EphemeralOwner != 0
		} else if !errors.Is(found.Err, zkrecipes.ErrNoNode) {
			return nil, found.Err
		}
	}
	m.ephemeral = ephemeral
	return slices.DeleteFunc(listed, func(p process) bool { return !ephemeral[p.node] }), nil
}

func (s *Set) nodePath(node string) string { return zpath.Join(s.child(membersDir), node) }

// step reads the plan and the members, brings the plan up to date if that falls
// to this member, and starts and stops parts to match. If the channel that it
// returns receives before anything changes, the plan is overdue.
func (m *member) step(ctx context.Context, own zkrecipes.Result, watcher *zkrecipes.Watcher, overdue bool) (due <-chan time.Time, err error) {
	// The plan is read first. The other way round, we could list, miss a join, read
	// the plan that the newcomer wrote, and take the newcomer out of it again.
	found, err := follow.Read(ctx, m.conn, zkrecipes.DataQuery(m.child(planNode)), watcher)
	if err != nil {
		return nil, err
	}
	if found.Err == nil && found.Stat.Mzxid != m.planZxid {
		if err := m.adopt(found); err != nil {
			return nil, err
		}
	}
	listing, err := follow.Read(ctx, m.conn, zkrecipes.ChildrenQuery(m.child(membersDir)), watcher)
	if err != nil {
		return nil, err
	}
	processes, err := m.running(ctx, listing)
	if err != nil {
		return nil, err
	}
	place := processes.place(zpath.Base(own.Path))
	if place < 0 {
		return nil, waitline.ErrPlaceLost
	}
	// The oldest process keeps the plan. Since it may have crashed, a newcomer
	// enters itself, and the others take turns to act on a departure.
	live := processes.live(m.parts)
	mine, planned := m.plan.Shares[m.name]
	if place == 0 || overdue || found.Err == nil && (!planned || !mine.Until.IsZero()) {
		due, err = m.replan(ctx, own.Node, found, live)
		if err != nil {
			return nil, err
		}
	} else if m.plan.missesDeparture(live) {
		due = time.After(time.Duration(place) * takeoverDelay)
	}
	return due, m.start(ctx, m.workers.keepOnly(m.plan.Shares[m.name].Parts), watcher)
}

// start takes parts about as fast as their last owner can release them, since
// asking for one that is still held costs four times the requests. After a change
// it leaves the rest to the next step.
func (m *member) start(ctx context.Context, indexes []int, watcher *zkrecipes.Watcher) error {
	for i, index := range indexes {
		if i > 0 && i%startsPerRoundTrip == 0 {
			if len(watcher.Ready()) > 0 {
				return nil
			}
			if _, err := m.conn.Read(ctx, zkrecipes.SyncQuery()); err != nil {
				return err
			}
		}
		m.workers.start(index)
	}
	return nil
}

func (m *member) adopt(found zkrecipes.Result) error {
	stored, err := decodePlan(m.child(planNode), found.Data)
	if err != nil {
		return err
	}
	if stored.Parts != m.parts {
		return zkconn.Because(ErrMismatch, "this member has %d parts, but the path has %d; to change that, stop all members and delete the path", m.parts, stored.Parts)
	}
	m.plan, m.planZxid = stored, found.Stat.Mzxid
	return nil
}

func (m *member) replan(ctx context.Context, own *zkrecipes.OwnedNode, found zkrecipes.Result, live map[string]time.Duration) (graceEnds <-chan time.Time, err error) {
	var now time.Time
	if m.plan.needsClock(live) {
		now, err = serverclock.Now(ctx, m.conn, m.place.Dir)
		if err != nil {
			return nil, err
		}
	}
	if found.Err != nil {
		if err := m.createLocks(ctx); err != nil {
			return nil, err
		}
	}
	next := m.plan.next(live, now)
	if found.Err != nil || !next.equal(m.plan) {
		store, err := record.Replace(m.child(planNode), found, next)
		if err != nil {
			return nil, err
		}
		if _, err := m.conn.Write(ctx, zkrecipes.Txn{Ops: []zkrecipes.Op{own.Guard(), store}}); err != nil {
			return nil, err
		}
	}
	m.plan = next
	return next.graceEnds(now), nil
}

// createLocks makes the parts' directories in bulk. Each lock would make its own,
// but only after a failed write.
func (m *member) createLocks(ctx context.Context) error {
	for first := 0; first < m.parts; first += createsPerWrite {
		var creates []zkrecipes.Op
		for index := first; index < min(first+createsPerWrite, m.parts); index++ {
			creates = append(creates, zkrecipes.CreateOp(m.lockPath(index), nil))
		}
		creates[0].Parents = zkconn.PersistentParents
		_, err := m.conn.Write(ctx, zkrecipes.Txn{Ops: creates, AnySession: true, Repeatable: true})
		if err != nil && !errors.Is(err, zkrecipes.ErrNodeExists) {
			return err
		}
	}
	return nil
}

func (s *Set) lockPath(index int) string { return zpath.Join(s.child(partsDir), strconv.Itoa(index)) }

// neverDrains refuses to wait for members that stay as long as their processes.
func neverDrains(context.Context, zkrecipes.Result) error {
	return zkconn.Because(zkrecipes.ErrExhausted, "the members' sequence numbers are used up, and start again only once all members have left")
}
