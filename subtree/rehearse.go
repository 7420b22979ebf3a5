package subtree

import (
	"context"
	"errors"
	"slices"

	"github.com/google/uuid"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/recipe/znode"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
)

// Rehearse returns the error that a transaction would fail with now, or nil, and
// changes nothing. The server itself judges it, with permissions, quotas and
// size: it gets the operations with one more behind them that must fail.
func Rehearse(ctx context.Context, conn zkrecipes.Conn, ops ...zkrecipes.Op) error {
	if conn == nil {
		return args.ErrNilConn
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

// allowedACLs remembers the ACLs that the server has been found to let us work
// under, so that a check asks once for each ACL and not for each node.
type allowedACLs map[string]bool

func (p allowedACLs) check(acl []zkrecipes.ACL, ask func() error) error {
	key := zkrecipes.FormatACL(acl...)
	if p[key] {
		return nil
	}
	err := ask()
	if err == nil && !znode.Masked(acl) && len(acl) > 0 { // masked ACLs that look alike may differ
		p[key] = true
	}
	return err
}
