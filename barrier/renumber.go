package barrier

import (
	"context"
	"slices"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/renumber"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
)

func (m member) overflows() bool { return m.number < 0 || m.number >= renumber.Limit }

func isMember(name string) bool {
	_, ok := parseMember(name)
	return ok
}

// evictWaiting sends back the members whose round can no longer fill. They join again.
func (d *Double) evictWaiting(ctx context.Context, listing zkrecipes.Result) error {
	members, err := membersOf(listing)
	if err != nil {
		return err
	}
	for _, m := range slices.Backward(slices.DeleteFunc(members, member.overflows)) {
		_, err := d.conn.Write(ctx, zkrecipes.Txn{Ops: []zkrecipes.Op{zkrecipes.DeleteOp(d.pathOf(m), waitingVersion)}, AnySession: true})
		if leftOrAdmitted := retry.Is(err, retry.Conflict); err != nil && !leftOrAdmitted {
			return err
		}
	}
	return nil
}
