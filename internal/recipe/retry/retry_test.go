package retry_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

func TestAnErrorHasTheKindOfItsOutcomeAndNotOfItsCause(t *testing.T) {
	for err, kind := range map[error]retry.Kind{
		zkconn.Because(zkconn.ErrUnknownOutcome, "%w", zkconn.ErrSessionExpired): retry.InDoubt,
		zkconn.Because(zkconn.ErrUnknownOutcome, "%w", zkconn.ErrBadVersion):     retry.InDoubt,
		zkconn.Because(zkconn.ErrLost, "%w", zkconn.ErrSessionExpired):           retry.Lost,
		zkconn.Named("get", "/a", zkconn.ErrNoNode):                              retry.Conflict,
		zkconn.ErrSessionExpired: retry.Expired,
		context.DeadlineExceeded: retry.Outage,
		zkconn.ErrAuthFailed:     retry.Closed,
		zkconn.ErrNoAuth:         0,
		errors.New("a user's"):   0,
	} {
		require.Equal(t, kind != 0, retry.Is(err, kind), err)
		require.False(t, retry.Is(err, ^kind), err)
	}
}

func TestAStepThatFailsAtOnceIsPacedUntilTheContextEnds(t *testing.T) {
	for _, failure := range []error{zkconn.ErrConnectionLost, zkconn.ErrBadVersion} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			calls := 0
			err := retry.Do(ctx, retry.Outage|retry.Conflict, func() error {
				calls++
				return failure
			})
			require.ErrorIs(t, err, context.DeadlineExceeded)
			require.Greater(t, calls, 5)
			require.Less(t, calls, 50)
		})
	}
}

func TestAStepThatWaitedOutAnOutageIsRepeatedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, calls := time.Now(), 0
		require.NoError(t, retry.Do(t.Context(), retry.Expired, func() error {
			calls++
			if calls > 20 {
				return nil
			}
			time.Sleep(time.Minute)
			return zkconn.ErrSessionExpired
		}))
		require.Equal(t, 20*time.Minute, time.Since(began))
	})
}
