package barrier

import (
	"context"
	"slices"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/renumber"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/recipe/waitline"
)

func (m member) overflows() bool { return m.number < 0 || m.number >= renumber.Limit }

func isOurs(name string) bool {
	_, isMember := parseMember(name)
	return isMember || isTally(name)
}

// evictWaiting sends back the members whose round can no longer fill. They join again.
func (d *Double) evictWaiting(ctx context.Context, listing zkrecipes.Result) error {
	members, err := membersOf(listing)
	if err != nil {
		return err
	}
	if len(members) == 0 && d.sweepTallies(ctx, listing.Children, 0) > 0 {
		return waitline.ErrPlaceLost // no watch on the directory says when a tally empties, so try again
	}
	for _, m := range slices.Backward(slices.DeleteFunc(members, member.overflows)) {
		_, err := d.conn.Write(ctx, zkrecipes.Txn{Ops: []zkrecipes.Op{zkrecipes.DeleteOp(d.pathOf(m), waitingVersion)}, AnySession: true})
		if leftOrAdmitted := retry.Is(err, retry.Conflict); err != nil && !leftOrAdmitted {
			return err
		}
	}
	return nil
}
