package discovery

import (
	"cmp"
	"context"
	"iter"

	"github.com/zkrecipes/zkrecipes/pathcache"
)

// Change is one step from a state of the service to a later one.
type Change struct {
	// Kind is Added, Updated or Removed for an instance, and else Synced or Stale.
	Kind pathcache.Kind
	// Instance is the instance as it is now, or for Removed as it last was.
	Instance Instance
	// Old is the instance before an update.
	Old Instance
	// Err is that of the [State], for Synced and Stale.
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

// Changes yields each present instance as [Added], then [Synced], then what
// changes from there, until ctx ends or the service or its client is closed. An
// instance is also added or removed when it comes to pass or fail a view's
// filter. A change costs O(log n) for n instances.
func (s *Service) Changes(ctx context.Context) iter.Seq[Change] {
	return func(yield func(Change) bool) {
		var seen version
		first := true
		for now := range s.catalog.follower.Watch(ctx) {
			for node := range now.snapshots.since(seen.snapshots) {
				change, visible := s.changeOf(node)
				if ctx.Err() != nil || visible && !yield(change) {
					return
				}
			}
			change := Change{Kind: Synced, Err: cmp.Or(s.invalid, now.err)}
			if now.stale {
				change.Kind = Stale
			}
			if (first || now.status != seen.status) && !yield(change) {
				return
			}
			seen, first = now, false
		}
	}
}

func (s *Service) changeOf(change pathcache.Change) (_ Change, visible bool) {
	if change.Kind == Removed {
		change.Old, change.Node = change.Node, pathcache.Node{}
	}
	old, was := s.instanceAt(change.Old)
	now, is := s.instanceAt(change.Node)
	switch {
	case was && is:
		return Change{Kind: Updated, Instance: now, Old: old}, true
	case was:
		return Change{Kind: Removed, Instance: old}, true
	}
	return Change{Kind: Added, Instance: now}, is
}

func (s *Service) instanceAt(node pathcache.Node) (_ Instance, visible bool) {
	instance, err := s.catalog.decode(node)
	return instance, err == nil && s.accepts(instance)
}
