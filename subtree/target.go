package subtree

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// target is where an import goes, and what the server has said about working there.
type target struct {
	conn     zkrecipes.Conn
	root     string
	zxid     int64
	existing *Node                      // the root, unless it is missing
	usable   map[string][]zkrecipes.ACL // the answers of workingEntries
}

func openTarget(ctx context.Context, conn zkrecipes.Conn, root string) (*target, error) {
	zxid, err := leaderZxid(ctx, conn)
	if err != nil {
		return nil, err
	}
	if err := CheckComplete(ctx, conn, root); err != nil {
		return nil, err
	}
	t := &target{conn: conn, root: root, zxid: zxid, usable: map[string][]zkrecipes.ACL{}}
	for node, err := range Walk(ctx, conn, root, WalkOptions{ACL: true, Prune: IsSystem}) {
		switch {
		case errors.Is(err, zkrecipes.ErrNoNode):
		case node.Depth > 0 && IsSystem(node):
		case err != nil:
			return nil, err
		case node.Depth > 0 || node.Stat.DataLength > 0 || node.Stat.EphemeralOwner != 0 || IsSystem(node):
			return nil, zkconn.Named("import", node.Path, zkconn.Because(zkrecipes.ErrNodeExists, "the target must be missing or empty"))
		default:
			t.existing = &node
		}
	}
	return t, nil
}

// workingEntries returns what must be added to an ACL for us to set a node's
// data and create its children. It also finds out whether the server takes the ACL.
func (t *target) workingEntries(ctx context.Context, acl []zkrecipes.ACL) ([]zkrecipes.ACL, error) {
	var key strings.Builder
	for _, entry := range acl {
		key.WriteString(entry.Scheme + "\x00" + entry.ID + "\x00" + strconv.Itoa(int(entry.Perms)) + "\x00")
	}
	if known, ok := t.usable[key.String()]; ok {
		return known, nil
	}
	// Reading is not needed, so that a client without credentials exposes no data meanwhile.
	const perms = zkrecipes.PermAll &^ zkrecipes.PermRead
	var extra []zkrecipes.ACL
	err := t.rehearseFilling(ctx, acl)
	if errors.Is(err, zkrecipes.ErrNoAuth) && failedAt(err) > 1 && acl != nil {
		extra = []zkrecipes.ACL{zkrecipes.CreatorACL(perms)}
		err = t.rehearseFilling(ctx, slices.Concat(acl, extra))
		if errors.Is(err, zkrecipes.ErrInvalidACL) {
			extra, err = []zkrecipes.ACL{zkrecipes.WorldACL(perms)}, nil
		}
	}
	if failure, ok := errors.AsType[*zkrecipes.Error](err); ok { // its path is the rehearsal's
		return nil, fmt.Errorf("create it with its ACL: %w", failure.Err)
	}
	t.usable[key.String()] = extra
	return extra, err
}

func (t *target) rehearseFilling(ctx context.Context, acl []zkrecipes.ACL) error {
	dir := unusedChild(t.root)
	child := unusedChild(dir)
	create := zkrecipes.CreateOp(dir, nil)
	create.ACL = acl
	return Rehearse(ctx, t.conn,
		zkrecipes.CreateOp(unusedChild(t.root), nil, zkrecipes.WithParents()), create,
		zkrecipes.SetOp(dir, nil, zkrecipes.AnyVersion), zkrecipes.CreateOp(child, nil), zkrecipes.DeleteOp(child, zkrecipes.AnyVersion))
}

// createDir returns no operation for a directory that exists.
func createDir(ctx context.Context, conn zkrecipes.Conn, dir string) ([]zkrecipes.Op, error) {
	results, err := conn.Read(ctx, zkrecipes.StatQuery(dir))
	if err != nil || !errors.Is(results[0].Err, zkrecipes.ErrNoNode) {
		return nil, err
	}
	return []zkrecipes.Op{zkrecipes.CreateOp(dir, nil, zkrecipes.WithParents())}, nil
}
