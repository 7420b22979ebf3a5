package queue

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/recipe/seglog"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	// The first may be cut off, so the others look for themselves now and then: the
	// less often the longer the line, which makes a few looks a second in all.
	minPoll     = 2 * time.Second
	pollPerRank = 250 * time.Millisecond
	maxPoll     = 30 * time.Second

	maxWoken     = 250
	wakeTries    = 3
	wakePatience = 2 * time.Second

	waiterPrefix   = "lock-"
	sequenceDigits = 10
)

// idler is a consumer's place in the line of those without work. Only the first
// watches the queue, so an item wakes no herd. The line excludes nobody: two that
// both watch only race for items. So it needs no hold, and no fault of it loses an item.
type idler struct {
	store *store
	scan  *scan

	node  *zkrecipes.OwnedNode // nil outside the line
	path  string
	first bool
	tree  *zkrecipes.Watcher // nil unless its watch stands
}

func (l *idler) dir() string { return seglog.Below(l.store.path, "idle") }

func (l *idler) watching() bool { return l.tree != nil }

// wait is for a scan that found nothing. It returns when the scan should look again.
func (l *idler) wait(ctx context.Context, session *zkrecipes.Session) error {
	if l.watching() {
		return l.awaitEvents(ctx)
	}
	// Only a pass that begins under the watch can leave the rest to it.
	l.scan.outdated.Store(true)
	if !l.first {
		if err := l.awaitTurn(ctx, session); err != nil || !l.first {
			return err
		}
	}
	l.tree = zkrecipes.NewWatcher()
	_, err := l.store.items.Read(ctx, zkrecipes.TreeQuery(l.store.items.Dir, l.tree))
	if err != nil {
		l.leave()
	}
	return err
}

func (l *idler) awaitEvents(ctx context.Context) error {
	var due <-chan time.Time
	if pause, planned := l.scan.mover.pause(); planned {
		due = time.After(pause)
	}
	select {
	case <-l.tree.Ready():
		if events, reset := l.tree.Take(); reset {
			l.unwatch()
		} else {
			l.follow(events)
		}
	case <-due:
	case <-ctx.Done():
		return zkconn.Ended(ctx)
	}
	return nil
}

// follow gives the scan the items that were put or given back.
func (l *idler) follow(events []zkrecipes.Event) {
	if items, surelyFree, outdated := l.freeIn(events); outdated {
		l.scan.outdated.Store(true)
	} else {
		l.scan.resume(items, surelyFree)
	}
}

// freeIn returns the items that events leave free, or that only a new pass can tell.
func (l *idler) freeIn(events []zkrecipes.Event) (items []item, surelyFree, outdated bool) {
	free, surelyFree := map[item]bool{}, true
	for _, event := range events {
		path, isClaim := strings.CutSuffix(event.Path, "/"+claimName)
		found, isItem := l.store.itemAt(path)
		due, isDelayed := l.store.dueOf(path)
		created := event.Type == zkrecipes.NodeCreated
		switch {
		case created && isDelayed:
			outdated = outdated || !l.scan.mover.expects(due)
		case created && zpath.Parent(path) == l.store.items.Dir:
			outdated = true // a pass removes the segments that are used up
		case !isItem || event.Type == zkrecipes.NodeDataChanged:
		case created != isClaim:
			// A claim also goes just before its item does.
			free[found], surelyFree = true, surelyFree && created
		default:
			delete(free, found)
		}
	}
	items = slices.SortedFunc(maps.Keys(free), func(a, b item) int { return cmp.Compare(a.position, b.position) })
	return items, surelyFree, outdated || slices.ContainsFunc(items, func(i item) bool { return !i.lane.plain })
}

// awaitTurn returns when the consumer is first, has been sent to an item, or should look for itself.
func (l *idler) awaitTurn(ctx context.Context, session *zkrecipes.Session) error {
	if l.node == nil {
		if err := l.join(ctx, session); err != nil || l.first {
			return err
		}
	}
	watcher := zkrecipes.NewWatcher()
	defer watcher.Close()
	var poll <-chan time.Time
	for {
		results, err := l.store.items.Read(ctx, zkrecipes.DataQuery(l.path).Watched(watcher), zkrecipes.ChildrenQuery(l.dir()))
		if err != nil {
			return err
		}
		own, line := results[0], waiters(results[1].Children)
		rank := slices.Index(line, zpath.Base(l.path))
		if len(own.Data) > 0 || rank < 0 {
			if hint, ok := l.store.itemAt(l.store.items.Dir + string(own.Data)); ok {
				l.scan.hint = hint
			}
			l.leave()
			return nil
		}
		if rank == 0 {
			l.first = true
			return nil
		}
		results, err = l.store.items.Read(ctx, zkrecipes.DataQuery(l.dir()+"/"+line[rank-1]).Watched(watcher))
		if err != nil {
			return err
		} else if results[0].Err != nil {
			continue
		}
		if results[0].Stat.EphemeralOwner == 0 {
			l.first = true // a restore has left that node, and nobody watches for it
			return nil
		}
		if poll == nil {
			longest := min(max(time.Duration(rank)*pollPerRank, minPoll), maxPoll)
			poll = time.After(longest/2 + rand.N(longest/2))
		}
		select {
		case <-watcher.Ready():
			watcher.Take()
		case <-poll:
			return nil
		case <-ctx.Done():
			return zkconn.Ended(ctx)
		}
	}
}

