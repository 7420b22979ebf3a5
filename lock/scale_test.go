package lock_test

import (
	"context"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/holdtest"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/lock"
)

func sized(quick, full int) int {
	if os.Getenv("ZKRECIPES_TEST_FULL") != "" {
		return full
	}
	return quick
}

func TestAReleaseWakesOneWaiter(t *testing.T) {
	s, waiters := holdtest.NewScene(t, zktest.New(t), recipe), sized(100, 1000)
	patient := zkrecipes.WithSessionTimeout(time.Minute)
	holder := s.Client(patient)
	hold := s.Acquire(lock.New(holder, path))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	clients, granted := make([]*zktest.Client, waiters), make(chan holdtest.Outcome, waiters)
	for i := range clients {
		clients[i] = s.Client(patient)
		go func() { granted <- <-holdtest.Start(ctx, lock.New(clients[i], path)) }()
	}
	zktest.EventuallyEqual(t, 3*waiters+1, s.Watches) // the predecessor, its signal and itself
	require.NoError(t, hold.Release(ctx))
	s.Granted(granted)

	var events []int
	for _, client := range clients {
		require.NoError(t, client.Sync(ctx)) // any event comes before this reply
		if client.Events() > 0 {
			events = append(events, client.Events())
		}
	}
	require.Equal(t, []int{2}, events, "one client hears the signal and the deletion")
	if !s.Real() {
		require.EqualValues(t, 2+holder.Events(), s.Server.Stats().EventsSent)
	}
	cancel()
	zktest.EventuallyEqual(t, 1, s.Watches) // the new holder's own
}

func TestAPredecessorThatHasLeftLeavesNoWatch(t *testing.T) {
	s := holdtest.NewScene(t, zktest.New(t), recipe)
	first, waiter := lock.New(s.Client(), path), s.Client()
	for range sized(100, 1000) {
		hold := s.Acquire(first)
		watch := waiter.HoldRequest(faults.Reads(hold.Guard().Path))
		next := holdtest.Start(s.Ctx, lock.New(waiter, path))
		zktest.Receive(t, watch.Arrived())
		s.Release(hold)
		watch.Release()
		s.Release(s.Granted(next))
	}
	zktest.EventuallyEqual(t, 0, s.Watches)
}

// impatient cancels a wait as soon as it has set its watch.
type impatient struct {
	zkrecipes.Conn
	cancel context.CancelFunc
}

func (c impatient) Read(ctx context.Context, queries ...zkrecipes.Query) ([]zkrecipes.Result, error) {
	defer c.cancel()
	return c.Conn.Read(ctx, queries...)
}

func heapInUse() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestCancelledWaitsLeaveMemoryAndWatchesFlat(t *testing.T) {
	const locks = 50
	env := zktest.New(t)
	holder, waiter := env.DirectClient(), env.DirectClient()
	var mutexes [locks]string
	for i := range mutexes {
		mutexes[i] = path + string(rune('A'+i))
		_, err := lock.New(holder, mutexes[i]).Acquire(t.Context())
		require.NoError(t, err)
	}
	cancelWaits := func(waits int) int64 {
		var workers sync.WaitGroup
		for _, path := range mutexes {
			workers.Go(func() {
				for range waits / locks {
					ctx, cancel := context.WithCancel(t.Context())
					_, err := lock.New(impatient{waiter, cancel}, path).Acquire(ctx)
					assert.ErrorIs(t, err, context.Canceled)
				}
			})
		}
		workers.Wait()
		zktest.EventuallyEqual(t, locks, env.Ephemerals)
		zktest.EventuallyEqual(t, locks, env.Watches) // the holders' own
		return heapInUse()
	}
	waits := sized(10_000, 100_000)
	before := cancelWaits(1000)
	growth := cancelWaits(waits) - before
	t.Logf("%d cancelled waits grew the heap by %d bytes", waits, growth)
	require.Less(t, growth, int64(300_000))
}

func TestAnIdleSessionIsSmall(t *testing.T) {
	const sessions = 100
	env := zktest.New(t)
	before := heapInUse()
	for range sessions {
		require.NoError(t, lock.New(env.DirectClient(), path).Do(t.Context(), func(context.Context, *lock.Hold) error { return nil }))
	}
	each := (heapInUse() - before) / sessions
	t.Logf("%d bytes of heap a session, with the embedded server's share if there is one", each)
	require.Less(t, each, int64(100_000))
}
