package semaphore_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/holdtest"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/lock"
	"github.com/zkrecipes/zkrecipes/semaphore"
)

const path = holdtest.Path

func TestMain(m *testing.M) { zktest.Main(m) }

func recipe(permits, spare int) holdtest.Recipe {
	return holdtest.Recipe{Spare: spare, New: func(conn zkrecipes.Conn) holdtest.Locker { return semaphore.New(conn, path, permits) }}
}

func scene(t *testing.T, permits int) *holdtest.Scene {
	t.Parallel()
	return holdtest.NewScene(t, zktest.New(t), recipe(permits, 0))
}

func TestHoldsOfTheLastPermit(t *testing.T) { holdtest.Run(t, recipe(3, 2)) }

func TestSimultaneousTriesDoNotOverAdmit(t *testing.T) {
	s := scene(t, 1)
	_, err := s.Client().Create(s.Ctx, path, nil, zkrecipes.WithParents())
	require.NoError(t, err)
	var creates, listings []*faults.Held
	var tries []<-chan error
	for range 2 {
		client := s.Client()
		create := client.HoldRequest(faults.Creates(path))
		tries = append(tries, zktest.Go(func() error {
			_, err := s.New(client).TryAcquire(s.Ctx)
			return err
		}))
		zktest.Receive(t, create.Arrived()) // it has looked, and seen the permit free
		creates = append(creates, create)
		listings = append(listings, client.HoldRequest(faults.Lists(path)))
	}
	for i, create := range creates {
		create.Release()
		zktest.Receive(t, listings[i].Arrived())
		zktest.EventuallyEqual(t, i+1, s.Contenders)
	}
	listings[1].Release()
	listings[0].Release()
	require.NoError(t, zktest.Receive(t, tries[0]))
	require.ErrorIs(t, zktest.Receive(t, tries[1]), semaphore.ErrHeld)
}

func TestDisagreementIsAnError(t *testing.T) {
	s := scene(t, 1)
	hold := s.Acquire(s.New(s.Client()))
	client := s.Client()
	_, err := semaphore.New(client, path, 3).Acquire(s.Ctx)
	require.ErrorIs(t, err, semaphore.ErrMismatch)
	require.ErrorContains(t, err, "3 permits, but one ahead of it has 1")
	_, err = lock.New(client, path, lock.Interop()).Acquire(s.Ctx)
	require.ErrorIs(t, err, semaphore.ErrMismatch)
	_, err = semaphore.New(client, path, 0).Acquire(s.Ctx)
	require.ErrorIs(t, err, zkrecipes.ErrInvalidArgument)
	s.Release(hold)
	s.Acquire(semaphore.New(client, path, 3))
}

func TestAnyHoldersReleaseWakesOnlyTheFirstWaiters(t *testing.T) {
	s := scene(t, 3)
	var holds []*semaphore.Hold
	for range 3 {
		holds = append(holds, s.Acquire(s.New(s.Client())))
	}
	var waiters []<-chan holdtest.Outcome
	var last *zktest.Client
	for range 5 {
		last = s.Client()
		waiters = append(waiters, s.Queue(s.Ctx, s.New(last)))
	}
	for i, hold := range []*semaphore.Hold{holds[1], holds[0], holds[2]} {
		zktest.Silent(t, waiters[i], holdtest.Glance)
		s.Release(hold)
		s.Granted(waiters[i])
	}
	require.NoError(t, last.Sync(s.Ctx))
	require.Zero(t, last.Events())
}

// Holders leave only once every permit is in use, so a missed wake-up hangs the test.
func TestEveryFreePermitIsUsedAndNoMore(t *testing.T) {
	const permits, workers, grants = 4, 16, 400
	s := scene(t, permits)
	clients := []*zktest.Client{s.Client(), s.Client(), s.Client()}
	zktest.Chaos{Seed: 3, NoExpiry: true}.Start(t, clients...)
	ctx, stop := context.WithCancel(s.Ctx)
	var inside atomic.Int32
	entered := make(chan chan struct{})
	var running sync.WaitGroup
	for worker := range workers {
		running.Go(func() {
			sem := s.New(clients[worker*worker%7%len(clients)])
			for round := 0; ctx.Err() == nil; round++ {
				waiting, cancel := context.WithCancel(ctx)
				if worker%4 == 0 {
					time.AfterFunc(time.Duration(round%20)*time.Millisecond, cancel)
				}
				err := sem.Do(waiting, func(context.Context, *semaphore.Hold) error {
					assert.LessOrEqual(t, inside.Add(1), int32(permits))
					defer inside.Add(-1)
					leave := make(chan struct{})
					select {
					case entered <- leave:
						<-leave
					case <-ctx.Done():
					}
					return nil
				})
				cancel()
				if !errors.Is(err, context.Canceled) {
					assert.NoError(t, err)
				}
			}
		})
	}
	var holders []chan struct{}
	for i := range grants {
		holders = append(holders, zktest.Receive(t, entered))
		if len(holders) == permits {
			for range 1 + i%3 {
				leaver := i % len(holders)
				close(holders[leaver])
				holders = append(holders[:leaver], holders[leaver+1:]...)
			}
		}
	}
	stop()
	for _, leave := range holders {
		close(leave)
	}
	running.Wait()
	zktest.EventuallyEqual(t, 0, s.Contenders)
}
