package group

import (
	"context"
	"iter"

	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/pathcache"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// State is a group as [Group.Watch] saw it.
type State struct {
	// Exists says whether the group's node does.
	Exists bool
	// Members is sorted by id.
	Members []Member
	// Stale says that the members may have changed unseen.
	Stale bool
	// Err says why a stale group cannot be read, unless the cause is an outage.
	// Otherwise it matches [ErrIncomplete] while some members are unreadable.
	Err error
}

// Change is one step from a state of the group to a later one.
type Change struct {
	// Kind is Added, Updated or Removed for a member, and else Synced or Stale.
	Kind pathcache.Kind
	// Member is the member as it is now, or for Removed as it last was.
	Member Member
	// Old is the member before an update.
	Old Member
	// Err is that of the [State], for Synced and Stale. For Removed it is set if
	// the member is still there, but may no longer be read.
	Err error
}

// The kinds of [Change], which mean what they do in package pathcache.
const (
	Added   = pathcache.Added
	Updated = pathcache.Updated
	Removed = pathcache.Removed
	Synced  = pathcache.Synced
	Stale   = pathcache.Stale
)

// Watch yields the present state and later ones until ctx ends. A slow loop
// skips to the latest. If the group cannot be read at the start, or the client
// is closed, the last state has the cause in Err. Each state lists all members,
// so in a large group prefer Changes.
func (g *Group) Watch(ctx context.Context) iter.Seq[State] {
	return func(yield func(State) bool) {
		err := g.withCache(ctx, func(cache *pathcache.Cache) {
			for snapshot := range cache.Watch(ctx) {
				members := make([]Member, 0, snapshot.Len())
				for name, node := range snapshot.All() {
					members = append(members, memberOf(name, node.Data, node.Stat))
				}
				if !yield(State{Exists: snapshot.Exists, Members: sorted(members), Stale: snapshot.Stale, Err: snapshot.Err}) {
					return
				}
			}
		})
		if err != nil {
			yield(State{Stale: true, Err: err})
		}
	}
}

// Changes yields each present member as [Added], then [Synced], then what changes
// from there, until ctx ends. A change costs O(log n) for n members. If the group
// cannot be read at the start, or the client is closed, the last change is [Stale]
// with the cause in Err.
func (g *Group) Changes(ctx context.Context) iter.Seq[Change] {
	return func(yield func(Change) bool) {
		err := g.withCache(ctx, func(cache *pathcache.Cache) {
			for change := range cache.Changes(ctx) {
				if !yield(Change{Kind: change.Kind, Member: memberAt(change.Node), Old: memberAt(change.Old), Err: change.Err}) {
					return
				}
			}
		})
		if err != nil {
			yield(Change{Kind: Stale, Err: err})
		}
	}
}

// withCache returns why it could not call use, unless ctx has ended.
func (g *Group) withCache(ctx context.Context, use func(*pathcache.Cache)) error {
	if g.invalid != nil {
		return zkconn.Named("watch", g.path, g.invalid)
	}
	cache, err := retry.Value(ctx, retry.Unapplied, func() (*pathcache.Cache, error) { return pathcache.Open(ctx, g.conn, g.path) })
	if err == nil {
		defer cache.Close()
		use(cache)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func memberAt(node pathcache.Node) Member {
	if node.Name == "" {
		return Member{}
	}
	return memberOf(node.Name, node.Data, node.Stat)
}
