package discovery

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/mirror"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Services reads the sorted names of the services, some of which may have no
// instance. To find nested services it reads every record. If the client may not
// read some nodes, it returns the names that it knows with [ErrIncomplete].
func (r *Registry) Services(ctx context.Context) ([]string, error) {
	if err := r.check("list services"); err != nil {
		return nil, err
	}
	results, err := r.conn.Read(ctx, zkrecipes.SyncQuery(), zkrecipes.ChildrenQuery(r.base))
	if err != nil {
		return nil, err
	}
	top := results[1]
	if top.Err != nil && !errors.Is(top.Err, zkrecipes.ErrNoNode) {
		return nil, top.Err
	}
	search := serviceSearch{conn: r.conn}
	for dirs := childPaths(top); len(dirs) > 0; {
		dirs, err = search.visit(ctx, dirs)
		if err != nil {
			return nil, err
		}
	}
	var names []string
	for _, dir := range search.services {
		names = append(names, r.serviceName(dir))
	}
	slices.Sort(names)
	if closed := search.unreadable; len(closed) > 0 {
		err = zkconn.Named("list services", r.base, mirror.LeftOut(ErrIncomplete, len(closed), slices.Min(closed), zkrecipes.ErrNoAuth))
	}
	return slices.Compact(names), err
}

func (r *Registry) serviceName(dir string) string {
	parts := strings.Split(strings.TrimPrefix(dir[len(r.base):], "/"), "/")
	for i, part := range parts {
		parts[i] = zpath.Unescape(part)
	}
	return strings.Join(parts, "/")
}

// serviceSearch finds the directories that are services: all but those that only lead to others.
type serviceSearch struct {
	conn                 zkrecipes.Conn
	services, unreadable []string
}

// visit looks at one level of directories, and returns the next.
func (s *serviceSearch) visit(ctx context.Context, dirs []string) (below []string, err error) {
	listings, err := s.read(ctx, zkrecipes.ChildrenQuery, dirs)
	if err != nil {
		return nil, err
	}
	var children []string
	for _, listing := range listings {
		if len(listing.Children) == 0 {
			s.services = append(s.services, listing.Path)
		}
		children = append(children, childPaths(listing)...)
	}
	nodes, err := s.read(ctx, zkrecipes.DataQuery, children)
	for _, node := range nodes {
		if node.Err == nil && isDirectory(node.Data, node.Stat.EphemeralOwner) {
			below = append(below, node.Path)
		} else {
			s.services = append(s.services, zpath.Parent(node.Path))
		}
	}
	return below, err
}

// read keeps the results of nodes that have gone meanwhile: their service was there just now.
func (s *serviceSearch) read(ctx context.Context, query func(string) zkrecipes.Query, paths []string) ([]zkrecipes.Result, error) {
	var queries []zkrecipes.Query
	for _, path := range paths {
		queries = append(queries, query(path))
	}
	results, err := s.conn.Read(ctx, queries...)
	if err != nil {
		return nil, err
	}
	for _, result := range results {
		switch {
		case errors.Is(result.Err, zkrecipes.ErrNoAuth):
			s.unreadable = append(s.unreadable, result.Path)
		case result.Err != nil && !errors.Is(result.Err, zkrecipes.ErrNoNode):
			return nil, result.Err
		}
	}
	return results, nil
}

func childPaths(listing zkrecipes.Result) (paths []string) {
	for _, name := range listing.Children {
		paths = append(paths, zpath.Join(listing.Path, name))
	}
	return paths
}
