package tree

import (
	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

type watchMode uint8

const (
	oneShot watchMode = iota
	persistent
	recursive
)

// Watches records which watchers W wait on which paths. The zero value is empty.
//
// As in ZooKeeper 3.8, a watcher has one data watch and one child watch on a
// path, and the last to be set decides the mode: a one-shot watch ends a
// persistent one, and the other way round.
type Watches[W comparable] struct {
	data, child watchTable[W]
}

// Len counts the watches. A persistent one counts twice, for data and children.
func (ws *Watches[W]) Len() int { return ws.data.count + ws.child.count }

// AfterRead sets the watch that a read with the given outcome asked for.
func (ws *Watches[W]) AfterRead(w W, op *wire.Op, outcome wire.ErrCode) {
	switch {
	case !op.Watch:
	case op.Code == wire.OpExists && (outcome == wire.OK || outcome == wire.ErrNoNode):
		ws.data.set(w, op.Path, oneShot)
	case outcome != wire.OK:
	case op.Code == wire.OpGetData:
		ws.data.set(w, op.Path, oneShot)
	default:
		ws.child.set(w, op.Path, oneShot)
	}
}

// Apply answers OpAddWatch, OpCheckWatches or OpRemoveWatches.
func (ws *Watches[W]) Apply(w W, op *wire.Op) wire.ErrCode {
	if op.Code == wire.OpAddWatch {
		return ws.add(w, op.Path, op.WatchKind)
	}
	if op.WatchKind < wire.WatchChildren || op.WatchKind > wire.WatchAny {
		return wire.ErrMarshalling
	}
	find := (*watchTable[W]).has
	if op.Code == wire.OpRemoveWatches {
		find = (*watchTable[W]).remove
	}
	onData := op.WatchKind != wire.WatchChildren && find(&ws.data, w, op.Path)
	onChildren := op.WatchKind != wire.WatchData && find(&ws.child, w, op.Path)
	if !onData && !onChildren {
		return wire.ErrNoWatcher
	}
	return wire.OK
}

func (ws *Watches[W]) add(w W, path string, kind int32) wire.ErrCode {
	mode := persistent
	if kind == wire.WatchRecursive {
		mode = recursive
	} else if kind != wire.WatchPersistent {
		return wire.ErrMarshalling
	}
	ws.data.set(w, path, mode)
	ws.child.set(w, path, mode)
	return wire.OK
}

// Resume restores the watches of a client that has reconnected, and reports
// the events that its one-shot watches missed.
func (ws *Watches[W]) Resume(w W, t *Tree, held *wire.SetWatches, missed func(zkconn.EventType, string)) {
	for _, path := range held.Data {
		switch stat, found := t.Stat(path); {
		case !found:
			missed(zkconn.NodeDeleted, path)
		case stat.Mzxid > held.RelativeZxid:
			missed(zkconn.NodeDataChanged, path)
		default:
			ws.data.set(w, path, oneShot)
		}
	}
	for _, path := range held.Exist {
		if _, found := t.Stat(path); found {
			missed(zkconn.NodeCreated, path)
		} else {
			ws.data.set(w, path, oneShot)
		}
	}
	for _, path := range held.Child {
		switch stat, found := t.Stat(path); {
		case !found:
			missed(zkconn.NodeDeleted, path)
		case stat.Pzxid > held.RelativeZxid:
			missed(zkconn.NodeChildrenChanged, path)
		default:
			ws.child.set(w, path, oneShot)
		}
	}
	for _, path := range held.Persistent {
		ws.add(w, path, wire.WatchPersistent)
	}
	for _, path := range held.Recursive {
		ws.add(w, path, wire.WatchRecursive)
	}
}

// Forget removes all of a watcher's watches.
func (ws *Watches[W]) Forget(w W) {
	ws.data.forget(w)
	ws.child.forget(w)
}

// Trigger uses up the one-shot watches that a change fires, and calls tell for
// each watch that fired. A watcher with several is named several times.
func (ws *Watches[W]) Trigger(change *Change, tell func(W)) {
	if change.Type != zkconn.NodeChildrenChanged {
		ws.data.trigger(change, tell)
	}
	if change.Type == zkconn.NodeChildrenChanged || change.Type == zkconn.NodeDeleted {
		ws.child.trigger(change, tell)
	}
}

type watchTable[W comparable] struct {
	byPath     map[string]map[W]watchMode
	byWatcher  map[W]map[string]struct{}
	count      int
	recursives int
}

// has counts anybody's watch, as ZooKeeper 3.8 does.
func (t *watchTable[W]) has(_ W, path string) bool { return len(t.byPath[path]) > 0 }

func (t *watchTable[W]) set(w W, path string, mode watchMode) {
	t.remove(w, path)
	if t.byPath == nil {
		t.byPath, t.byWatcher = map[string]map[W]watchMode{}, map[W]map[string]struct{}{}
	}
	if t.byPath[path] == nil {
		t.byPath[path] = map[W]watchMode{}
	}
	if t.byWatcher[w] == nil {
		t.byWatcher[w] = map[string]struct{}{}
	}
	t.byPath[path][w], t.byWatcher[w][path] = mode, struct{}{}
	t.count++
	if mode == recursive {
		t.recursives++
	}
}

func (t *watchTable[W]) remove(w W, path string) bool {
	watchers := t.byPath[path]
	mode, found := watchers[w]
	if !found {
		return false
	}
	delete(t.byWatcher[w], path)
	delete(watchers, w)
	if len(watchers) == 0 {
		delete(t.byPath, path)
	}
	t.count--
	if mode == recursive {
		t.recursives--
	}
	return true
}

func (t *watchTable[W]) forget(w W) {
	for path := range t.byWatcher[w] {
		t.remove(w, path)
	}
	delete(t.byWatcher, w)
}

func (t *watchTable[W]) trigger(change *Change, tell func(W)) {
	ofChildren := change.Type == zkconn.NodeChildrenChanged
	for w, mode := range t.byPath[change.Path] {
		if mode == oneShot {
			t.remove(w, change.Path)
		}
		if mode != recursive || !ofChildren {
			tell(w)
		}
	}
	if ofChildren || t.recursives == 0 {
		return
	}
	for path := change.Path; path != "/"; {
		path = zpath.Parent(path)
		for w, mode := range t.byPath[path] {
			if mode == recursive {
				tell(w)
			}
		}
	}
}
