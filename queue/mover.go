package queue

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/recipe/seglog"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	firstMove   = 16
	maxMove     = 240
	maxMoveSize = 512 << 10
	// moveTime is how long a consumer goes on moving before it serves its own callers.
	moveTime = minPassLife / 2
	// A mover that another has passed looks at so many items, so far apart, to catch up.
	catchUpProbes = 128
	catchUpStride = 64
)

// mover takes delayed items that are due to their lanes. Every consumer has one,
// and the transaction that deletes an item decides between them.
type mover struct {
	store *store

	// listings has the first branch of the tree. Its stats ride with each look at
	// the queue's head, so items that are not due cost no request.
	listings  map[string]listing
	ready     []dated   // due, and still to be moved
	behind    bool      // the last walk found due items, so the next may too
	width     int       // how many of them to read at once
	earliest  time.Time // by the server's clock, nothing else is due before; zero if nothing is left
	wake      time.Time // when to walk the tree again; zero for never
	notBefore time.Time // after a lost race
}

func (m *mover) queries() (queries []zkrecipes.Query) {
	for path := range m.listings {
		queries = append(queries, zkrecipes.DataQuery(path))
	}
	return queries
}

// observe takes the results of queries.
func (m *mover) observe(root seglog.View, results []zkrecipes.Result) {
	if !slices.Contains(root.Others, delayedName) {
		*m = mover{store: m.store}
		return
	}
	changed := len(m.listings) == 0
	for _, result := range results {
		if result.Stat.Pzxid != m.listings[result.Path].zxid {
			delete(m.listings, result.Path)
			changed = true
		}
	}
	if changed {
		m.wake = time.Now()
	}
}

// expects reports whether a walk is planned in time for an item that is due then.
func (m *mover) expects(due time.Time) bool { return !m.earliest.IsZero() && !due.Before(m.earliest) }

// pause returns how long there is nothing to do, and false if that is for good.
func (m *mover) pause() (time.Duration, bool) {
	return max(time.Until(m.wake), time.Until(m.notBefore)), !m.wake.IsZero()
}

func (m *mover) hasWork() bool {
	pause, planned := m.pause()
	return planned && pause <= 0
}

// move moves some due items, and reports whether the lanes may have changed.
// After a lost race it leaves the work to the winner for up to patience.
func (m *mover) move(ctx context.Context, patience time.Duration) (changed bool, err error) {
	if !m.hasWork() {
		return false, nil
	}
	if len(m.ready) == 0 {
		err = m.plan(ctx)
	}
	for began := time.Now(); err == nil && len(m.ready) > 0 && time.Since(began) < moveTime; changed = true {
		err = m.moveReady(ctx)
	}
	if !retry.Is(err, retry.Conflict) {
		return changed, err
	}
	if len(m.ready) > firstMove {
		patience = max(patience, minPassLife) // the winner has more to move
	}
	m.width, m.notBefore = firstMove, time.Now().Add(rand.N(patience))
	return true, nil
}

// plan finds the first items that are due, or else when the next may be.
func (m *mover) plan(ctx context.Context) error {
	now, err := m.store.account.Now(ctx)
	if err != nil {
		return err
	}
	began := time.Now()
	w := walk{store: m.store, now: now, known: m.listings}
	if err := w.run(ctx); err != nil {
		return err
	}
	m.listings, m.ready, m.earliest, m.behind = w.visited, w.ready, w.next, len(w.ready) > 0
	switch {
	case m.behind:
		m.wake = began
	case w.next.IsZero():
		m.wake = time.Time{}
	default:
		m.wake = began.Add(w.next.Sub(now))
	}
	return nil
}

// moveReady moves one batch, and passes over the items that have gone.
func (m *mover) moveReady(ctx context.Context) error {
	if m.width == 0 {
		m.width = firstMove
	}
	queries := make([]zkrecipes.Query, min(len(m.ready), m.width))
	for i := range queries {
		queries[i] = zkrecipes.DataQuery(m.ready[i].path)
	}
	nodes, err := m.store.items.Read(ctx, queries...)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(nodes, exists) {
		m.ready = m.ready[len(nodes):]
		return m.catchUp(ctx)
	}
	additions, size, taken := map[int]seglog.Addition{}, 0, 0
	for _, node := range nodes {
		size += len(node.Data) + 2*len(node.Path)
		if len(additions) > 0 && size > maxMoveSize {
			continue
		}
		taken++
		if !exists(node) {
			continue
		}
		if node.Stat.NumChildren > 0 {
			return zkconn.Because(seglog.ErrForeign, "%s has children", node.Path)
		}
		h, _, _ := parseHeader(node.Data) // one without a header becomes a dead letter when it is claimed
		a := additions[h.Priority]
		a.Entries, a.With = append(a.Entries, node.Data), append(a.With, zkrecipes.DeleteOp(node.Path, node.Stat.Version))
		additions[h.Priority] = a
	}
	m.width = min(max(maxMoveSize*len(nodes)/size, 1), 4*m.width, maxMove)
	for _, priority := range slices.Backward(slices.Sorted(maps.Keys(additions))) {
		a := additions[priority]
		a.Exempt = seglog.FromAll
		if err := m.store.laneFor(priority).log.Append(ctx, a); err != nil {
			return err
		}
	}
	m.ready = m.ready[taken:]
	return nil
}

// catchUp skips what another consumer has moved, which is cheaper than to list a
// large directory again. The next walk finds any item that is skipped wrongly.
func (m *mover) catchUp(ctx context.Context) error {
	var queries []zkrecipes.Query
	for i := catchUpStride - 1; i < len(m.ready) && len(queries) < catchUpProbes; i += catchUpStride {
		queries = append(queries, zkrecipes.ChildrenQuery(m.ready[i].path))
	}
	probes, err := m.store.items.Read(ctx, queries...)
	for ; len(probes) > 0 && !exists(probes[0]); probes = probes[1:] {
		m.ready = m.ready[catchUpStride:]
	}
	return err
}

func exists(node zkrecipes.Result) bool { return node.Err == nil }
