package pathcache

import (
	"context"
	"errors"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/follow"
	"github.com/zkrecipes/zkrecipes/internal/recipe/mirror"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// While writes keep overtaking reads, so many busy nodes of up to this size are read together.
const (
	maxBusyNodes = 64
	maxBusyBytes = 4 << 10
)

// contents is one immutable version of the cache.
type contents struct {
	nodes      tree
	unreadable tree
	exists     bool
	incomplete error // tells of unreadable
}

// source reads a tree. Its watch stands before the first read, so every later
// change is an event, and reading the node of each event is all that it takes.
type source struct {
	path   string
	prefix string // of every path below
	depth  int
	conn   zkrecipes.Conn

	atOnce    []string // the sorted paths of the last refresh, if one reply had them all
	overtaken bool     // that refresh was not whole
	listedAt  int64    // the Pzxid of the path when an audit last listed it
}

func (s *source) Same(a, b contents) bool { return a == b }

func (s *source) Load(ctx context.Context, conn follow.Reader, watcher *zkrecipes.Watcher) (contents, error) {
	s.atOnce, s.listedAt = nil, 0
	results, err := conn.Read(ctx, zkrecipes.TreeQuery(s.path, watcher), zkrecipes.ChildrenQuery(s.path))
	if err != nil {
		return contents{}, err
	}
	watch, listing := results[0], results[1]
	switch {
	case watch.Err != nil:
		return contents{}, watch.Err
	case errors.Is(listing.Err, zkrecipes.ErrNoNode):
		return contents{}, nil
	case listing.Err != nil:
		return contents{}, listing.Err
	}
	u := s.update(conn, contents{exists: true})
	err = u.descend(ctx, appendChildren(nil, listing))
	return s.finish(u), err
}

func (s *source) Refresh(ctx context.Context, conn follow.Reader, watcher *zkrecipes.Watcher, old contents, hints mirror.Hints) (contents, error) {
	var paths []string
	for _, event := range hints.Events {
		switch {
		case !s.matters(event):
		case event.Path == s.path:
			return s.Load(ctx, conn, watcher)
		default:
			paths = append(paths, event.Path)
		}
	}
	if hints.Stat != nil && !confirmsPath(hints.Stat, old) {
		return s.Load(ctx, conn, watcher)
	}
	paths = append(paths, s.busyPaths(old)...)
	slices.Sort(paths)
	paths = slices.Compact(paths)
	u := s.update(conn, old)
	_, err := u.fetch(ctx, paths)
	if err == nil && hints.Stat != nil {
		err = s.audit(ctx, u, hints)
	}
	s.atOnce = nil
	if u.oneMoment {
		s.atOnce = paths
	}
	return s.finish(u), err
}

// Whole holds if no event is left. It also holds if each is for a node that we
// read at one moment with all the others: whether its write came before or after
// that moment, we have seen all of its transaction or none.
func (s *source) Whole(events []zkrecipes.Event) bool {
	s.overtaken = slices.ContainsFunc(events, func(event zkrecipes.Event) bool {
		_, read := slices.BinarySearch(s.atOnce, event.Path)
		return s.matters(event) && !read
	})
	return !s.overtaken
}

// busyPaths makes the reads cover a few nodes that are written in turn and never
// rest, so that Whole comes to hold for them.
func (s *source) busyPaths(old contents) []string {
	if !s.overtaken || len(s.atOnce) > maxBusyNodes {
		return nil
	}
	return slices.DeleteFunc(s.atOnce, func(path string) bool {
		node := old.nodes.root.find(path[len(s.prefix):])
		return node != nil && len(node.Data) > maxBusyBytes
	})
}

func (s *source) matters(event zkrecipes.Event) bool {
	if event.Path == s.path {
		return event.Type != zkrecipes.NodeDataChanged
	}
	return levelOf(event.Path[len(s.prefix):]) <= s.depth
}

func (s *source) finish(u *update) contents {
	next := contents{nodes: u.nodes.tree, unreadable: u.unreadable.tree, exists: u.old.exists}
	switch {
	case next.unreadable == u.old.unreadable:
		next.incomplete = u.old.incomplete
	case next.unreadable.size > 0:
		next.unreadable.root.each(func(first *Node) bool {
			cause := mirror.LeftOut(ErrIncomplete, next.unreadable.size, first.Path, zkrecipes.ErrNoAuth)
			next.incomplete = zkconn.Named("watch", s.path, cause)
			return false
		})
		s.conn.Logger().Warn("a cache leaves out nodes", zap.Error(next.incomplete))
	}
	return next
}

func prefixOf(dir string) string { return strings.TrimSuffix(dir, "/") + "/" }
