package holdtest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/lock"
)

var orderCases = map[string]func(*Scene){
	"grants follow the order of joining, within and across sessions": func(s *Scene) {
		a, b := s.New(s.Client()), s.New(s.Client())
		hold := s.Acquire(a)
		var waiters []<-chan Outcome
		for _, l := range []Locker{a, a, b, b, a, b} {
			waiters = append(waiters, s.Queue(s.Ctx, l))
		}
		for i, waiter := range waiters {
			for _, later := range waiters[i:] {
				require.Empty(s.T, later)
			}
			s.Release(hold)
			require.ErrorIs(s.T, hold.Context().Err(), context.Canceled)
			next := s.Granted(waiter)
			require.Greater(s.T, next.Token(), hold.Token())
			hold = next
		}
	},

	"TryAcquire does not wait and leaves nothing": func(s *Scene) {
		a, b := s.New(s.Client()), s.New(s.Client())
		hold, err := a.TryAcquire(s.Ctx)
		require.NoError(s.T, err)
		for _, l := range []Locker{a, b} {
			_, err = l.TryAcquire(s.Ctx)
			require.ErrorIs(s.T, err, lock.ErrHeld)
			require.Equal(s.T, 1, s.Contenders())
		}
		s.Release(hold)
		_, err = b.TryAcquire(s.Ctx)
		require.NoError(s.T, err)
	},

	"a waiter whose session ended is not granted in its old place": func(s *Scene) {
		doomed := s.Client()
		hold := s.Acquire(s.New(s.Client()))
		second := s.Queue(s.Ctx, s.New(doomed))
		third := s.Queue(s.Ctx, s.New(s.Client()))
		doomed.Expire()
		s.Release(hold)
		hold = s.Granted(third)
		zktest.EventuallyEqual(s.T, 2, s.Contenders)
		zktest.Silent(s.T, second, Glance)
		s.Release(hold)
		s.Granted(second)
	},

	"a waiter whose node was deleted joins again": func(s *Scene) {
		hold := s.Acquire(s.New(s.Client()))
		before := s.Children(Path)
		second := s.Queue(s.Ctx, s.New(s.Client()))
		withSecond := s.Children(Path)
		third := s.Queue(s.Ctx, s.New(s.Client()))
		for _, name := range withSecond {
			if !slices.Contains(before, name) {
				require.NoError(s.T, s.Raw().Delete(s.Path(Path+"/"+name), -1))
			}
		}
		s.Release(hold)
		hold = s.Granted(third)
		zktest.Silent(s.T, second, Glance)
		s.Release(hold)
		s.Granted(second)
	},

	"a reconnect grants nothing and keeps the place": func(s *Scene) {
		holder, waiter := s.Client(), s.Client()
		hold := s.Acquire(s.New(holder))
		second := s.Queue(s.Ctx, s.New(waiter))
		line := s.Children(Path)
		listing := waiter.HoldRequest(faults.Lists(Path))
		zktest.Eventually(s.T, func() bool { // until a cut finds it asleep
			holder.Cut()
			waiter.Cut()
			return arrived(listing.Arrived())
		})
		waiter.Cut()
		listing.Release()
		zktest.Silent(s.T, second, Glance)
		require.Equal(s.T, line, s.Children(Path))
		require.NoError(s.T, hold.Context().Err())
		s.Release(hold)
		s.Granted(second)
	},

	"a hand-over waits for the releaser's guarded write": func(s *Scene) {
		client := s.Client()
		l := s.New(client)
		hold := s.Acquire(l)
		next := s.Queue(s.Ctx, l)
		paused := client.HoldRequest(faults.Creates("/late"))
		written := zktest.Go(func() error {
			_, err := client.Transact(s.Ctx, hold.Guard(), zkrecipes.CreateOp("/late", nil))
			return err
		})
		zktest.Receive(s.T, paused.Arrived())
		released := zktest.Go(func() error { return hold.Release(s.Ctx) })
		zktest.Silent(s.T, next, Glance)
		paused.Release()
		s.Granted(next)
		require.NoError(s.T, errors.Join(zktest.Receive(s.T, written), zktest.Receive(s.T, released)))
	},

	"holds never overlap under faults": func(s *Scene) {
		clients := []*zktest.Client{s.Client(), s.Client(), s.Client()}
		stop := zktest.Chaos{Seed: 1, NoExpiry: true}.Start(s.T, clients...)
		var inside atomic.Int32
		var newest atomic.Int64
		var workers sync.WaitGroup
		for worker := range 12 {
			workers.Go(func() {
				l := s.New(clients[worker%len(clients)])
				for round := range 40 {
					ctx, cancel := context.WithCancel(s.Ctx)
					if round%4 == 0 {
						time.AfterFunc(time.Duration(round)*100*time.Microsecond, cancel)
					}
					err := l.Do(ctx, func(_ context.Context, hold *lock.Hold) error {
						assert.EqualValues(s.T, 1, inside.Add(1))
						defer inside.Add(-1)
						assert.Greater(s.T, hold.Token(), newest.Swap(hold.Token()))
						_, err := clients[0].Read(s.Ctx, zkrecipes.StatQuery("/"))
						return err
					})
					cancel()
					if !errors.Is(err, context.Canceled) {
						assert.NoError(s.T, err)
					}
				}
			})
		}
		workers.Wait()
		s.T.Logf("%+v", stop())
		zktest.EventuallyEqual(s.T, 0, s.Contenders)
	},
}

func arrived(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	case <-time.After(Glance):
		return false
	}
}
