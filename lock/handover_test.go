package lock_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/embedded"
	"github.com/zkrecipes/zkrecipes/internal/testing/holdtest"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/lock"
	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

// settle is long enough for every request to be answered, and for a holder to watch its node.
func settle() { time.Sleep(100 * time.Millisecond) }

// lineUp makes the first client hold, and the others wait in order.
func lineUp(t *testing.T, ctx context.Context, clients ...*zkrecipestest.Client) (hold *lock.Hold, waiters []<-chan holdtest.Outcome) {
	hold, err := lock.New(clients[0], path).Acquire(t.Context())
	require.NoError(t, err)
	for _, client := range clients[1:] {
		waiters = append(waiters, holdtest.Start(ctx, lock.New(client, path)))
		settle()
	}
	return hold, waiters
}

// nodeAt returns the path of the contender at a place in line.
func nodeAt(t *testing.T, conn zkrecipes.Conn, place int) string {
	contenders, err := lock.New(conn, path).Contenders(t.Context())
	require.NoError(t, err)
	return path + "/" + contenders[place].Node
}

func TestAHandOverTakesOneRoundTripAndLeavesNoWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clients := holdtest.Fleet(t, 4)
		hold, waiters := lineUp(t, t.Context(), clients...)
		for _, waiter := range waiters {
			start := time.Now()
			require.NoError(t, hold.Release(t.Context()))
			next := <-waiter
			require.NoError(t, next.Err)
			require.Equal(t, holdtest.RoundTrip, time.Since(start))
			hold = next.Hold
		}
		require.NoError(t, hold.Release(t.Context()))
		settle()
		require.Zero(t, clients[0].Server.Stats().Watches)
	})
}

func TestWhatATurnCosts(t *testing.T) {
	for sessions, want := range map[int]struct{ roundTrips, requests float64 }{1: {2, 3}, 2: {2, 9}, 16: {1, 6}, 100: {1, 6}} {
		t.Run(fmt.Sprint(sessions), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				clients := holdtest.Fleet(t, sessions)
				var turns atomic.Int64
				var stop atomic.Bool
				var callers sync.WaitGroup
				for _, client := range clients {
					callers.Go(func() {
						for !stop.Load() {
							hold, err := lock.New(client, path).Acquire(t.Context())
							if !assert.NoError(t, err) {
								return
							}
							turns.Add(1)
							assert.NoError(t, hold.Release(t.Context()))
						}
					})
				}
				const period = 200 * holdtest.RoundTrip
				time.Sleep(period + time.Microsecond)
				turnsBefore, requestsBefore := turns.Load(), holdtest.Requests(clients...)
				time.Sleep(period)
				taken, requests := float64(turns.Load()-turnsBefore), float64(holdtest.Requests(clients...)-requestsBefore)
				stop.Store(true)
				callers.Wait()
				t.Logf("%.2f round trips and %.2f requests a turn", 200/taken, requests/taken)
				require.LessOrEqual(t, 200/taken, want.roundTrips*1.02)
				require.LessOrEqual(t, requests/taken, want.requests*1.02)
			})
		})
	}
}

func TestAPlainDeletionIsNoSignal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clients := holdtest.Fleet(t, 3)
		ctx, giveUp := context.WithCancel(t.Context())
		hold, _ := lineUp(t, ctx, clients[:2]...)
		last := holdtest.Start(t.Context(), lock.New(clients[2], path))
		settle()
		giveUp()
		settle()
		require.Empty(t, last)
		require.NoError(t, clients[1].Delete(t.Context(), hold.Guard().Path, zkrecipes.AnyVersion))
		require.NoError(t, (<-last).Err)
	})
}

// The waiter's node goes, so the one behind it moves up and gets the same signal.
func TestASignalGrantsNoWaiterWhoseNodeHasGone(t *testing.T) {
	for name, blind := range map[string]func(*embedded.Link){
		"it hears of both at once":      func(link *embedded.Link) { link.SetDelay(time.Second) },
		"its connection is replaced":    (*embedded.Link).Cut,
		"it hears of each as it occurs": func(*embedded.Link) {},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				clients := holdtest.Fleet(t, 3)
				hold, waiters := lineUp(t, t.Context(), clients...)
				deleted := nodeAt(t, clients[0], 1)
				blind(clients[1].Link)
				require.NoError(t, clients[0].Delete(t.Context(), deleted, zkrecipes.AnyVersion))
				require.NoError(t, hold.Release(t.Context()))
				next := <-waiters[1]
				require.NoError(t, next.Err)
				time.Sleep(4 * time.Second)
				require.Empty(t, waiters[0])
				clients[1].Link.SetDelay(0)
				require.NoError(t, next.Hold.Release(t.Context()))
				require.NoError(t, (<-waiters[0]).Err)
			})
		})
	}
}