func (l *idler) join(ctx context.Context, session *zkrecipes.Session) error {
	create := zkrecipes.CreateOp(seglog.Below(l.dir(), waiterPrefix+session.Name()+"-"), nil,
		zkrecipes.WithMode(zkrecipes.EphemeralSequential), zkrecipes.WithContainerParent())
	commit, err := l.store.conn.Write(ctx, zkrecipes.Txn{
		Ops: []zkrecipes.Op{create}, Then: []zkrecipes.Query{zkrecipes.ChildrenQuery(l.dir())}, Session: session, Repeatable: true,
	})
	// The directory's numbers are used up, or the session's room for nodes.
	if errors.Is(err, zkrecipes.ErrNodeExists) || errors.Is(err, zkrecipes.ErrTooLarge) {
		l.first = true
		return nil
	} else if err != nil {
		return err
	}
	l.node, l.path = commit.Results[0].Node, commit.Results[0].Path
	line := waiters(commit.Reads[0].Children)
	l.first = len(line) > 0 && line[0] == zpath.Base(l.path)
	return nil
}

// waiters returns the consumers among the line's children, in order.
func waiters(names []string) (line []string) {
	for _, name := range names {
		if strings.HasPrefix(name, waiterPrefix) && len(name) > len(waiterPrefix)+sequenceDigits {
			line = append(line, name)
		}
	}
	slices.SortFunc(line, func(a, b string) int {
		return cmp.Or(cmp.Compare(a[len(a)-sequenceDigits:], b[len(b)-sequenceDigits:]), cmp.Compare(a, b))
	})
	return line
}

// handOver leaves the line, after sending others to the free items that the scan has left.
func (l *idler) handOver(ctx context.Context) {
	defer l.leave()
	if l.node == nil {
		return
	}
	if l.watching() {
		// The events of one put come in pieces, and the claim began with the first.
		events, _ := l.tree.Take()
		if items, _, outdated := l.freeIn(events); !outdated {
			l.scan.extend(items)
		}
	}
	if !l.scan.hasMore() {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), wakePatience)
	defer cancel()
	// If this fails, the next in line finds the items.
	for range wakeTries {
		if err := l.wakeOthers(ctx); !retry.Is(err, retry.Conflict) {
			return
		}
	}
}

// wakeOthers writes an item's path into each one's node, so that they do not race.
func (l *idler) wakeOthers(ctx context.Context) error {
	results, err := l.store.items.Read(ctx, zkrecipes.ChildrenQuery(l.dir()))
	if err != nil {
		return err
	}
	others := slices.DeleteFunc(waiters(results[0].Children), func(name string) bool { return name == zpath.Base(l.path) })
	if len(others) == 0 {
		return nil
	}
	free, err := l.scan.search(ctx, min(len(others), maxWoken))
	if err != nil || len(free) == 0 {
		return err
	}
	ops := make([]zkrecipes.Op, len(free))
	for i, next := range free {
		ops[i] = zkrecipes.SetOp(l.dir()+"/"+others[i], []byte(strings.TrimPrefix(next.node(), l.store.items.Dir)), zkrecipes.AnyVersion)
	}
	_, err = l.store.conn.Write(ctx, zkrecipes.Txn{Ops: ops, Repeatable: true})
	if err == nil {
		l.scan.pass(len(free))
	}
	return err
}

func (l *idler) unwatch() {
	if l.tree != nil {
		l.tree.Close()
		l.tree = nil
	}
}

// leave does not block: the release goes on in the background.
func (l *idler) leave() {
	l.unwatch()
	if l.node != nil {
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		_ = l.store.conn.Release(ended, l.node)
	}
	l.node, l.first = nil, false
}
