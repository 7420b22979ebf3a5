package lock_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/holdtest"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/lock"
	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

func holderOf(t *testing.T, mu *lock.Lock) lock.Contender {
	holder, held, err := mu.Holder(t.Context())
	require.NoError(t, err)
	require.True(t, held)
	return holder
}

func TestBreakAsksWaitsAndOnlyThenForces(t *testing.T) {
	for _, obeys := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			clients := holdtest.Fleet(t, 2)
			hold, waiters := lineUp(t, t.Context(), clients...)
			if obeys {
				context.AfterFunc(hold.Context(), func() { _ = hold.Release(t.Context()) })
			}
			operator := lock.New(clients[1], path)
			holder, start := holderOf(t, operator), time.Now()
			forced, err := operator.Break(t.Context(), holder, time.Minute)
			require.NoError(t, err)
			require.Equal(t, []bool{!obeys, !obeys}, []bool{forced, time.Since(start) >= time.Minute})
			require.Equal(t, lock.ErrRevoked, context.Cause(hold.Context()))
			next := <-waiters[0]
			require.NoError(t, next.Err)

			forced, err = operator.Break(t.Context(), holder, 0)
			require.NoError(t, err)
			require.False(t, forced)
			require.NoError(t, next.Hold.Context().Err())
		})
	}
}

func TestBreakSparesALaterNodeOfTheSameName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := holdtest.Fleet(t, 1)[0]
		mu := lock.New(client, path)
		hold, _ := lineUp(t, t.Context(), client)
		earlier := holderOf(t, mu)
		require.NoError(t, hold.Release(t.Context()))
		client.Server.SweepContainers()
		lineUp(t, t.Context(), client)
		forced, err := mu.Break(t.Context(), earlier, time.Second)
		require.NoError(t, err)
		require.False(t, forced)
		later := holderOf(t, mu)
		require.Equal(t, earlier.Node, later.Node)
		require.False(t, later.Revoked)
		require.ErrorIs(t, mu.Revoke(t.Context(), lock.Contender{}), zkrecipes.ErrInvalidArgument)
	})
}

func TestARevokedMultiKeepsAllItsLocksUntilItReleases(t *testing.T) {
	for _, revoked := range []string{"/a", "/b"} {
		synctest.Test(t, func(t *testing.T) {
			client := zkrecipestest.Connect(t)
			hold, err := lock.NewMulti(client, []string{"/a", "/b"}).Acquire(t.Context())
			require.NoError(t, err)
			operator := lock.New(client.Server.Connect(t), revoked)
			require.NoError(t, operator.Revoke(t.Context(), holderOf(t, operator)))
			settle()
			require.Equal(t, lock.ErrRevoked, context.Cause(hold.Context()))
			require.True(t, holderOf(t, operator).Revoked)
			_, err = client.Transact(t.Context(), hold.Guards()...)
			require.NoError(t, err)
		})
	}
}

func TestAHolderThatHangsLosesTheLockAfterTheLongestHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clients := holdtest.Fleet(t, 2)
		err := lock.New(clients[0], path, lock.WithMaxHold(time.Minute)).Do(t.Context(), func(ctx context.Context, hold *lock.Hold) error {
			start := time.Now()
			_, err := lock.New(clients[1], path).Acquire(t.Context())
			require.NoError(t, err)
			require.Equal(t, time.Minute, time.Since(start).Truncate(time.Second))
			require.ErrorIs(t, context.Cause(ctx), zkrecipes.ErrLost)
			_, err = clients[0].Transact(t.Context(), hold.Guard())
			require.ErrorIs(t, err, zkrecipes.ErrLost)
			return nil
		})
		require.ErrorIs(t, err, zkrecipes.ErrLost)
		require.ErrorContains(t, err, "longer than 1m0s")
		for _, bad := range []lock.Option{lock.WithMaxHold(0), lock.WithData([]byte("__REVOKE__"))} {
			_, err = lock.New(clients[0], path, bad).Acquire(t.Context())
			require.ErrorIs(t, err, zkrecipes.ErrInvalidArgument)
		}
	})
}

func TestWaitingAndHoldingAreSpans(t *testing.T) {
	s := scene(t)
	recorder := tracetest.NewSpanRecorder()
	provider := trace.NewTracerProvider(trace.WithSpanProcessor(recorder))
	client := s.Client(zkrecipes.WithTracerProvider(provider))
	ctx, request := provider.Tracer("").Start(s.Ctx, "request")
	require.ErrorIs(t, lock.New(client, path).Do(ctx, func(ctx context.Context, _ *lock.Hold) error {
		_, work := provider.Tracer("").Start(ctx, "work")
		work.End()
		client.Expire()
		zktest.Receive(t, ctx.Done())
		return nil
	}), zkrecipes.ErrLost)
	zktest.EventuallyEqual(t, 3, func() int { return len(recorder.Ended()) })
	wait, work, hold := recorder.Ended()[0], recorder.Ended()[1], recorder.Ended()[2]
	require.Equal(t, []string{"zkrecipes.wait", "zkrecipes.hold"}, []string{wait.Name(), hold.Name()})
	require.Equal(t, request.SpanContext(), wait.Parent())
	require.Equal(t, request.SpanContext(), hold.Parent())
	require.Equal(t, hold.SpanContext(), work.Parent())
	require.Equal(t, codes.Error, hold.Status().Code)
}
