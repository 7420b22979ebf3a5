package barrier

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/renumber"
)

func (m member) overflows() bool { return m.number < 0 || m.number >= renumber.Limit }

// renumber returns errPlaceLost once the directory has new sequence numbers.
func (d *Double) renumber(ctx context.Context, usedUpAt int64) error {
	dir := renumber.Dir{Conn: d.conn, Path: d.path, Occupied: d.evictWaiting, Ours: func(name string) bool {
		_, isMember := parseMember(name)
		return isMember
	}}
	return cmp.Or(dir.Restart(ctx, usedUpAt), errPlaceLost)
}

// evictWaiting sends back the members whose round can no longer fill. They join again.
func (d *Double) evictWaiting(ctx context.Context, listing zkrecipes.Result) error {
	members, err := membersOf(listing)
	if err != nil {
		return err
	}
	for _, m := range slices.Backward(slices.DeleteFunc(members, member.overflows)) {
		_, err := d.conn.Write(ctx, zkrecipes.Txn{Ops: []zkrecipes.Op{zkrecipes.DeleteOp(d.pathOf(m), waitingVersion)}, AnySession: true})
		if leftOrAdmitted := errors.Is(err, zkrecipes.ErrNoNode) || errors.Is(err, zkrecipes.ErrBadVersion); err != nil && !leftOrAdmitted {
			return err
		}
	}
	return nil
}
