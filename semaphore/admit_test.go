package semaphore_test

import (
	"context"
	"math"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/holdtest"
	"github.com/zkrecipes/zkrecipes/lock"
	"github.com/zkrecipes/zkrecipes/semaphore"
	"github.com/zkrecipes/zkrecipes/zkconn"
	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

func settle() { time.Sleep(100 * time.Millisecond) }

// lineUp starts one caller on each client, in order.
func lineUp(t *testing.T, permits int, clients []*zkrecipestest.Client) (callers []<-chan holdtest.Outcome) {
	for _, client := range clients {
		callers = append(callers, holdtest.Start(t.Context(), semaphore.New(client, path, permits)))
		time.Sleep(4 * holdtest.RoundTrip)
	}
	settle()
	return callers
}

func granted(t *testing.T, callers []<-chan holdtest.Outcome) (holds []*semaphore.Hold) {
	for _, caller := range callers {
		outcome := <-caller
		require.NoError(t, outcome.Err)
		holds = append(holds, outcome.Hold)
	}
	return holds
}

func requireWaiting(t *testing.T, callers []<-chan holdtest.Outcome) {
	t.Helper()
	settle()
	for _, caller := range callers {
		require.Empty(t, caller)
	}
}

func TestFreePermitsAreTakenTogetherAndWakeNobodyElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const permits, freed = 30, 20
		clients := holdtest.Fleet(t, permits+freed+10)
		callers := lineUp(t, permits, clients)
		start := time.Now()
		for _, hold := range granted(t, callers[:permits])[:freed] {
			go func() { assert.NoError(t, hold.Release(t.Context())) }()
		}
		granted(t, callers[permits:permits+freed])
		t.Log(time.Since(start))
		require.LessOrEqual(t, time.Since(start), 8*holdtest.RoundTrip)
		requireWaiting(t, callers[permits+freed:])
		for _, client := range clients[permits+freed+1:] {
			require.Zero(t, client.Link.Events())
		}
	})
}

func TestABusySemaphoreKeepsItsPermitsInUse(t *testing.T) {
	const holdTime = 200 * time.Millisecond
	permits, sessions := 100, 25
	if os.Getenv("ZKRECIPES_TEST_FULL") != "" {
		permits, sessions = 400, 50
	}
	synctest.Test(t, func(t *testing.T) {
		clients := holdtest.Fleet(t, sessions)
		ctx, stop := context.WithCancel(t.Context())
		var inside, grants atomic.Int32
		var callers sync.WaitGroup
		for i := range 2 * permits {
			callers.Go(func() {
				time.Sleep(time.Duration(i) * 10 * time.Microsecond) // so that the sessions interleave
				for ctx.Err() == nil {
					_ = semaphore.New(clients[i%sessions], path, permits).Do(ctx, func(context.Context, *semaphore.Hold) error {
						grants.Add(1)
						assert.LessOrEqual(t, int(inside.Add(1)), permits)
						time.Sleep(holdTime)
						inside.Add(-1)
						return nil
					})
				}
			})
		}
		time.Sleep(2 * holdTime)
		const samples = 400
		total, grantsBefore, requestsBefore := 0, grants.Load(), holdtest.Requests(clients...)
		for range samples {
			time.Sleep(holdTime / 100)
			total += int(inside.Load())
		}
		each := float64(holdtest.Requests(clients...)-requestsBefore) / float64(grants.Load()-grantsBefore)
		stop()
		callers.Wait()
		t.Logf("%d of %d permits in use, %.1f requests a grant", total/samples, permits, each)
		require.GreaterOrEqual(t, total/samples, permits*9/10)
		require.Less(t, each, 12.0)
	})
}

func TestAHigherLimitAdmitsWaitersAtOnce(t *testing.T) {
	for _, sessions := range []int{1, 6} {
		for _, permits := range []int{1, 2} {
			synctest.Test(t, func(t *testing.T) {
				clients := holdtest.Fleet(t, sessions+1)
				callers := lineUp(t, permits, slices.Repeat(clients[1:], 6/sessions))
				granted(t, callers[:permits])
				start := time.Now()
				require.NoError(t, semaphore.New(clients[0], path, 99).SetLimit(t.Context(), 5))
				granted(t, callers[permits:5])
				require.Less(t, time.Since(start), 2*zkconn.EvidenceLife)
				requireWaiting(t, callers[5:])
			})
		}
	}
}

