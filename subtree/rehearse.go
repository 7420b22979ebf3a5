package subtree

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
)

// Rehearse returns the error that a transaction would fail with now, or nil, and
// changes nothing. The server itself judges it, with permissions, quotas and
// size: it gets the operations with one more behind them that must fail.
func Rehearse(ctx context.Context, conn zkrecipes.Conn, ops ...zkrecipes.Op) error {
	if conn == nil {
		return invalidf("the connection is nil")
	}
	doomed := append(slices.Clip(ops), zkrecipes.CheckOp(unusedChild("/"), zkrecipes.AnyVersion))
	_, err := conn.Write(ctx, zkrecipes.Txn{Ops: doomed, Repeatable: true, AnySession: true})
	if failedAt(err) == len(ops) {
		return nil
	}
	return err
}

func unusedChild(dir string) string { return zpath.Join(dir, ".zkrecipes-"+uuid.NewString()) }

// failedAt returns the index of the operation that failed a transaction, or -1.
func failedAt(err error) int {
	if failure, ok := errors.AsType[*zkrecipes.Error](err); ok {
		return failure.Index
	}
	return -1
}

// masked reports whether the server has hidden the digests, as it does from a
// client that may not administer the node.
func masked(acl []zkrecipes.ACL) bool {
	return slices.ContainsFunc(acl, func(entry zkrecipes.ACL) bool {
		return entry.Scheme == "digest" && strings.HasSuffix(entry.ID, ":x")
	})
}

// permits remembers the ACLs that the server has been found to let us work
// under, so that a check asks once for each ACL and not for each node.
type permits map[string]bool

func (p permits) check(acl []zkrecipes.ACL, ask func() error) error {
	key := zkrecipes.FormatACL(acl...)
	if p[key] {
		return nil
	}
	err := ask()
	if err == nil && !masked(acl) && len(acl) > 0 { // masked ACLs that look alike may differ
		p[key] = true
	}
	return err
}

func unless(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}
