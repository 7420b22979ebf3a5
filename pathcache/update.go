package pathcache

import (
	"context"
	"errors"
	"slices"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/follow"
)

// readsPerCall bounds the memory of a load, and what a reconnect makes it repeat.
const readsPerCall = 2048

// update reads nodes into the next version of the contents.
type update struct {
	conn              follow.Reader
	prefix            string
	depth             int
	old               contents
	nodes, unreadable *draft
	zxid              int64 // of the last result
	oneMoment         bool  // all results have that zxid
}

func (s *source) update(conn follow.Reader, old contents) *update {
	return &update{
		conn: conn, prefix: s.prefix, depth: s.depth, old: old,
		nodes: old.nodes.edit(), unreadable: old.unreadable.edit(), oneMoment: true,
	}
}

// descend reads the nodes and what is below them.
func (u *update) descend(ctx context.Context, level []string) error {
	for len(level) > 0 {
		slices.Sort(level) // neighbours in the treap are then neighbours in memory
		parents, err := u.fetch(ctx, slices.Compact(level))
		if err != nil {
			return err
		}
		level, err = u.childrenOf(ctx, parents)
		if err != nil {
			return err
		}
	}
	return nil
}

func (u *update) childrenOf(ctx context.Context, parents []string) (paths []string, err error) {
	err = u.readEach(ctx, zkrecipes.ChildrenQuery, parents, func(listing *zkrecipes.Result) { paths = appendChildren(paths, *listing) })
	return paths, err
}

// fetch brings the nodes up to date, and returns those that have children to cache.
func (u *update) fetch(ctx context.Context, paths []string) (parents []string, err error) {
	err = u.readEach(ctx, zkrecipes.DataQuery, paths, func(result *zkrecipes.Result) {
		name := result.Path[len(u.prefix):]
		if errors.Is(result.Err, zkrecipes.ErrNoAuth) {
			u.unreadable.put(&Node{Name: name, Path: result.Path})
		} else {
			u.unreadable.remove(name)
		}
		if result.Err != nil {
			u.nodes.remove(name)
			return
		}
		u.nodes.put(&Node{Name: name, Path: result.Path, Data: result.Data, Stat: result.Stat})
		if result.Stat.NumChildren > 0 && levelOf(name) < u.depth {
			parents = append(parents, result.Path)
		}
	})
	return parents, err
}

// readEach passes on a failed result only if the node is missing or closed to us.
func (u *update) readEach(ctx context.Context, query func(string) zkrecipes.Query, paths []string, use func(*zkrecipes.Result)) error {
	for chunk := range slices.Chunk(paths, readsPerCall) {
		queries := make([]zkrecipes.Query, len(chunk))
		for i, path := range chunk {
			queries[i] = query(path)
		}
		results, err := u.conn.Read(ctx, queries...)
		if err != nil {
			return err
		}
		for i := range results {
			result := &results[i]
			if err := result.Err; err != nil && !errors.Is(err, zkrecipes.ErrNoNode) && !errors.Is(err, zkrecipes.ErrNoAuth) {
				return err
			}
			if result.Zxid == 0 || u.zxid != 0 && u.zxid != result.Zxid {
				u.oneMoment = false
			}
			u.zxid = result.Zxid
			use(result)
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
