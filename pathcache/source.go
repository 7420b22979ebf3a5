package pathcache

import (
	"context"
	"errors"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/follow"
)

// readsPerCall bounds the memory of a load, and what a reconnect makes it repeat.
const readsPerCall = 2048

// source reads a tree. Its watch stands before the first read, so every later
// change is an event, and reading the node of each event is all that it takes.
type source struct {
	path   string
	prefix string // of every path below
	depth  int
	log    *zap.Logger
}

func (s *source) Same(a, b tree) bool { return a == b }

func (s *source) Load(ctx context.Context, conn follow.Reader, watcher *zkrecipes.Watcher) (tree, error) {
	results, err := conn.Read(ctx, zkrecipes.TreeQuery(s.path, watcher), zkrecipes.ChildrenQuery(s.path))
	if err != nil {
		return tree{}, err
	}
	watch, listing := results[0], results[1]
	switch {
	case watch.Err != nil:
		return tree{}, watch.Err
	case errors.Is(listing.Err, zkrecipes.ErrNoNode):
		return tree{}, nil
	case listing.Err != nil:
		return tree{}, listing.Err
	}
	next := tree{exists: true}.edit()
	level := appendChildren(nil, listing)
	for depth := 1; len(level) > 0; depth++ {
		slices.Sort(level) // neighbours in the treap are then neighbours in memory
		parents, err := s.fetch(ctx, conn, next, level)
		if err != nil || depth == s.depth {
			return next.tree, err
		}
		level = nil
		err = s.readEach(ctx, conn, zkrecipes.ChildrenQuery, parents, func(listing *zkrecipes.Result) {
			level = appendChildren(level, *listing)
		})
		if err != nil {
			return tree{}, err
		}
	}
	return next.tree, nil
}

func (s *source) Refresh(ctx context.Context, conn follow.Reader, watcher *zkrecipes.Watcher, old tree, events []zkrecipes.Event) (tree, error) {
	var paths []string
	for _, event := range events {
		if event.Path == s.path {
			if event.Type != zkrecipes.NodeDataChanged {
				return s.Load(ctx, conn, watcher)
			}
		} else if strings.Count(event.Path[len(s.prefix):], "/") < s.depth {
			paths = append(paths, event.Path)
		}
	}
	slices.Sort(paths)
	next := old.edit()
	_, err := s.fetch(ctx, conn, next, slices.Compact(paths))
	return next.tree, err
}

// fetch brings the nodes up to date, and returns those that have children.
func (s *source) fetch(ctx context.Context, conn follow.Reader, next *draft, paths []string) (parents []string, err error) {
	err = s.readEach(ctx, conn, zkrecipes.DataQuery, paths, func(result *zkrecipes.Result) {
		name := result.Path[len(s.prefix):]
		if result.Err != nil {
			next.remove(name)
			return
		}
		next.put(&Node{Name: name, Path: result.Path, Data: result.Data, Stat: result.Stat})
		if result.Stat.NumChildren > 0 {
			parents = append(parents, result.Path)
		}
	})
	return parents, err
}

// readEach passes on a failed result only if the node is missing or closed to us.
func (s *source) readEach(ctx context.Context, conn follow.Reader, query func(string) zkrecipes.Query, paths []string, use func(*zkrecipes.Result)) error {
	for chunk := range slices.Chunk(paths, readsPerCall) {
		queries := make([]zkrecipes.Query, len(chunk))
		for i, path := range chunk {
			queries[i] = query(path)
		}
		results, err := conn.Read(ctx, queries...)
		if err != nil {
			return err
		}
		for i := range results {
			switch err := results[i].Err; {
			case errors.Is(err, zkrecipes.ErrNoAuth):
				s.log.Warn("a cache leaves out a node", zap.Error(err))
			case err != nil && !errors.Is(err, zkrecipes.ErrNoNode):
				return err
			}
			use(&results[i])
		}
	}
	return nil
}

func appendChildren(paths []string, listing zkrecipes.Result) []string {
	prefix := prefixOf(listing.Path)
	paths = slices.Grow(paths, len(listing.Children))
	for _, name := range listing.Children {
		paths = append(paths, prefix+name)
	}
	return paths
}

func prefixOf(dir string) string { return strings.TrimSuffix(dir, "/") + "/" }