// afterWatching runs a function once, when a waiter has set its watches and has not yet looked at them.
type afterWatching struct {
	zkrecipes.Conn
	meanwhile func()
}

func (c afterWatching) Read(ctx context.Context, queries ...zkrecipes.Query) ([]zkrecipes.Result, error) {
	if slices.ContainsFunc(queries, func(q zkrecipes.Query) bool { return q.Watcher != nil }) {
		defer c.meanwhile()
	}
	return c.Conn.Read(ctx, queries...)
}

func TestASignalBehindTheLossOfTheWaitersNodeOrConnectionIsNoEvidence(t *testing.T) {
	for _, cut := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			clients := holdtest.Fleet(t, 2)
			operator, waiter := clients[0], clients[1]
			hold, _ := lineUp(t, t.Context(), operator)
			var deleted string
			next, err := lock.New(afterWatching{waiter, sync.OnceFunc(func() {
				deleted = nodeAt(t, operator, 1)
				if !cut {
					assert.NoError(t, operator.Delete(t.Context(), deleted, zkrecipes.AnyVersion))
				}
				assert.NoError(t, hold.Release(t.Context()))
				settle()
				if cut {
					waiter.Link.Refuse()
					assert.NoError(t, operator.Delete(t.Context(), deleted, zkrecipes.AnyVersion))
					waiter.Link.Heal()
				}
			})}, path).Acquire(t.Context())
			require.NoError(t, err)
			require.NotEqual(t, deleted, next.Guard().Path)
		})
	}
}

func TestAReleaseWhoseSignalIsRefusedStillHandsOver(t *testing.T) {
	s := scene(t)
	client := s.Client()
	hold := s.Acquire(s.New(client))
	next := s.Queue(s.Ctx, s.New(s.Client()))
	zktest.EventuallyEqual(t, 4, s.Watches)
	_, err := client.SetACL(s.Ctx, path, []zkrecipes.ACL{zkrecipes.WorldACL(zkrecipes.PermAll &^ zkrecipes.PermCreate)}, zkrecipes.AnyVersion)
	require.NoError(t, err)
	s.Release(hold)
	s.Release(s.Granted(next))
	zktest.EventuallyEqual(t, 0, s.Watches)
}

func TestCallersOfTryAcquireDoNotLockEachOtherOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		seconds := sized(1, 5)
		end := time.Now().Add(time.Duration(seconds) * time.Second)
		var wins atomic.Int32
		var callers sync.WaitGroup
		for i, client := range holdtest.Fleet(t, 50) {
			callers.Go(func() {
				for time.Sleep(time.Duration(i) * 200 * time.Microsecond); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
					hold, err := lock.New(client, path).TryAcquire(t.Context())
					if err != nil {
						assert.ErrorIs(t, err, lock.ErrHeld)
						continue
					}
					wins.Add(1)
					assert.NoError(t, hold.Release(t.Context()))
				}
			})
		}
		callers.Wait()
		t.Logf("%d wins in %d s", wins.Load(), seconds)
		require.GreaterOrEqual(t, int(wins.Load()), 60*seconds)
	})
}

func TestALockIsFreeOnceEveryCallHasReturned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clients := holdtest.Fleet(t, 2)
		near, far := lock.New(clients[0], path), lock.New(clients[1], path)
		join := clients[1].Link.Hold(embedded.Creates(path))
		lost := zktest.Go(func() error {
			_, err := far.TryAcquire(t.Context())
			return err
		})
		<-join.Arrived()
		hold, err := near.TryAcquire(t.Context())
		require.NoError(t, err)
		withdrawal := clients[1].Link.Hold(embedded.Deletes(path))
		time.AfterFunc(time.Second, withdrawal.Release)
		join.Release()
		require.ErrorIs(t, <-lost, lock.ErrHeld)
		require.NoError(t, hold.Release(t.Context()))
		_, err = near.TryAcquire(t.Context())
		require.NoError(t, err)
	})
}

func TestAWaiterBehindABatchWatchesOnlyItsPredecessor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clients := holdtest.Fleet(t, 2)
		lineUp(t, t.Context(), append(slices.Repeat(clients[:1], 8), clients[1])...)
		require.Equal(t, 2, clients[0].Server.Stats().Watches) // with the holder's own
	})
}

func TestPollingATakenLockTakesOneRoundTrip(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clients := holdtest.Fleet(t, 2)
		lineUp(t, t.Context(), clients[0])
		for _, roundTrips := range []time.Duration{2, 1, 1} { // the first also looks at the holder's node
			start := time.Now()
			_, err := lock.New(clients[1], path).TryAcquire(t.Context())
			require.ErrorIs(t, err, lock.ErrHeld)
			require.Equal(t, roundTrips*holdtest.RoundTrip, time.Since(start))
		}
	})
}
