package pathcache

import (
	"context"
	"errors"
	"slices"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/mirror"
)

// maxRereadBytes is the most data that Sync reads again without first asking whether it has changed.
const maxRereadBytes = 4 << 10

// confirmsPath reports whether the cache is right about its own path.
func confirmsPath(found *zkrecipes.Result, c contents) bool {
	if c.exists {
		return found.Err == nil
	}
	return errors.Is(found.Err, zkrecipes.ErrNoNode)
}

// audit looks for what no event told us: a server hides each change to a node
// that we may not read, and a change of an ACL is no event at all.
func (s *source) audit(ctx context.Context, u *update, hints mirror.Hints) error {
	if hints.Syncing {
		if err := u.verify(ctx); err != nil {
			return err
		}
	}
	if err := u.descend(ctx, appendPaths(nil, u.old.unreadable)); err != nil {
		return err
	}
	stat := hints.Stat.Stat
	// A count that is off for good, as beside hidden receipts, costs one listing for each change.
	if int(stat.NumChildren) == u.nodes.children+u.unreadable.children || stat.Pzxid == s.listedAt {
		return nil
	}
	s.listedAt = stat.Pzxid
	var listed []string
	err := u.readEach(ctx, zkrecipes.ChildrenQuery, []string{s.path}, func(listing *zkrecipes.Result) { listed = listing.Children })
	if err != nil {
		return err
	}
	return u.descend(ctx, u.differences(listed))
}

// differences returns the paths of the children that are listed or known, but not both.
func (u *update) differences(listed []string) (paths []string) {
	unknown := make(map[string]bool, len(listed))
	for _, name := range listed {
		unknown[name] = true
	}
	for _, known := range []tree{u.nodes.tree, u.unreadable.tree} {
		known.root.each(func(node *Node) bool {
			if levelOf(node.Name) == 1 && !unknown[node.Name] {
				paths = append(paths, node.Path)
			}
			delete(unknown, node.Name)
			return true
		})
	}
	for name := range unknown {
		paths = append(paths, u.prefix+name)
	}
	return paths
}

func appendPaths(paths []string, t tree) []string {
	t.root.each(func(node *Node) bool {
		paths = append(paths, node.Path)
		return true
	})
	return paths
}

// verify compares every cached node with the server's, and reads the children that are new.
func (u *update) verify(ctx context.Context) error {
	var reread, large, parents []string
	u.nodes.root.each(func(node *Node) bool {
		if len(node.Data) > maxRereadBytes {
			large = append(large, node.Path)
		} else {
			reread = append(reread, node.Path)
		}
		return true
	})
	err := u.readEach(ctx, zkrecipes.StatQuery, large, func(now *zkrecipes.Result) {
		cached := u.nodes.root.find(now.Path[len(u.prefix):])
		switch {
		case now.Err != nil || now.Stat.Mzxid != cached.Stat.Mzxid || now.Stat.Aversion != cached.Stat.Aversion:
			reread = append(reread, now.Path)
		case now.Stat.NumChildren > 0 && levelOf(cached.Name) < u.depth:
			parents = append(parents, now.Path)
		}
	})
	if err != nil {
		return err
	}
	moreParents, err := u.fetch(ctx, reread)
	if err != nil {
		return err
	}
	children, err := u.childrenOf(ctx, append(parents, moreParents...))
	if err != nil {
		return err
	}
	return u.descend(ctx, slices.DeleteFunc(children, func(path string) bool { return u.nodes.root.find(path[len(u.prefix):]) != nil }))
}
