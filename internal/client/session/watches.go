package session

import (
	"context"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

type watchKind int

const (
	dataWatch watchKind = iota
	childWatch
	treeWatch
	watchKinds
)

func watchKindOf(code wire.OpCode) watchKind {
	switch code {
	case wire.OpAddWatch:
		return treeWatch
	case wire.OpGetChildren:
		return childWatch
	default:
		return dataWatch
	}
}

// watchTable mirrors the server's watches for the present connection. They end
// with it: restoring them can miss changes, so their owners read again instead.
type watchTable struct {
	byPath map[string]*watched
	unused []string // paths that may have a watch that nobody wants
	life   context.Context
	end    context.CancelFunc
}

// connection returns a context that ends with the table.
func (t *watchTable) connection() context.Context {
	if t.life == nil {
		t.life, t.end = context.WithCancel(context.Background())
	}
	return t.life
}

// watched is one path.
type watched struct {
	watchers [watchKinds]map[subscriber]struct{}
	onServer [watchKinds]bool
	arming   int // reads in flight that add a watcher
	// armingTrees is how many of those ask for a tree watch, which may yet be refused.
	armingTrees int
}

// servedByTree reports whether asking for the kind would replace the tree watch.
// Before 3.9 a server keeps one data watch for each path and connection.
func (w *watched) servedByTree(kind watchKind) bool {
	return kind == dataWatch && (w.onServer[treeWatch] || w.armingTrees > 0)
}

func (t *watchTable) entry(path string) *watched {
	if t.byPath[path] == nil {
		t.byPath[path] = &watched{}
	}
	return t.byPath[path]
}

// beginWatch is called as a watched read is sent, and says whether the read
// must ask the server for its watch.
func (s *Session) beginWatch(r *read) (ask bool) {
	entry := s.watches.entry(r.path)
	entry.arming++
	if r.code == wire.OpAddWatch {
		entry.armingTrees++
	}
	return !entry.servedByTree(watchKindOf(r.code))
}

// finishWatch is called with the read's reply. From here on, events are news to its caller.
func (s *Session) finishWatch(r *read, asked bool, outcome wire.ErrCode) {
	entry, kind := s.watches.byPath[r.path], watchKindOf(r.code)
	entry.arming--
	if kind == treeWatch {
		entry.armingTrees--
	}
	if kind == treeWatch && outcome == wire.OK {
		s.reset(r.path, entry, childWatch) // before 3.9 the tree watch has replaced it
	}
	// A read that counted on a tree watch which the server then refused has none.
	if !asked && !entry.onServer[treeWatch] {
		r.watcher.Reset()
	}
	if outcome == wire.OK || outcome == wire.ErrNoNode && r.code == wire.OpExists {
		entry.onServer[kind] = entry.onServer[kind] || asked
		attached := r.watcher.Attach(watch{s, r.path, kind, r.watcher.eventPath}, s.watches.connection())
		if attached {
			if entry.watchers[kind] == nil {
				entry.watchers[kind] = map[subscriber]struct{}{}
			}
			entry.watchers[kind][r.watcher] = struct{}{}
		}
	}
	s.tidyWatch(r.path, entry)
}

// subscriber is a watcher, and what its events call the watched node.
type subscriber struct {
	*zkconn.Notifier
	eventPath string
}

// watch is what a watcher remembers of its place in the table.
type watch struct {
	session   *Session
	path      string
	kind      watchKind
	eventPath string
}

// Remove takes the mutex.
func (w watch) Remove(n *zkconn.Notifier) {
	s := w.session
	s.ifAlive(func() {
		if entry := s.watches.byPath[w.path]; entry != nil {
			delete(entry.watchers[w.kind], subscriber{n, w.eventPath})
			s.tidyWatch(w.path, entry)
		}
	})
}

// tidyWatch drops an entry that is empty, or has the pump remove what nobody wants.
func (s *Session) tidyWatch(path string, entry *watched) {
	inUse := entry.arming > 0
	for kind := range watchKinds {
		if entry.unwanted(kind) {
			s.watches.unused = append(s.watches.unused, path)
			s.wakePump()
			return
		}
		inUse = inUse || len(entry.watchers[kind]) > 0
	}
	if !inUse {
		delete(s.watches.byPath, path)
	}
}

func (w *watched) unwanted(kind watchKind) bool {
	removable := w.arming == 0 && !w.servedByTree(kind)
	return removable && w.onServer[kind] && len(w.watchers[kind]) == 0
}

var removalKinds = [watchKinds]int32{dataWatch: wire.WatchData, childWatch: wire.WatchChildren, treeWatch: wire.WatchAny}

func (s *Session) removeUnusedWatches() {
	unused := s.watches.unused
	s.watches.unused = nil
	for _, path := range unused {
		entry := s.watches.byPath[path]
		if entry == nil {
			continue
		}
		for kind := range watchKinds {
			if !entry.unwanted(kind) {
				continue
			}
			s.removeWatch(path, kind)
			entry.onServer[kind] = false
			if kind == treeWatch {
				s.invalidate(path, entry)
			}
		}
		s.tidyWatch(path, entry)
	}
}

func (s *Session) removeWatch(path string, kind watchKind) {
	s.pipe.sendOp(wire.Op{Code: wire.OpRemoveWatches, Path: path, WatchKind: removalKinds[kind]}, func(answer *reply) {
		if answer != nil && answer.throttled() {
			entry := s.watches.entry(path)
			entry.onServer[kind] = true
			s.tidyWatch(path, entry)
		}
	})
}

func (s *Session) deliver(event wire.Event) {
	if s.pipe == nil {
		return
	}
	if event.Type == zkconn.NodeChildrenChanged {
		s.fire(event.Path, childWatch, event.Type)
		return
	}
	s.fire(event.Path, dataWatch, event.Type)
	if event.Type == zkconn.NodeDeleted {
		s.fire(event.Path, childWatch, event.Type)
	}
	for root := event.Path; ; root = zpath.Parent(root) {
		if entry := s.watches.byPath[root]; entry != nil && !isHiddenBelow(root, event.Path) {
			for w := range entry.watchers[treeWatch] {
				w.Notify(zkconn.Event{Type: event.Type, Path: zpath.Rebase(event.Path, root, w.eventPath)})
			}
		}
		if root == "/" {
			return
		}
	}
}

// fire uses up a one-shot watch.
func (s *Session) fire(path string, kind watchKind, change zkconn.EventType) {
	if entry := s.watches.byPath[path]; entry != nil {
		for w := range s.takeWatchers(path, entry, kind) {
			w.Notify(zkconn.Event{Type: change, Path: w.eventPath})
		}
		s.tidyWatch(path, entry)
	}
}

func (s *Session) takeWatchers(path string, entry *watched, kind watchKind) map[subscriber]struct{} {
	watchers := entry.watchers[kind]
	entry.watchers[kind], entry.onServer[kind] = nil, false
	for w := range watchers {
		w.Detach(watch{s, path, kind, w.eventPath})
	}
	return watchers
}

func (s *Session) invalidate(path string, entry *watched) {
	for kind := range watchKinds {
		s.reset(path, entry, kind)
	}
}

// reset has the watchers of one kind read again.
func (s *Session) reset(path string, entry *watched, kind watchKind) {
	for w := range s.takeWatchers(path, entry, kind) {
		w.Reset()
	}
}

func (s *Session) resetWatches() {
	// First, so that whoever the reset wakes can see why.
	if s.watches.end != nil {
		s.watches.end()
	}
	for path, entry := range s.watches.byPath {
		s.invalidate(path, entry)
	}
	s.watches = watchTable{byPath: map[string]*watched{}}
}
