package tree

import (
	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// watchMode is a set of the ways in which a watcher watches a path.
type watchMode uint8

const (
	oneShot watchMode = 1 << iota
	persistent
	recursive
	anyMode = oneShot | persistent | recursive
)

// Watches records which watchers W wait on which paths. The zero value is empty.
// A watcher may watch one path in several modes, and each ends on its own.
type Watches[W comparable] struct {
	data, child watchTable[W]
}

// Len counts the watches as ZooKeeper does: for each watcher and path, one for
// the data and one for the children. A recursive watch is on the data only.
func (ws *Watches[W]) Len() int { return ws.data.count + ws.child.count }

// DataSummary counts the watchers, paths and watches, those on children aside.
func (ws *Watches[W]) DataSummary() (watchers, paths, watches int) {
	for _, watched := range ws.data.byWatcher {
		watchers += min(len(watched), 1)
	}
	return watchers, len(ws.data.byPath), ws.data.count
}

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
	var dataModes, childModes watchMode
	switch op.WatchKind {
	case wire.WatchChildren:
		childModes = oneShot
	case wire.WatchData:
		dataModes = oneShot
	case wire.WatchAny:
		dataModes, childModes = anyMode, anyMode
	case wire.WatchOnlyPersistent:
		dataModes, childModes = persistent, persistent
	case wire.WatchOnlyRecursive:
		dataModes = recursive
	default:
		return wire.ErrMarshalling
	}
	if !ws.data.has(w, op.Path, dataModes) && !ws.child.has(w, op.Path, childModes) {
		return wire.ErrNoWatcher
	}
	if op.Code == wire.OpRemoveWatches {
		ws.data.remove(w, op.Path, dataModes)
		ws.child.remove(w, op.Path, childModes)
	}
	return wire.OK
}

func (ws *Watches[W]) add(w W, path string, kind int32) wire.ErrCode {
	switch kind {
	case wire.WatchPersistent:
		ws.data.set(w, path, persistent)
		ws.child.set(w, path, persistent)
	case wire.WatchRecursive:
		ws.data.set(w, path, recursive)
	default:
		return wire.ErrMarshalling
	}
	return wire.OK
}

// Resume restores the watches of a client that has reconnected, and returns the
// changes that its one-shot watches missed. Their zxid is unknown, and a node
// that is gone has no ACL to hide its deletion.
func (ws *Watches[W]) Resume(w W, t *Tree, held *wire.SetWatches) (missed []Change) {
	miss := func(event zkconn.EventType, path string, n *node) {
		change := Change{Type: event, Path: path, Zxid: -1, ACL: zk.WorldACL(zk.PermRead)}
		if n != nil {
			change.ACL = n.ACL
		}
		missed = append(missed, change)
	}
	for _, path := range held.Data {
		switch n := t.find(path); {
		case n == nil:
			miss(zkconn.NodeDeleted, path, nil)
		case n.Mzxid > held.RelativeZxid:
			miss(zkconn.NodeDataChanged, path, n)
		default:
			ws.data.set(w, path, oneShot)
		}
	}
	for _, path := range held.Exist {
		if n := t.find(path); n != nil {
			miss(zkconn.NodeCreated, path, n)
		} else {
			ws.data.set(w, path, oneShot)
		}
	}
	for _, path := range held.Child {
		switch n := t.find(path); {
		case n == nil:
			miss(zkconn.NodeDeleted, path, nil)
		case n.Pzxid > held.RelativeZxid:
			miss(zkconn.NodeChildrenChanged, path, n)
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
	return missed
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

func (t *watchTable[W]) has(w W, path string, modes watchMode) bool {
	return t.byPath[path][w]&modes != 0
}

func (t *watchTable[W]) set(w W, path string, mode watchMode) {
	if t.byPath == nil {
		t.byPath, t.byWatcher = map[string]map[W]watchMode{}, map[W]map[string]struct{}{}
	}
	if t.byPath[path] == nil {
		t.byPath[path] = map[W]watchMode{}
	}
	if t.byWatcher[w] == nil {
		t.byWatcher[w] = map[string]struct{}{}
	}
	before := t.byPath[path][w]
	t.byPath[path][w], t.byWatcher[w][path] = before|mode, struct{}{}
	if before == 0 {
		t.count++
	}
	if mode&^before == recursive {
		t.recursives++
	}
}

func (t *watchTable[W]) remove(w W, path string, modes watchMode) {
	watchers := t.byPath[path]
	before := watchers[w]
	if before&modes == 0 {
		return
	}
	if before&modes&recursive != 0 {
		t.recursives--
	}
	if rest := before &^ modes; rest != 0 {
		watchers[w] = rest
		return
	}
	t.count--
	delete(t.byWatcher[w], path)
	delete(watchers, w)
	if len(watchers) == 0 {
		delete(t.byPath, path)
	}
}

func (t *watchTable[W]) forget(w W) {
	for path := range t.byWatcher[w] {
		t.remove(w, path, anyMode)
	}
	delete(t.byWatcher, w)
}

func (t *watchTable[W]) trigger(change *Change, tell func(W)) {
	for w := range t.byPath[change.Path] {
		t.remove(w, change.Path, oneShot)
		tell(w)
	}
	if t.recursives == 0 {
		return
	}
	for path := change.Path; path != "/"; {
		path = zpath.Parent(path)
		for w, mode := range t.byPath[path] {
			if mode&recursive != 0 {
				tell(w)
			}
		}
	}
}
