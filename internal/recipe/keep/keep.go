// Package keep protects what is stored on a lock's directory. That is a
// container, which the server sweeps when it is empty, data and all. A persistent
// child stops that. The client leaves it out of listings and events, and deletes
// it together with the directory.
package keep

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Before is for a recipe that has read a node and is about to rely on it. It
// costs nothing unless the node is a directory whose data was never written,
// as a server does not tell containers from others. ErrNoNode means that the
// node has gone meanwhile.
func Before(ctx context.Context, conn zkconn.Conn, path string, stat zk.Stat) error {
	if stat.Version != 0 || stat.DataLength > 0 {
		return nil
	}
	return protect(ctx, conn, path, stat)
}

// After is for a set that had no read before it, given the set's result.
func After(ctx context.Context, conn zkconn.Conn, set zkconn.Result) error {
	if set.Stat.Version != 1 {
		return nil
	}
	return protect(ctx, conn, set.Path, set.Stat)
}

func protect(ctx context.Context, conn zkconn.Conn, path string, stat zk.Stat) error {
	if stat.Cversion == 0 || path == "/" {
		return nil // our containers are born with a child
	}
	results, err := conn.Read(ctx, zkconn.Query{Kind: zkconn.QueryChildren, Path: path})
	if err != nil {
		return err
	}
	if slices.ContainsFunc(results[0].Children, func(name string) bool { return !mayBeContender(name) }) {
		return nil
	}
	create := zkconn.Op{Kind: zkconn.OpCreate, Path: zpath.Join(path, zpath.KeepName)}
	_, err = conn.Write(ctx, zkconn.Txn{Ops: []zkconn.Op{create}, AnySession: true, Repeatable: true})
	// Who may not create children there did not make the directory for a lock.
	if errors.Is(err, zkconn.ErrNodeExists) || errors.Is(err, zkconn.ErrNoAuth) {
		return nil
	}
	return err
}

// mayBeContender knows the names in the containers of this library and of Curator.
func mayBeContender(name string) bool {
	return slices.ContainsFunc([]string{"lock-", "member-", "slot-", "_c_"}, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}
