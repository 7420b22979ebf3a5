package queue

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/zkrecipes/zkrecipes"
)

const maxDirsAtOnce = 64

// listing is a directory of the tree of delayed items.
type listing struct {
	zxid     int64
	children int // also those that are not the queue's
	nodes    []dated
}

// walk goes through that tree in order, until it has a batch of due items or
// meets a node whose time has not come.
type walk struct {
	store *store
	now   time.Time
	known map[string]listing

	visited map[string]listing // without those that have due items
	ready   []dated
	next    time.Time
	usedUp  []zkrecipes.Op
}

func (w *walk) run(ctx context.Context) error {
	known := map[string]listing{}
	maps.Copy(known, w.known)
	w.known, w.visited = known, map[string]listing{}
	root := w.store.delayedDir()
	if err := w.list(ctx, []dated{{path: root}}, 0); err != nil {
		return err
	}
	if _, err := w.enter(ctx, root, 0); err != nil {
		return err
	}
	for ops := range slices.Chunk(w.usedUp, maxMove) {
		if err := w.store.items.Tidy(ctx, ops...); err != nil {
			return err
		}
	}
	return nil
}

// enter takes a directory that is known, and reports whether nothing will be left in it.
func (w *walk) enter(ctx context.Context, dir string, level int) (empty bool, err error) {
	found := w.known[dir]
	w.visited[dir] = found
	left := found.children
	for i, node := range found.nodes {
		if node.due.After(w.now) {
			w.next = node.due
			break
		}
		if level == len(levels)-1 {
			w.ready = append(w.ready, node)
			delete(w.visited, dir)
			continue
		}
		// The more directories were too small for a batch, the more are read at once.
		ahead := found.nodes[i:min(i+min(1+3*i, maxDirsAtOnce), len(found.nodes))]
		if err := w.list(ctx, ahead, level+1); err != nil {
			return false, err
		}
		empty, err := w.enter(ctx, node.path, level+1)
		if err != nil {
			return false, err
		}
		// Producers still write to a directory whose time is not over.
		if empty && !node.due.Add(levels[level]).After(w.now) {
			left--
			w.usedUp = append(w.usedUp, zkrecipes.DeleteOp(node.path, zkrecipes.AnyVersion))
		}
		if len(w.ready) >= maxMove || !w.next.IsZero() {
			break
		}
	}
	return left == 0, nil
}

// list reads the directories whose time has come, unless the first is known.
func (w *walk) list(ctx context.Context, dirs []dated, level int) error {
	if _, known := w.known[dirs[0].path]; known {
		return nil
	}
	var queries []zkrecipes.Query
	for _, dir := range dirs {
		if !dir.due.After(w.now) {
			queries = append(queries, zkrecipes.DataQuery(dir.path), zkrecipes.ChildrenQuery(dir.path))
		}
	}
	results, err := w.store.items.Read(ctx, queries...)
	for pair := range slices.Chunk(results, 2) {
		dir, names := pair[0], pair[1].Children
		w.known[dir.Path] = listing{dir.Stat.Pzxid, len(names), datedIn(dir.Path, names, level)}
	}
	return err
}
