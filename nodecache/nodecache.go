// Package nodecache keeps a local copy of one node.
//
// # Guarantees
//
// Reads never touch the network. The copy follows the node through creation,
// change and deletion, across reconnects and sessions, and never goes back to
// an older state. A missing node and an empty one differ. Quick changes may be
// merged, so this is no message stream.
//
// # Nodes
//
// The cache writes nothing and needs only the right to read the node. Neither
// the node nor its parents need exist.
//
// # Failure
//
// From the moment that the client notices an outage until the node has been read
// again, the last state stays and is marked Stale. If the server refuses the
// read, Err says why, and the cache keeps trying.
package nodecache

import (
	"bytes"
	"context"
	"errors"
	"iter"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/follow"
	"github.com/zkrecipes/zkrecipes/internal/recipe/mirror"
)

// Node is the cached state of a node.
type Node struct {
	// Exists tells a missing node from an empty one.
	Exists bool
	// Data is shared by all readers: do not modify it.
	Data []byte
	// Stat is as of the last read. Changes to children or the ACL do not refresh it.
	Stat zkrecipes.Stat
	// Stale says that the node may have changed unseen.
	Stale bool
	// Err says why a stale node cannot be refreshed, unless the cause is an
	// outage. It matches zkrecipes.ErrClosed once the cache or its client is closed.
	Err error
}

// Cache is safe for many goroutines.
type Cache struct{ mirror *mirror.Mirror[Node] }

// Open returns a loaded cache, which needs Close. The context bounds only the loading.
func Open(ctx context.Context, conn zkrecipes.Conn, path string) (*Cache, error) {
	m, err := mirror.Open(ctx, mirror.Config[Node]{Conn: conn, Path: path, Source: source(path)})
	if err != nil {
		return nil, err
	}
	return &Cache{mirror: m}, nil
}

// Get returns the present state.
func (c *Cache) Get() Node { return present(c.mirror.Get()) }

// Watch yields the present state and later ones, until ctx ends or the cache or
// its client is closed. A slow loop skips to the latest and holds up nobody.
func (c *Cache) Watch(ctx context.Context) iter.Seq[Node] {
	return mirror.Map(c.mirror.Watch(ctx), present)
}

// Sync waits until the cache shows every write that finished before the call.
func (c *Cache) Sync(ctx context.Context) error { return c.mirror.Sync(ctx) }

// Close stops the cache and removes its watch. The error is always nil.
func (c *Cache) Close() error {
	c.mirror.Close()
	return nil
}

func present(state mirror.State[Node]) Node {
	node := state.Value
	node.Stale, node.Err = state.Stale, state.Err
	return node
}

// source is the node's path.
type source string

func (s source) Load(ctx context.Context, conn follow.Reader, watcher *zkrecipes.Watcher) (Node, error) {
	result, err := follow.Read(ctx, conn, zkrecipes.DataQuery(string(s)), watcher)
	return Node{Exists: result.Err == nil, Data: result.Data, Stat: result.Stat}, err
}

func (s source) Refresh(ctx context.Context, conn follow.Reader, watcher *zkrecipes.Watcher, old Node, hints mirror.Hints) (Node, error) {
	if len(hints.Events) == 0 && (hints.Stat == nil || confirms(hints.Stat, old)) {
		return old, nil
	}
	return s.Load(ctx, conn, watcher)
}

func confirms(found *zkrecipes.Result, node Node) bool {
	if !node.Exists {
		return errors.Is(found.Err, zkrecipes.ErrNoNode)
	}
	return found.Err == nil && found.Stat.Mzxid == node.Stat.Mzxid && found.Stat.Aversion == node.Stat.Aversion
}

func (source) Whole([]zkrecipes.Event) bool { return true }

func (source) Same(a, b Node) bool {
	return a.Exists == b.Exists && a.Stat.Mzxid == b.Stat.Mzxid && a.Stat.Aversion == b.Stat.Aversion && bytes.Equal(a.Data, b.Data)
}
