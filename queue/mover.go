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
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	firstMove   = 16
	maxMove     = 240
	maxMoveSize = 512 << 10
)

// mover takes delayed items that are due to their lanes. Every consumer has one,
// and the transaction that deletes an item decides between them.
type mover struct {
	store *store

	// listings has the first branch of the tree. Its stats ride with each look at
	// the queue's head, so items that are not due cost no request.
	listings  map[string]listing
	ready     []dated   // due, and still to be moved
	width     int       // how many of them to read at once
	earliest  time.Time // by the server's clock, nothing else is due before; zero if nothing is left
	wake      time.Time // when to walk the tree again; zero for never
	notBefore time.Time // after a lost race
}

type listing struct {
	zxid  int64
	nodes []dated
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
	if err != nil || len(m.ready) == 0 {
		return false, err
	}
	err = m.moveReady(ctx)
	if err != nil {
		m.ready, m.listings = nil, nil
	}
	if retry.Is(err, retry.Conflict) {
		m.notBefore = time.Now().Add(rand.N(patience))
		return true, nil
	}
	return true, err
}

// plan finds the first items that are due, or else when the next may be.
func (m *mover) plan(ctx context.Context) error {
	now, err := m.store.account.Now(ctx)
	if err != nil {
		return err
	}
	began := time.Now()
	w := walk{mover: m, now: now, visited: map[string]listing{}}
	if _, err := w.enter(ctx, m.store.delayedDir(), 0); err != nil {
		return err
	}
	m.listings, m.ready, m.earliest = w.visited, w.ready, w.next
	switch {
	case len(w.ready) > 0:
		m.wake = began
	case w.next.IsZero():
		m.wake = time.Time{}
	default:
		m.wake = began.Add(w.next.Sub(now))
	}
	return nil
}

// walk goes down the tree in order until it finds an item, or a directory whose time has not come.
type walk struct {
	mover   *mover
	now     time.Time
	visited map[string]listing
	ready   []dated
	next    time.Time
}

// enter returns how many children are left in dir, as far as it has looked.
func (w *walk) enter(ctx context.Context, dir string, level int) (left int, err error) {
	nodes, err := w.list(ctx, dir, level)
	if err != nil {
		return 0, err
	}
	left = len(nodes)
	for _, node := range nodes {
		switch {
		case node.due.After(w.now):
			w.next = node.due
		case level == len(levels)-1:
			w.ready = append(w.ready, node)
			continue
		default:
			below, err := w.enter(ctx, node.path, level+1)
			// Producers still write to a directory whose time is not over.
			if err == nil && below == 0 && !node.due.Add(levels[level]).After(w.now) {
				left--
				err = w.mover.store.items.Tidy(ctx, zkrecipes.DeleteOp(node.path, zkrecipes.AnyVersion))
			}
			if err != nil {
				return 0, err
			}
		}
		if len(w.ready) > 0 || !w.next.IsZero() {
			break
		}
	}
	return left, nil
}

func (w *walk) list(ctx context.Context, dir string, level int) ([]dated, error) {
	found, known := w.mover.listings[dir]
	if !known {
		results, err := w.mover.store.items.Read(ctx, zkrecipes.DataQuery(dir), zkrecipes.ChildrenQuery(dir))
		if err != nil {
			return nil, err
		}
		found = listing{results[0].Stat.Pzxid, datedIn(dir, results[1].Children, level)}
	}
	w.visited[dir] = found
	return found.nodes, nil
}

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
	additions, size, taken := map[int]seglog.Addition{}, 0, 0
	for _, node := range nodes {
		size += len(node.Data) + 2*len(node.Path)
		switch {
		case node.Err != nil:
			return node.Err
		case node.Stat.NumChildren > 0:
			return zkconn.Because(seglog.ErrForeign, "%s has children", node.Path)
		case taken > 0 && size > maxMoveSize:
			continue
		}
		h, _, _ := parseHeader(node.Data) // one without a header becomes a dead letter when it is claimed
		a := additions[h.Priority]
		a.Entries, a.With = append(a.Entries, node.Data), append(a.With, zkrecipes.DeleteOp(node.Path, node.Stat.Version))
		additions[h.Priority] = a
		taken++
	}
	delete(m.listings, zpath.Parent(m.ready[0].path))
	m.ready = m.ready[taken:]
	m.width = min(max(maxMoveSize*len(nodes)/size, 1), 4*m.width, maxMove)
	for _, priority := range slices.Backward(slices.Sorted(maps.Keys(additions))) {
		a := additions[priority]
		a.Exempt = seglog.FromAll
		if err := m.store.laneFor(priority).log.Append(ctx, a); err != nil {
			return err
		}
	}
	return nil
}
