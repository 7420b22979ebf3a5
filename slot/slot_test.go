package slot_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/holdtest"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/lock"
	"github.com/zkrecipes/zkrecipes/slot"
	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

const path = holdtest.Path

func TestMain(m *testing.M) { zktest.Main(m) }

// locker hides the numbers from the shared tests.
type locker struct{ pool *slot.Pool }

func holdOf(s *slot.Slot, err error) (*lock.Hold, error) {
	if err != nil {
		return nil, err
	}
	return s.Hold, nil
}

func (l locker) Acquire(ctx context.Context) (*lock.Hold, error) { return holdOf(l.pool.Acquire(ctx)) }

func (l locker) TryAcquire(ctx context.Context) (*lock.Hold, error) {
	return holdOf(l.pool.TryAcquire(ctx))
}

func (l locker) Do(ctx context.Context, work func(context.Context, *lock.Hold) error) error {
	if work == nil {
		return l.pool.Do(ctx, nil)
	}
	return l.pool.Do(ctx, func(ctx context.Context, s *slot.Slot) error { return work(ctx, s.Hold) })
}

func TestHoldsOfTheLastNumber(t *testing.T) {
	holdtest.Run(t, holdtest.Recipe{Spare: 2, New: func(conn zkrecipes.Conn) holdtest.Locker { return locker{slot.New(conn, path, 3)} }})
}

func acquire(t *testing.T, pool *slot.Pool) *slot.Slot {
	t.Helper()
	s, err := pool.Acquire(zktest.Context(t))
	require.NoError(t, err)
	return s
}

func TestANumberComesBackButItsGuardDoesNot(t *testing.T) {
	ctx, env := zktest.Context(t), zktest.New(t)
	client := env.Client()
	pool := slot.New(env.Client(), path, 4, slot.WithData([]byte("b")))
	require.Zero(t, acquire(t, pool).Number())
	blind := client.HoldRequest(faults.Reads(path + "/slot-"))
	old := acquire(t, slot.New(client, path, 4))
	require.NoError(t, env.Raw().Delete(env.Path(old.Guard().Path), -1))
	successor := acquire(t, pool)
	require.Equal(t, []int{1, 1}, []int{old.Number(), successor.Number()})
	require.Greater(t, successor.Token(), old.Token())
	_, err := env.Client().Transact(ctx, old.Guard())
	require.ErrorIs(t, err, zkrecipes.ErrLost)
	blind.Release()
	require.NoError(t, old.Release(ctx))

	holders, err := pool.Holders(ctx)
	require.NoError(t, err)
	require.Len(t, holders, 2)
	require.Equal(t, "b", string(holders[1].Data))
}

func TestOfTwoClaimsToOneNumberTheOlderHolds(t *testing.T) {
	ctx, env := zktest.Context(t), zktest.New(t)
	slow := env.Client()
	claim := slow.HoldRequest(faults.Creates(path))
	number := zktest.Go(func() int {
		s, err := slot.New(slow, path, 2).TryAcquire(ctx)
		if !assert.NoError(t, err) {
			return -1
		}
		return s.Number()
	})
	zktest.Receive(t, claim.Arrived())
	require.Zero(t, acquire(t, slot.New(env.Client(), path, 2)).Number())
	claim.Release()
	require.Equal(t, 1, zktest.Receive(t, number))
}

func TestBadAndDisagreeingSizesAreErrors(t *testing.T) {
	ctx, env := zktest.Context(t), zktest.New(t)
	slow := env.Client()
	claim := slow.HoldRequest(faults.Creates(path))
	racing := holdtest.Start(ctx, locker{slot.New(slow, path, 9)})
	zktest.Receive(t, claim.Arrived())
	client := env.Client()
	acquire(t, slot.New(client, path, 8))
	claim.Release()
	require.ErrorIs(t, zktest.Receive(t, racing).Err, slot.ErrMismatch)
	for size, want := range map[int]error{1: slot.ErrMismatch, 9: slot.ErrMismatch, 0: zkrecipes.ErrInvalidArgument, slot.MaxSize + 1: zkrecipes.ErrInvalidArgument} {
		_, err := slot.New(client, path, size).Acquire(ctx)
		require.ErrorIs(t, err, want)
	}
	require.Len(t, env.Children(path), 1)
}

func TestAFleetThatStartsAtOnceFillsThePoolCheaply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size, sessions = 256, 64
		server := zkrecipestest.NewServer(t)
		var clients []*zkrecipestest.Client
		for range sessions {
			client := server.Connect(t)
			client.Link.SetDelay(2 * time.Millisecond)
			clients = append(clients, client)
		}
		var taken sync.Map
		var callers sync.WaitGroup
		start := time.Now()
		for i := range size {
			callers.Go(func() {
				s, err := slot.New(clients[i%sessions], path, size).Acquire(t.Context())
				if assert.NoError(t, err) {
					_, twice := taken.Swap(s.Number(), true)
					assert.False(t, twice || s.Number() >= size)
				}
			})
		}
		callers.Wait()
		requests := 0
		for _, client := range clients {
			requests += client.Link.Requests()
		}
		t.Logf("%d requests in %v", requests, time.Since(start))
		require.Less(t, requests, 20*size)
	})
}

func TestTheLastOfManyNumbersCostsTwoRoundTrips(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 1024
		client := zkrecipestest.Connect(t)
		var claims []zkrecipes.Op
		for number := range size - 1 {
			claims = append(claims, zkrecipes.CreateOp(fmt.Sprintf("/slots/slot-%d-of-%d-0-", number, size), nil, zkrecipes.WithMode(zkrecipes.EphemeralSequential)))
		}
		_, err := client.Transact(t.Context(), append([]zkrecipes.Op{zkrecipes.CreateOp("/slots", nil)}, claims...)...)
		require.NoError(t, err)
		client.Link.SetDelay(2 * time.Millisecond)
		start, before := time.Now(), client.Link.Requests()
		require.Equal(t, size-1, acquire(t, slot.New(client, "/slots", size)).Number())
		require.Equal(t, 4*time.Millisecond, time.Since(start))
		require.Equal(t, before+4, client.Link.Requests())
	})
}

func TestTheFirstWaiterKeepsItsPlaceThroughALongOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clients := holdtest.Fleet(t, 3)
		held, err := slot.New(clients[0], path, 1).Acquire(t.Context())
		require.NoError(t, err)
		served := make(chan int, 2)
		for i := 1; i <= 2; i++ {
			go func() {
				if _, err := slot.New(clients[i], path, 1).Acquire(t.Context()); err == nil {
					served <- i
				}
			}()
			time.Sleep(time.Second)
		}
		session, err := clients[1].Session(t.Context())
		require.NoError(t, err)
		clients[1].Link.Refuse()
		time.Sleep(time.Until(session.LeaseEnd()) + time.Millisecond)
		clients[1].Link.Heal()
		time.Sleep(session.Timeout())
		require.NoError(t, session.Context().Err())
		require.NoError(t, held.Release(t.Context()))
		require.Equal(t, 1, <-served)
	})
}
