package pathcache

import (
	"context"
	"errors"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/mirror"
)

// Sync reads all of a cache that is no larger than this.
const (
	maxRereadNodes = 256
	maxRereadBytes = 1 << 20
)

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
	suspects := appendPaths(nil, u.old.unreadable)
	if hints.Syncing && isSmall(u.nodes.tree) {
		suspects = appendPaths(suspects, u.nodes.tree)
	}
	if err := u.descend(ctx, suspects); err != nil {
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

func isSmall(t tree) bool {
	bytes := 0
	return t.size <= maxRereadNodes && t.root.each(func(node *Node) bool {
		bytes += len(node.Data)
		return bytes <= maxRereadBytes
	})
}
