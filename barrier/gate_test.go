package barrier_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/barrier"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/lock"
)

func TestMain(m *testing.M) { zktest.Main(m) }

const (
	path   = "/barriers/b"
	moment = 100 * time.Millisecond
)

func start(ctx context.Context, call func(context.Context) error) <-chan error {
	return zktest.Go(func() error { return call(ctx) })
}

func briefly(t *testing.T, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(t.Context(), moment)
	defer cancel()
	return call(ctx)
}

func succeed(t *testing.T, calls ...<-chan error) {
	t.Helper()
	for _, call := range calls {
		require.NoError(t, zktest.Receive(t, call))
	}
}

// disturb cuts a waiter and then expires it, and checks that it waits on.
func disturb(t *testing.T, client *zktest.Client, waiting <-chan error) {
	t.Helper()
	for _, strike := range []func(){client.Cut, client.Expire} {
		strike()
		require.NoError(t, client.Sync(zktest.Context(t)))
		zktest.Silent(t, waiting, moment)
	}
}

func TestOnlyRemovalOpensTheGate(t *testing.T) {
	ctx, env := zktest.Context(t), zktest.New(t)
	keeper, waiter := env.Client(), env.Client()
	gate := barrier.New(keeper, path)
	require.NoError(t, gate.Wait(ctx))
	require.NoError(t, gate.Set(ctx))
	require.NoError(t, gate.Set(ctx))
	require.ErrorIs(t, briefly(t, gate.Wait), context.DeadlineExceeded)
	zktest.EventuallyEqual(t, 0, env.Watches)

	waiting := start(ctx, barrier.New(waiter, path).Wait)
	zktest.EventuallyEqual(t, 1, env.Watches)
	_, err := keeper.Set(ctx, path, []byte("192.0.2.1"), zkrecipes.AnyVersion) // as Curator writes
	require.NoError(t, err)
	disturb(t, waiter, waiting)
	require.NoError(t, gate.Remove(ctx))
	require.NoError(t, gate.Remove(ctx))
	succeed(t, waiting)
}

func TestABriefOpeningIsNotMissed(t *testing.T) {
	ctx, env := zktest.Context(t), zktest.New(t)
	gate, waiter := barrier.New(env.Client(), path), env.Client()
	require.NoError(t, gate.Set(ctx))
	waiting := start(ctx, barrier.New(waiter, path).Wait)
	zktest.EventuallyEqual(t, 1, env.Watches)
	held := waiter.HoldRequest(faults.Reads(path))
	require.NoError(t, gate.Remove(ctx))
	zktest.Receive(t, held.Arrived())
	require.NoError(t, gate.Set(ctx))
	held.Release()
	succeed(t, waiting)
}

func TestALostReplyDoesNotOpenTheNextGate(t *testing.T) {
	ctx, env := zktest.Context(t), zktest.New(t)
	gate, opener := barrier.New(env.Client(), path), env.Client()
	require.NoError(t, gate.Set(ctx))
	opener.RefuseNew()
	lost := opener.LoseReply(faults.Deletes(path))
	removing := start(ctx, barrier.New(opener, path).Remove)
	zktest.Receive(t, lost)
	require.NoError(t, gate.Set(ctx))
	opener.Heal()
	succeed(t, removing)
	require.Contains(t, env.Nodes(), path)
}

// An errgroup ends its context with another call's error as the cause.
func TestTheCauseOfAnEndedContextIsNoAnswer(t *testing.T) {
	client := zktest.New(t).Client()
	gate, double := barrier.New(client, path), barrier.NewDouble(client, path, 2)
	for _, cause := range []error{zkrecipes.ErrNoNode, zkrecipes.ErrNodeExists, zkrecipes.ErrSessionExpired} {
		ctx, cancel := context.WithCancelCause(t.Context())
		cancel(cause)
		for _, call := range []func(context.Context) error{gate.Set, gate.Remove, gate.Wait, double.Enter} {
			require.ErrorIs(t, zktest.Receive(t, start(ctx, call)), context.Canceled)
		}
	}
}

func TestAGateOnALocksDirectoryStaysClosed(t *testing.T) {
	ctx, env := zktest.Context(t), zktest.New(t)
	client := env.Client()
	gate := barrier.New(client, path)
	require.NoError(t, lock.New(client, path).Do(ctx, func(ctx context.Context, _ *lock.Hold) error { return gate.Set(ctx) }))
	require.NoError(t, lock.New(client, "/swept").Do(ctx, func(context.Context, *lock.Hold) error { return nil }))
	env.SweepContainers("/swept")
	require.ErrorIs(t, briefly(t, gate.Wait), context.DeadlineExceeded)
	require.NoError(t, gate.Remove(ctx))
	require.NoError(t, gate.Wait(ctx))
}

func TestAGateDeletesNothingThatOthersStored(t *testing.T) {
	ctx, env := zktest.Context(t), zktest.New(t)
	client := env.Client()
	_, err := client.Create(ctx, path, []byte("100"), zkrecipes.WithParents())
	require.NoError(t, err)
	require.ErrorIs(t, barrier.New(client, path).Remove(ctx), barrier.ErrMismatch)
	require.ErrorIs(t, barrier.New(client, path).Set(ctx), barrier.ErrMismatch)
	require.ErrorIs(t, barrier.New(client, "/barriers").Remove(ctx), zkrecipes.ErrNotEmpty)
	require.Contains(t, env.Nodes(), path)
}
