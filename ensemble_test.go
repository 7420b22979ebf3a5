package zkrecipes_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/lock"
	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

const defaultTimeout = 15 * time.Second

func acquire(t *testing.T, conn zkrecipes.Conn) *lock.Hold {
	t.Helper()
	hold, err := lock.New(conn, "/lock").Acquire(t.Context())
	require.NoError(t, err)
	return hold
}

// A follower without a leader answers pings, and with enableEagerACLCheck also refuses writes.
func TestARefusalFromAServerAloneRenewsNoLease(t *testing.T) {
	for _, code := range []wire.ErrCode{wire.ErrNoAuth, wire.ErrNoNode, wire.ErrInvalidACL, wire.ErrBadArguments, wire.ErrThrottled} {
		synctest.Test(t, func(t *testing.T) {
			server := zkrecipestest.NewServer(t)
			holder, relay := connectByRelay(t, server)
			hold := acquire(t, holder)
			time.Sleep(100 * time.Millisecond) // until it watches its node
			relay.set(func(request wire.RequestHeader, _ []byte) action {
				if request.Op == wire.OpSetData {
					return action{answer: true, code: code}
				}
				return action{answer: request.Op == wire.OpPing, drop: true}
			})
			go func() {
				for hold.Context().Err() == nil {
					_, _ = holder.Write(hold.Context(), zkrecipes.Txn{Repeatable: true, Ops: []zkrecipes.Op{zkrecipes.SetOp("/closed", nil, 0)}})
					select {
					case <-time.After(100 * time.Millisecond):
					case <-hold.Context().Done():
					}
				}
			}()
			select {
			case <-hold.Context().Done():
			case <-time.After(defaultTimeout * 31 / 32):
				t.Errorf("a hold outlived its session on code %d", code)
			}
		})
	}
}

func TestARefusalMayOvertakeOtherReplies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, relay := connectByRelay(t, zkrecipestest.NewServer(t))
		require.NoError(t, client.Sync(t.Context()))
		first := relay.to
		var overtaken []byte
		relay.set(func(request wire.RequestHeader, frame []byte) action {
			if request.Op == wire.OpSync {
				overtaken = slices.Clone(frame)
			}
			return action{drop: request.Op == wire.OpSync, answer: request.Op == wire.OpSetData, code: wire.ErrNoAuth}
		})
		read := zktest.Go(func() error { return client.Sync(t.Context()) })
		synctest.Wait()
		_, err := client.Write(zktest.Context(t), zkrecipes.Txn{Repeatable: true, Ops: []zkrecipes.Op{zkrecipes.SetOp("/closed", nil, 0)}})
		require.ErrorIs(t, err, zkrecipes.ErrNoAuth)
		relay.set(nil)
		require.Same(t, first, relay.to)
		writeFrame(first, overtaken)
		require.NoError(t, <-read)
	})
}

func TestARefusedProbeTriesAnotherConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		holder, relay := connectByRelay(t, zkrecipestest.NewServer(t))
		hold, first := acquire(t, holder), relay.to
		refusals := 0
		relay.set(func(request wire.RequestHeader, _ []byte) action {
			if request.Op != wire.OpMulti || relay.to != first {
				return action{}
			}
			refusals++
			return action{answer: true, code: wire.ErrMarshalling}
		})
		time.Sleep(2 * defaultTimeout)
		relay.set(nil)
		require.NoError(t, hold.Context().Err())
		require.Equal(t, 1, refusals)
	})
}

func TestACreateThatArrivesLateIsRemoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := zkrecipestest.NewServer(t)
		client, relay := connectByRelay(t, server)
		_, err := client.Create(t.Context(), "/lock", nil)
		require.NoError(t, err)
		var late []byte
		relay.set(func(request wire.RequestHeader, frame []byte) action {
			if late != nil || !request.Op.IsCreate() {
				return action{}
			}
			late = slices.Clone(frame)
			relay.to.Close()
			return action{drop: true}
		})
		hold := acquire(t, client)
		relay.inject(late)
		require.NoError(t, hold.Release(t.Context()))
		ctx, cancel := context.WithTimeout(t.Context(), defaultTimeout)
		defer cancel()
		_, err = lock.New(server.Connect(t), "/lock").Acquire(ctx)
		require.NoError(t, err)
	})
}

func TestThrottledRequestsAreRepeatedAfterAPauseOnTheSameConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, relay := connectByRelay(t, zkrecipestest.NewServer(t))
		_, err := client.Create(t.Context(), "/n", nil)
		require.NoError(t, err)
		hold, first, throttled := acquire(t, client), relay.to, 0
		relay.set(func(request wire.RequestHeader, _ []byte) action {
			throttled++
			return action{answer: request.Op != wire.OpPing, code: wire.ErrThrottled}
		})
		write := zktest.Go(func() error {
			_, err := client.Set(t.Context(), "/n", nil, 0)
			return err
		})
		read := zktest.Go(func() error { return client.Sync(t.Context()) })
		time.Sleep(3 * time.Second)
		relay.set(nil)
		require.NoError(t, <-write)
		require.NoError(t, <-read)
		require.Same(t, first, relay.to)
		require.Less(t, throttled, 50)
		require.NoError(t, hold.Context().Err())
	})
}

func TestASuspendEndsHoldsAndGuardsOnResume(t *testing.T) {
	for _, guardFirst := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			var slept atomic.Int64
			client := zkrecipestest.Connect(t, zkrecipes.WithWallClock(func(now time.Time) time.Time {
				return now.Add(time.Duration(slept.Load()))
			}))
			hold := acquire(t, client)
			slept.Add(int64(time.Second))
			time.Sleep(time.Minute)
			require.NoError(t, hold.Context().Err(), "a short one is like a blip")
			slept.Add(int64(defaultTimeout))
			if guardFirst {
				_, err := client.Transact(t.Context(), hold.Guard())
				require.ErrorIs(t, err, zkrecipes.ErrLost)
			} else {
				time.Sleep(300 * time.Millisecond)
			}
			require.ErrorIs(t, context.Cause(hold.Context()), zkrecipes.ErrLost)
			require.NoError(t, acquire(t, client).Context().Err())
		})
	}
}

// Pausing is not enough: the same burst would be throttled after each pause.
func TestManyCallersKeepAThrottlingServerBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, relay := connectByRelay(t, zkrecipestest.NewServer(t))
		relay.set(func(request wire.RequestHeader, _ []byte) action {
			if request.Op != wire.OpExists {
				return action{drop: request.Op == wire.OpPing}
			}
			return action{answer: true, code: wire.ErrNoNode, work: time.Millisecond}
		})
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		var answered atomic.Int64
		inParallel(64, func(int) {
			for ctx.Err() == nil {
				if _, _, err := client.Exists(ctx, "/n"); err == nil {
					answered.Add(1)
				}
			}
		})
		time.Sleep(time.Second)
		require.Greater(t, int(answered.Load()), 2400, "the server has time for 3,000")
	})
}

func TestASuspendEndsAHoldOnEitherServer(t *testing.T) {
	var slept atomic.Int64
	f := setUp(t, zkrecipes.WithWallClock(func(now time.Time) time.Time { return now.Round(0).Add(time.Duration(slept.Load())) }))
	hold := acquire(t, f)
	slept.Add(int64(time.Hour))
	zktest.Receive(t, hold.Context().Done())
	require.ErrorIs(t, context.Cause(hold.Context()), zkrecipes.ErrLost)
}
