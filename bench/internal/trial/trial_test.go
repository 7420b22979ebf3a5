package trial

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestLoopCountsOnlyWhileTheClockRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spec := Spec{Shape: Shape{Sessions: 1, Callers: 2}, Duration: 10 * time.Second}
		result, err := Run(t.Context(), spec, func(ctx context.Context, run *Trial) error {
			return run.Loop(ctx, func(caller int) Operation {
				return func(context.Context) error {
					time.Sleep([]time.Duration{3 * time.Second, time.Minute}[caller])
					return nil
				}
			})
		})
		require.NoError(t, err)
		require.Equal(t, Result{Count: 4, Elapsed: 12 * time.Second, P50: 3 * time.Second, P99: time.Minute}, result)
	})
}

func TestChecksNoticeFaults(t *testing.T) {
	var room Room
	require.NoError(t, room.Visit(2, 2))
	room.taken.Add(1)
	require.Error(t, room.Visit(2, 2))

	var fence Fence
	require.NoError(t, errors.Join(fence.Pass(1), fence.Pass(5)))
	require.Error(t, fence.Pass(5))

	var ids Distinct
	for _, id := range []int64{7, 3, 7} {
		ids.Add(Number(Payload(id)))
	}
	_, err := ids.Verify()
	require.ErrorContains(t, err, "7 came twice")
}

func TestOwnershipSumsTheGapsAndNoticesTwoOwners(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	o := Ownership{Parts: 3}
	o.Took(at(1), "a", 0, 1)
	o.Took(at(2), "b", 2)
	o.Took(at(15), "b", 0, 1)
	o.Crashed(at(11), "a")
	o.GaveUp(at(16), "a", 0, 1)
	account, err := o.Since(at(10))
	require.NoError(t, err)
	require.Equal(t, Account{Unowned: 8 * time.Second, Moves: 2, LastChange: at(15), Even: true, Owners: 1}, account)

	o.Took(at(17), "c", 2)
	_, err = o.Since(at(10))
	require.ErrorContains(t, err, "b and c both had part 2")
}
