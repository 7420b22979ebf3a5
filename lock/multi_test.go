package lock_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/holdtest"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/lock"
)

func TestMultisInOppositeOrdersDoNotDeadlock(t *testing.T) {
	s := scene(t)
	var workers sync.WaitGroup
	for _, paths := range [][]string{{"/a", "/b", "/c"}, {"/c", "/b", "/a", "/c"}} {
		client := s.Client()
		workers.Go(func() {
			for range 50 {
				assert.NoError(t, lock.NewMulti(client, paths).Do(s.Ctx, func(ctx context.Context, hold *lock.MultiHold) error {
					assert.Greater(t, hold.Token("/c"), hold.Token("/a"))
					_, err := client.Transact(ctx, hold.Guards()...)
					return err
				}))
			}
		})
	}
	workers.Wait()
	require.Zero(t, s.Ephemerals())
}

func TestAFailedMultiHoldsNothing(t *testing.T) {
	s := scene(t)
	s.Acquire(lock.New(s.Client(), "/b"))
	_, err := lock.NewMulti(s.Client(), []string{"/a", "/b"}).TryAcquire(s.Ctx)
	require.ErrorIs(t, err, lock.ErrHeld)
	require.Empty(t, s.Children("/a"))
	_, err = lock.NewMulti(s.Client(), nil).Acquire(s.Ctx)
	require.ErrorIs(t, err, zkrecipes.ErrInvalidArgument)
}

func TestLosingOneLockOfAMultiLosesAll(t *testing.T) {
	s := scene(t)
	hold, err := lock.NewMulti(s.Client(), []string{"/a", "/b"}).Acquire(s.Ctx)
	require.NoError(t, err)
	require.NoError(t, s.Raw().Delete(s.Path(hold.Guards()[0].Path), -1))
	zktest.Receive(t, hold.Context().Done())
	require.Equal(t, zkrecipes.ErrLost, context.Cause(hold.Context()))
	zktest.EventuallyEqual(t, 0, s.Ephemerals)
}

func TestAFailedGuardHasEndedTheMultisContext(t *testing.T) {
	s := scene(t)
	client := s.Client()
	hold, err := lock.NewMulti(client, []string{"/a", "/b"}).Acquire(s.Ctx)
	require.NoError(t, err)
	require.NoError(t, s.Raw().Delete(s.Path(hold.Guards()[1].Path), -1))
	_, err = client.Transact(s.Ctx, hold.Guards()...)
	require.ErrorIs(t, err, zkrecipes.ErrLost)
	require.Equal(t, zkrecipes.ErrLost, context.Cause(hold.Context()))
}

func TestAMultiStartsOverIfItLosesALockWhileWaiting(t *testing.T) {
	s := scene(t)
	blocker := s.Acquire(lock.New(s.Client(), "/b"))
	multi := lock.NewMulti(s.Client(), []string{"/a", "/b"})
	granted := zktest.Go(func() *lock.MultiHold {
		hold, err := multi.Acquire(s.Ctx)
		assert.NoError(t, err)
		return hold
	})
	zktest.EventuallyEqual(t, 3, s.Ephemerals)
	first := s.Children("/a")[0]
	require.NoError(t, s.Raw().Delete(s.Path("/a/"+first), -1))
	zktest.Eventually(t, func() bool { return len(s.Children("/a")) == 1 })
	s.Release(blocker)
	require.NoError(t, zktest.Receive(t, granted).Context().Err())
}

// lateTimer is a client after a pause: its lease has run out, and only a release notices.
type lateTimer struct {
	zkrecipes.Conn
	holds []context.CancelCauseFunc
}

func (c *lateTimer) Hold(ctx context.Context, node *zkrecipes.OwnedNode, onLoss zkrecipes.OnLoss) (context.Context, error) {
	if _, err := c.Conn.Hold(ctx, node, onLoss); err != nil {
		return nil, err
	}
	held, end := context.WithCancelCause(context.Background())
	c.holds = append(c.holds, end)
	return held, nil
}

func (c *lateTimer) Release(ctx context.Context, node *zkrecipes.OwnedNode) error {
	for _, end := range c.holds {
		end(zkrecipes.ErrLost)
	}
	return c.Conn.Release(ctx, node)
}

func TestAMultiReportsALeaseThatRanOutBeforeItsTimerFired(t *testing.T) {
	s := scene(t)
	var held context.Context
	err := lock.NewMulti(&lateTimer{Conn: s.Client()}, []string{"/a", "/b"}).Do(s.Ctx, func(_ context.Context, hold *lock.MultiHold) error {
		held = hold.Context()
		return nil
	})
	require.ErrorIs(t, err, zkrecipes.ErrLost)
	require.Equal(t, zkrecipes.ErrLost, context.Cause(held))
}

func TestAMultiDoesNotHammerAWrapperThatFailsAtOnce(t *testing.T) {
	holdtest.Paced(t, func(ctx context.Context, conn zkrecipes.Conn) {
		_, _ = lock.NewMulti(conn, []string{"/a", "/b"}).Acquire(ctx)
	})
}
