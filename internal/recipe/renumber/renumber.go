// Package renumber creates ephemeral sequential nodes, and replaces their
// directory when its sequence numbers are used up.
package renumber

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/recipe/znode"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Limit is a little below 2³¹, where a server's counter sticks or wraps. A node
// with a higher number withdraws.
const Limit = 2_147_000_000

// Dir is a recipe's directory of ephemeral sequential nodes.
type Dir struct {
	Conn zkrecipes.Conn
	Path string
	// Ours tells the recipe's nodes from users' children.
	Ours func(name string) bool
	// Carried, if set, tells the empty persistent children that the new directory gets too.
	Carried func(name string) bool
	// Occupied is called before each wait for nodes to leave. Its error ends the waiting.
	Occupied func(ctx context.Context, listing zkrecipes.Result) error
}

// errReplaced is a loss, so that the caller joins again.
var errReplaced = zkconn.Because(zkrecipes.ErrLost, "the directory was replaced")

// Join creates an ephemeral node named stem and a number, with a listing right
// behind it. It returns an error that matches ErrLost if it had to replace the directory.
func (d Dir) Join(ctx context.Context, session *zkrecipes.Session, stem string, data []byte) (created, children zkrecipes.Result, err error) {
	prefix := zpath.Join(d.Path, stem)
	create := zkrecipes.CreateOp(prefix, data, zkrecipes.WithMode(zkrecipes.EphemeralSequential), zkrecipes.WithContainerParent())
	commit, err := d.Conn.Write(ctx, zkrecipes.Txn{
		Ops:        []zkrecipes.Op{create},
		Then:       []zkrecipes.Query{zkrecipes.ChildrenQuery(d.Path)},
		Session:    session,
		Repeatable: true,
	})
	if errors.Is(err, zkrecipes.ErrNodeExists) { // the server's number is stuck
		return created, children, cmp.Or(d.restart(ctx, 0), errReplaced)
	} else if err != nil {
		return created, children, err
	}
	created = commit.Results[0]
	if created.Node == nil {
		return created, children, zkconn.Because(zkrecipes.ErrLost, "the node was deleted while its reply was lost")
	}
	number, err := strconv.ParseUint(strings.TrimPrefix(created.Path, prefix), 10, 64)
	if err == nil && number < Limit {
		return created, commit.Reads[0], nil
	}
	if err := d.Conn.Release(ctx, created.Node); err != nil {
		return created, children, err
	}
	return created, children, cmp.Or(d.restart(ctx, created.Node.Zxid()), errReplaced)
}

// restart waits until the directory has drained and replaces it, unless another
// client does so first. It returns nil once joining is worth another try. A
// directory no newer than zxid is known to be used up, even if its count has wrapped.
func (d Dir) restart(ctx context.Context, zxid int64) error {
	watcher := zkrecipes.NewWatcher()
	defer watcher.Close()
	for {
		results, err := d.Conn.Read(ctx, zkrecipes.ChildrenQuery(d.Path).Watched(watcher), zkrecipes.ACLQuery(d.Path))
		if err != nil {
			return err
		}
		listing, dir := results[0], results[1]
		err = errors.Join(listing.Err, dir.Err)
		if errors.Is(err, zkrecipes.ErrNoNode) || err == nil && dir.Stat.Czxid > zxid && znode.Creations(dir.Stat) < Limit {
			return nil
		} else if err != nil {
			return err
		}
		var carried, others []string
		for _, name := range listing.Children {
			if d.Carried != nil && d.Carried(name) {
				carried = append(carried, name)
			} else {
				others = append(others, name)
			}
		}
		if obstacle := d.whyKept(dir, others); obstacle != "" {
			return zkconn.Because(zkrecipes.ErrExhausted, "the directory's sequence numbers are used up, and it cannot be recreated: %s", obstacle)
		}
		if len(others) == 0 {
			return d.recreate(ctx, dir, carried)
		}
		if err := d.Occupied(ctx, listing); err != nil {
			return err
		}
		if err := watcher.Wait(ctx); err != nil {
			return err
		}
	}
}

// whyKept names what recreating the directory would destroy.
func (d Dir) whyKept(dir zkrecipes.Result, children []string) string {
	if dir.Stat.DataLength > 0 {
		return "it has data"
	}
	if znode.Masked(dir.ACL) {
		return "copying its ACL needs the admin permission"
	}
	for _, name := range children {
		if !d.Ours(name) {
			return "it has the child " + zpath.Join(d.Path, name)
		}
	}
	return ""
}

// recreate makes the new directory persistent, as the old one may have been a user's.
func (d Dir) recreate(ctx context.Context, dir zkrecipes.Result, carried []string) error {
	acl := zkrecipes.WithNodeACL(dir.ACL...)
	ops := []zkrecipes.Op{zkrecipes.DeleteOp(d.Path, dir.Stat.Version), zkrecipes.CreateOp(d.Path, nil, acl)}
	for _, name := range carried {
		child := zpath.Join(d.Path, name)
		ops = slices.Insert(ops, 0, zkrecipes.DeleteOp(child, 0))
		ops = append(ops, zkrecipes.CreateOp(child, nil, acl))
	}
	_, err := d.Conn.Write(ctx, zkrecipes.Txn{Ops: ops, AnySession: true, Repeatable: true})
	switch {
	case retry.Is(err, retry.Conflict):
		return nil // it changed
	case errors.Is(err, zkrecipes.ErrNoAuth) || errors.Is(err, zkrecipes.ErrInvalidArgument):
		return zkconn.Because(zkrecipes.ErrExhausted, "the directory's sequence numbers are used up, and recreating it failed: %w", err)
	}
	return err
}
