// Package keep protects what is stored on a lock's directory. That is a
// container, which the server sweeps when it is empty, data and all. A persistent
// child stops that. The client leaves it out of listings and events, and deletes
// it together with the directory.
//
// A server does not tell containers from other nodes, so we go by their children.
package keep

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	// maxInspected is how many children of a directory stand for all.
	maxInspected = 16
	// maxListed is how many nodes such a child may have and still be listed.
	maxListed = 1024
)

// Before is for a recipe that has read a node and is about to rely on it. It
// costs nothing unless the node is a directory whose data was never written.
// ErrNoNode means that the node has gone meanwhile.
func Before(ctx context.Context, conn zkconn.Conn, path string, stat zk.Stat) error {
	if !isBlank(stat) || stat.Cversion == 0 { // our containers are born with a child
		return nil
	}
	return protect(ctx, conn, path, true)
}

// After is for a set that had no read before it, given the set's result.
func After(ctx context.Context, conn zkconn.Conn, set zkconn.Result) error {
	if set.Stat.Version != 1 || set.Stat.Cversion == 0 {
		return nil
	}
	return protect(ctx, conn, set.Path, true)
}

// Keeper is for a recipe that writes one node again and again. The zero value is ready.
type Keeper struct{ inspected atomic.Bool }

// Before is [Before] that also protects data which another client has stored on
// a lock's directory. That costs one listing, the first time the node has children.
func (k *Keeper) Before(ctx context.Context, conn zkconn.Conn, path string, stat zk.Stat) error {
	if !k.Needed(stat) {
		return nil
	}
	if isBlank(stat) {
		return Before(ctx, conn, path, stat)
	}
	err := protect(ctx, conn, path, false)
	k.inspected.Store(err == nil)
	return err
}

// Needed reports whether Before would make a request.
func (k *Keeper) Needed(stat zk.Stat) bool {
	if isBlank(stat) {
		return stat.Cversion != 0
	}
	return stat.NumChildren > 0 && !k.inspected.Load()
}

func isBlank(stat zk.Stat) bool { return stat.Version == 0 && stat.DataLength == 0 }

func protect(ctx context.Context, conn zkconn.Conn, path string, firstWrite bool) error {
	if path == "/" {
		return nil
	}
	child := zpath.Join(path, zpath.KeepName)
	results, err := conn.Read(ctx, zkconn.Query{Kind: zkconn.QueryChildren, Path: path}, zkconn.Query{Kind: zkconn.QueryData, Path: child})
	if err != nil || results[1].Err == nil {
		return err
	}
	names := results[0].Children
	atRisk := slices.ContainsFunc(names, mayBeContender)
	if !atRisk && firstWrite {
		atRisk, err = mayAllBeLocks(ctx, conn, path, names)
	}
	if err != nil || !atRisk {
		return err
	}
	create := zkconn.Op{Kind: zkconn.OpCreate, Path: child}
	_, err = conn.Write(ctx, zkconn.Txn{Ops: []zkconn.Op{create}, AnySession: true, Repeatable: true})
	// Who may not create children there did not make the directory for a lock.
	if errors.Is(err, zkconn.ErrNodeExists) || errors.Is(err, zkconn.ErrNoAuth) {
		return nil
	}
	return err
}

// mayAllBeLocks is for a lock that nobody holds, and that has others below it.
// Their directories are swept first, and then its own.
func mayAllBeLocks(ctx context.Context, conn zkconn.Conn, path string, names []string) (bool, error) {
	queries := make([]zkconn.Query, min(len(names), maxInspected))
	for i := range queries {
		queries[i] = zkconn.Query{Kind: zkconn.QueryStat, Path: zpath.Join(path, names[i])}
	}
	children, err := conn.Read(ctx, queries...)
	if err != nil || slices.ContainsFunc(children, isNoLock) {
		return false, err
	}
	for i := range queries {
		queries[i].Kind = zkconn.QueryChildren
	}
	listings, err := conn.Read(ctx, queries...)
	return !slices.ContainsFunc(listings, func(listing zkconn.Result) bool {
		return len(listing.Children) > 0 && !slices.ContainsFunc(listing.Children, mayBeContender)
	}), err
}

func isNoLock(node zkconn.Result) bool {
	swept := errors.Is(node.Err, zkconn.ErrNoNode)
	return !swept && (!isBlank(node.Stat) || node.Stat.Cversion == 0 || node.Stat.NumChildren > maxListed)
}

// mayBeContender knows the names in the containers of this library and of Curator.
func mayBeContender(name string) bool {
	return slices.ContainsFunc([]string{"lock-", "member-", "slot-", "_c_"}, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}
