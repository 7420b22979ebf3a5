package subtree

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
)

// ACLOptions change what [SetACL] does.
type ACLOptions struct {
	// DryRun stops after the check.
	DryRun bool
	// Checked and Each, if set, are told of every node as it is checked, and as it is queued for writing.
	Checked, Each func(path string)
}

// SetACL gives root and all below it an ACL, except the server's /zookeeper, and
// returns their number. It changes none unless it may list and administer all.
func SetACL(ctx context.Context, conn zkrecipes.Conn, root string, acl []zkrecipes.ACL, options ACLOptions) (int, error) {
	each := func(visit func(Node) error) error {
		for node, err := range Walk(ctx, conn, root, WalkOptions{ACL: true, Prune: IsSystem}) {
			if err == nil && !IsSystem(node) {
				err = visit(node)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	checked, allowed := 0, allowedACLs{}
	err := each(func(node Node) error {
		checked++
		tell(options.Checked, node.Path)
		return allowed.check(node.ACL, func() error { return mayAdminister(ctx, conn, node, acl) })
	})
	if err != nil {
		return 0, fmt.Errorf("nothing was changed: %w", err)
	}
	if options.DryRun {
		return checked, nil
	}

	// A node is listed before it is yielded, so an ACL that shuts us out does not stop the walk.
	var changed atomic.Int64
	writes, writing := errgroup.WithContext(ctx)
	writes.SetLimit(64)
	walkErr := each(func(node Node) error {
		writes.Go(func() error {
			err := setACL(ctx, conn, node.Path, acl, zkrecipes.AnyVersion)
			if err == nil {
				changed.Add(1)
			}
			return retry.Ignore(err, zkrecipes.ErrNoNode)
		})
		tell(options.Each, node.Path)
		return writing.Err()
	})
	err = writes.Wait()
	if err == nil {
		err = walkErr
	}
	if err != nil {
		err = fmt.Errorf("%d of %d nodes were changed, the first ones in tree order: %w", changed.Load(), checked, err)
	}
	return int(changed.Load()), err
}

func setACL(ctx context.Context, conn zkrecipes.Conn, path string, acl []zkrecipes.ACL, version int32) error {
	op := zkrecipes.Op{Kind: zkrecipes.OpSetACL, Path: path, ACL: append([]zkrecipes.ACL{}, acl...), Version: version}
	_, err := conn.Write(ctx, zkrecipes.Txn{Ops: []zkrecipes.Op{op}, AnySession: true})
	return err
}

// mayAdminister asks for a version that the node is far from. The server looks
// at the new ACL and at our permission before it looks at that.
func mayAdminister(ctx context.Context, conn zkrecipes.Conn, node Node, acl []zkrecipes.ACL) error {
	wrong := int32(math.MaxInt32)
	if node.Stat.Aversion > math.MaxInt32/2 {
		wrong = 0
	}
	return retry.Ignore(setACL(ctx, conn, node.Path, acl, wrong), zkrecipes.ErrBadVersion, zkrecipes.ErrNoNode)
}

// sameACL ignores the order of entries.
func sameACL(a, b []zkrecipes.ACL) bool {
	covers := func(all, some []zkrecipes.ACL) bool {
		return !slices.ContainsFunc(some, func(entry zkrecipes.ACL) bool { return !slices.Contains(all, entry) })
	}
	return covers(a, b) && covers(b, a)
}