func TestALowerLimitAdmitsOnceEnoughHaveLeft(t *testing.T) {
	for _, waitsBefore := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			clients := holdtest.Fleet(t, 6)
			holds := granted(t, lineUp(t, 4, clients[:4]))
			var waiters []<-chan holdtest.Outcome
			if waitsBefore {
				waiters = lineUp(t, 4, clients[4:])
			}
			sem := semaphore.New(clients[0], path, 4)
			require.NoError(t, sem.SetLimit(t.Context(), 3))
			require.NoError(t, sem.SetLimit(t.Context(), 2))
			if !waitsBefore {
				waiters = lineUp(t, 7, clients[4:]) // what New was given no longer counts
			}
			for _, hold := range holds[:3] {
				requireWaiting(t, waiters)
				require.NoError(t, hold.Context().Err())
				require.NoError(t, hold.Release(t.Context()))
			}
			settle()
			require.Len(t, waiters[0], 1)
			requireWaiting(t, waiters[1:])
		})
	}
}

func TestAStoredLimitStaysAndKeepsOtherRulesOut(t *testing.T) {
	s := scene(t, 8)
	client := s.Client()
	sem := semaphore.New(client, path, 8)
	require.ErrorIs(t, sem.SetLimit(s.Ctx, 0), zkrecipes.ErrInvalidArgument)
	require.NoError(t, lock.New(client, path).Do(s.Ctx, func(ctx context.Context, _ *lock.Hold) error {
		require.ErrorIs(t, sem.SetLimit(ctx, 1), semaphore.ErrMismatch)
		return nil
	}))
	require.NoError(t, sem.SetLimit(s.Ctx, 1))
	require.NoError(t, sem.SetLimit(s.Ctx, 1))
	require.Equal(t, []string{"limit-1-lock-0000000000"}, s.Children(path))
	_, err := lock.New(client, path, lock.Interop()).Acquire(s.Ctx)
	require.ErrorIs(t, err, lock.ErrMismatch)

	s.Acquire(sem)
	_, err = sem.TryAcquire(s.Ctx)
	require.ErrorIs(t, err, semaphore.ErrHeld)
	limit, err := sem.Limit(s.Ctx)
	require.NoError(t, err)
	require.Equal(t, 1, limit)
	contenders, err := sem.Contenders(s.Ctx)
	require.NoError(t, err)
	require.Len(t, contenders, 1)
	require.Equal(t, 1, contenders[0].Permits)
}

func TestAStoredLimitOutlivesTheSequenceNumbers(t *testing.T) {
	client := zkrecipestest.Connect(t)
	sem := semaphore.New(client, path, 8)
	require.NoError(t, sem.SetLimit(t.Context(), 1))
	require.NoError(t, client.Server.SetSequence(path, math.MaxInt32))
	_, err := sem.Acquire(t.Context())
	require.NoError(t, err)
	_, err = sem.TryAcquire(t.Context())
	require.ErrorIs(t, err, semaphore.ErrHeld)
}

// The admitted waiter last saw a node of its own session behind it, which needs no notice.
func TestAnAdmittedWaiterWakesASuccessorThatItHasNotSeen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := holdtest.Fleet(t, 5)
		operator, first, admitted, last := c[0], c[2], c[3], c[4]
		callers := lineUp(t, 2, []*zkrecipestest.Client{c[0], c[1], first, admitted, admitted, last})
		contenders, err := semaphore.New(operator, path, 2).Contenders(t.Context())
		require.NoError(t, err)
		require.NoError(t, operator.Delete(t.Context(), path+"/"+contenders[4].Node, zkrecipes.AnyVersion))
		settle()
		for _, hold := range granted(t, callers[:2]) {
			go func() { assert.NoError(t, hold.Release(t.Context())) }()
		}
		holds := granted(t, callers[2:4])
		settle()
		require.NoError(t, holds[0].Release(t.Context()))
		settle()
		require.Len(t, callers[5], 1)
	})
}

func TestAWaiterThatNoSignalCanReachWatchesOnlyItsPredecessor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clients := holdtest.Fleet(t, 2)
		lineUp(t, 2, slices.Repeat(clients[:1], 4))
		before := clients[0].Server.Stats().Watches
		lineUp(t, 2, clients[1:])
		require.Equal(t, before+1, clients[0].Server.Stats().Watches)
	})
}
