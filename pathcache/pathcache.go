// Package pathcache keeps a local copy of a node's children, or of its tree to
// a given depth, with their data.
//
// # Guarantees
//
// Reads never touch the network. The copy follows the server across reconnects
// and sessions, and no node goes back to an older state. A snapshot shows whole
// transactions, unless it is marked Partial. Quick changes to a node may be
// merged, so this is no message stream. A slow subscriber holds up nobody and
// builds up no backlog.
//
// # Nodes
//
// The cache writes nothing, and its path need not exist. It sets one persistent
// recursive watch, whatever the number of nodes. A node that the client may not
// read is left out, and reported with [ErrIncomplete].
//
// # Failure
//
// From the moment that the client notices an outage until everything has been
// read again, the last contents stay and are marked Stale. If the server refuses
// to list the path, Err says why, and the cache keeps trying.
package pathcache

import (
	"cmp"
	"context"
	"iter"
	"math"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/recipe/mirror"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Unlimited is the depth of a whole tree.
const Unlimited = math.MaxInt

// RestLimit is how long a cache withholds changes while it reads on to the end
// of a transaction. Past that it shows them in a snapshot that is marked Partial.
const RestLimit = 250 * time.Millisecond

// ErrIncomplete says that some nodes are left out of a result that is good otherwise.
var ErrIncomplete = zkconn.NewError("the result is incomplete", zkconn.State)

// Option changes a setting of [Open].
type Option func(*source)

// WithDepth caches so many levels below the path. The default is 1: its children.
func WithDepth(levels int) Option { return func(s *source) { s.depth = levels } }

// Cache is safe for many goroutines.
type Cache struct{ mirror *mirror.Mirror[contents] }

// Open returns a loaded cache, which needs Close. The context bounds only the loading.
func Open(ctx context.Context, conn zkrecipes.Conn, path string, options ...Option) (*Cache, error) {
	s := &source{path: path, prefix: prefixOf(path), depth: 1, conn: conn}
	if err := args.Apply(s, options); err != nil {
		return nil, zkconn.Named("open cache", path, err)
	}
	if s.depth < 1 {
		return nil, zkconn.Named("open cache", path, zkconn.Because(zkrecipes.ErrInvalidArgument, "the depth must be at least 1, not %d", s.depth))
	}
	m, err := mirror.Open(ctx, mirror.Config[contents]{Conn: conn, Path: path, Source: s, Audited: true, RestLimit: RestLimit})
	if err != nil {
		return nil, err
	}
	return &Cache{mirror: m}, nil
}

// Snapshot returns the present contents.
func (c *Cache) Snapshot() Snapshot { return present(c.mirror.Get()) }

// Watch yields the present snapshot and later ones, until ctx ends or the cache
// or its client is closed. A slow loop skips to the latest.
func (c *Cache) Watch(ctx context.Context) iter.Seq[Snapshot] {
	return mirror.Map(c.mirror.Watch(ctx), present)
}

// Changes yields each present node as [Added], then [Synced], then what changes
// from there, until ctx ends or the cache or its client is closed. Applying the
// changes in order gives the cache's contents.
func (c *Cache) Changes(ctx context.Context) iter.Seq[Change] {
	return func(yield func(Change) bool) {
		var seen Snapshot
		var status Change
		for now := range c.Watch(ctx) {
			for change := range now.Since(seen) {
				if ctx.Err() != nil || !yield(change) {
					return
				}
			}
			kind := Synced
			seen = now
			if now.Stale {
				kind = Stale
			}
			if kind != status.Kind || now.Err != status.Err { //nolint:errorlint // any new error is news
				status = Change{Kind: kind, Err: now.Err}
				if !yield(status) {
					return
				}
			}
		}
	}
}

// Sync waits until the cache shows every write that finished before the call.
//
// A server hides a write to a node that the client may not read at that moment.
// To find those, Sync checks every node, so it takes about as long as Open.
func (c *Cache) Sync(ctx context.Context) error { return c.mirror.Sync(ctx) }

// Close stops the cache and removes its watch. The error is always nil.
func (c *Cache) Close() error {
	c.mirror.Close()
	return nil
}

func present(state mirror.State[contents]) Snapshot {
	c := state.Value
	return Snapshot{
		Exists: c.exists, Stale: state.Stale, Partial: state.Partial, Err: cmp.Or(state.Err, c.incomplete),
		tree: c.nodes, unreadable: c.unreadable,
	}
}
