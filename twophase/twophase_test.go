package twophase_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/twophase"
)

func TestUnanimousVotesCommit(t *testing.T) {
	ctx, env := zktest.Context(t), zktest.New(t)
	a, b := pair(t, env)
	client, verdicts := env.Client(), map[string]<-chan error{}
	for i := range 30 {
		payload := fmt.Sprint("line\n\xff", i)
		verdicts[payload] = propose(ctx, client, payload)
	}
	for payload, verdict := range verdicts {
		require.NoError(t, zktest.Receive(t, verdict))
		a.await(payload, "prepare commit")
		b.await(payload, "prepare commit")
	}
	awaitTidy(t, env)
}

func TestARefusalAbortsAndInterruptsOthers(t *testing.T) {
	env := zktest.New(t)
	a, b, preparing := newResource(t, "a"), newResource(t, "b"), make(chan struct{})
	a.prepare = func(ctx context.Context, _ twophase.Transaction) error {
		close(preparing)
		<-ctx.Done()
		return ctx.Err()
	}
	b.prepare = func(context.Context, twophase.Transaction) error {
		<-preparing
		return errors.New("out of stock")
	}
	a.serve(env.Client())
	b.serve(env.Client())
	err := zktest.Receive(t, propose(zktest.Context(t), env.Client(), "x"))
	require.ErrorIs(t, err, twophase.ErrAborted)
	require.ErrorContains(t, err, `"b" refused: out of stock`)
	a.await("x", "prepare abort")
	b.await("x", "prepare abort")
	awaitTidy(t, env)
}

func TestAMissingVoteAbortsAndLeavesNothing(t *testing.T) {
	env := zktest.New(t)
	client, a := env.Client(), newResource(t, "a")
	err := zktest.Receive(t, propose(zktest.Context(t), client, "nobody", twophase.WithTimeout(500*time.Millisecond)))
	require.ErrorIs(t, err, twophase.ErrAborted)
	require.ErrorContains(t, err, `no vote from "a"`)
	awaitTidy(t, env)

	a.serve(env.Client())
	ctx, cancel := context.WithCancel(zktest.Context(t))
	verdict := propose(ctx, client, "x")
	a.await("x", "prepare")
	cancel()
	require.ErrorIs(t, zktest.Receive(t, verdict), twophase.ErrAborted)
	a.await("x", "prepare abort")
	awaitTidy(t, env)
}

func TestAnAbortWaitsForOneWhoDiedWhilePreparing(t *testing.T) {
	env := zktest.New(t)
	a := newResource(t, "a")
	a.prepare = func(ctx context.Context, _ twophase.Transaction) error {
		<-ctx.Done()
		return ctx.Err()
	}
	stop := a.serve(env.Client())
	ctx, cancel := context.WithCancel(zktest.Context(t))
	verdict := propose(ctx, env.Client(), "x")
	a.await("x", "prepare")
	stop()
	cancel()
	require.ErrorIs(t, zktest.Receive(t, verdict), twophase.ErrAborted)
	a.serve(env.Client())
	a.await("x", "prepare abort")
	awaitTidy(t, env)
}

func TestParticipantsAbortWithoutTheCoordinator(t *testing.T) {
	for name, timeout := range map[string]time.Duration{"dead": time.Hour, "hung": time.Second} {
		t.Run(name, func(t *testing.T) {
			env := zktest.New(t)
			a, b := pair(t, env)
			client := env.Client(zkrecipes.WithSessionTimeout(20 * time.Second))
			held := client.HoldRequest(faults.Creates("/decision"))
			verdict := propose(zktest.Context(t), client, "x", twophase.WithTimeout(timeout))
			zktest.Receive(t, held.Arrived())
			if name == "dead" {
				client.Refuse()
				client.Expire()
			}
			a.await("x", "prepare abort")
			b.await("x", "prepare abort")
			held.Release()
			client.Heal()
			require.Error(t, zktest.Receive(t, verdict))
			awaitTidy(t, env)
		})
	}
}

func TestACommitAndATimeoutRaceForOneDecision(t *testing.T) {
	for _, commitWins := range []bool{true, false} {
		env := zktest.New(t)
		a, b, participants := newResource(t, "a"), newResource(t, "b"), env.Client()
		a.serve(participants)
		b.serve(participants)
		atCommit, resume := make(chan struct{}), make(chan struct{})
		coordinator := pausingConn{Conn: env.Client(), beforeCommit: func() {
			close(atCommit)
			<-resume
		}}
		abort := participants.HoldRequest(faults.Creates("/decision"))
		verdict := propose(zktest.Context(t), coordinator, "x", twophase.WithTimeout(time.Second))
		zktest.Receive(t, atCommit)
		zktest.Receive(t, abort.Arrived())
		if !commitWins {
			abort.Release()
			a.await("x", "prepare abort")
		}
		close(resume)
		err := zktest.Receive(t, verdict)
		abort.Release()
		awaitTidy(t, env)
		require.Equal(t, commitWins, requireAgreement(t, "x", err, a, b))
	}
}

// pausingConn stands for a process that freezes as it commits, deadlines and all.
type pausingConn struct {
	zkrecipes.Conn
	beforeCommit func()
}

func (c pausingConn) Write(ctx context.Context, txn zkrecipes.Txn) (zkrecipes.Commit, error) {
	if string(txn.Ops[0].Data) == "commit" {
		c.beforeCommit()
		ctx = context.WithoutCancel(ctx)
	}
	return c.Conn.Write(ctx, txn)
}

func TestTheDecisionStaysUntilAllHaveAcknowledged(t *testing.T) {
	ctx, env := zktest.Context(t), zktest.New(t)
	a, b := newResource(t, "a"), newResource(t, "b/é %")
	var attempts atomic.Int64
	var repaired atomic.Bool
	b.finish = func() error {
		attempts.Add(1)
		if !repaired.Load() {
			return errors.New("disk full")
		}
		return nil
	}
	a.serve(env.Client())
	stop := b.serve(env.Client())
	id, err := twophase.NewCoordinator(env.Client(), path).Run(ctx, []byte("x"), a.name, b.name)
	require.NoError(t, err)
	zktest.Eventually(t, func() bool { return attempts.Load() > 1 }, "a second attempt")
	stop()
	a.await("x", "prepare commit")

	observer := twophase.NewCoordinator(env.Client(), path)
	waiting := zktest.Go(func() error { return observer.Wait(ctx, id) })
	zktest.Silent(t, waiting, 100*time.Millisecond)
	outcome, err := observer.Outcome(ctx, id)
	require.NoError(t, err)
	require.Equal(t, twophase.Committed, outcome)

	before := attempts.Load()
	repaired.Store(true)
	b.serve(env.Client())
	require.NoError(t, zktest.Receive(t, waiting))
	require.Equal(t, before+1, attempts.Load())
	_, err = observer.Outcome(ctx, id)
	require.ErrorIs(t, err, zkrecipes.ErrNoNode)
	awaitTidy(t, env)
}

func TestAParticipantOutlastsTheRetryPolicy(t *testing.T) {
	const patience = 300 * time.Millisecond
	ctx, env := zktest.Context(t), zktest.New(t)
	a, b, mayVote := newResource(t, "a"), newResource(t, "b"), make(chan struct{})
	b.prepare = func(context.Context, twophase.Transaction) error {
		<-mayVote
		return nil
	}
	impatient := env.Client(zkrecipes.WithRetryPolicy(zkrecipes.RetryPolicy{GiveUpAfter: patience}))
	a.serve(impatient)
	b.serve(env.Client())
	verdicts := propose(ctx, env.Client(), "x")
	zktest.Eventually(t, func() bool { return a.history("x") != "" }, "the first call")
	impatient.Refuse()
	for range 2 {
		require.ErrorIs(t, impatient.Sync(ctx), zkrecipes.ErrConnectionLost)
	}
	close(mayVote)
	impatient.Heal()
	verdict := zktest.Receive(t, verdicts)
	awaitTidy(t, env)
	requireAgreement(t, "x", verdict, a, b)
}

// An errgroup ends its context with another call's error as the cause.
func TestAParticipantStopsWhateverEndedItsContext(t *testing.T) {
	client := zktest.New(t).Client()
	ctx, cancel := context.WithCancelCause(zktest.Context(t))
	fail := func(context.Context, twophase.Transaction) error {
		cancel(zkrecipes.ErrNoNode)
		return errors.New("stopping")
	}
	participant := twophase.NewParticipant(client, path, "a", twophase.Handlers{Prepare: fail, Commit: fail, Abort: fail})
	running := zktest.Go(func() error { return participant.Run(ctx) })
	require.ErrorIs(t, zktest.Receive(t, propose(ctx, client, "x")), context.Canceled)
	require.ErrorIs(t, zktest.Receive(t, running), context.Canceled)
}

func TestAMistypedIdIsNotAFinishedTransaction(t *testing.T) {
	ctx, env := zktest.Context(t), zktest.New(t)
	client, a := env.Client(), newResource(t, "a")
	a.finish = func() error { return errors.New("not yet") }
	a.serve(client)
	coordinator := twophase.NewCoordinator(client, path)
	id, err := coordinator.Run(ctx, nil, "a")
	require.NoError(t, err)
	outcome, err := coordinator.Outcome(ctx, " "+strings.ToUpper(id)+"\r\n")
	require.NoError(t, err)
	require.Equal(t, twophase.Committed, outcome)
	require.ErrorIs(t, coordinator.Wait(ctx, id[1:]), zkrecipes.ErrInvalidArgument)
	require.ErrorIs(t, twophase.NewCoordinator(client, "").Wait(ctx, id), zkrecipes.ErrInvalidPath)
}

func TestBadInputIsRefused(t *testing.T) {
	ctx, env := zktest.Context(t), zktest.New(t)
	client := env.Client()
	for _, names := range [][]string{nil, {""}, {"a", "a"}, {"\xff"}, make([]string, twophase.MaxParticipants+1)} {
		_, err := twophase.NewCoordinator(client, path).Run(ctx, nil, names...)
		require.ErrorIs(t, err, zkrecipes.ErrInvalidArgument)
	}
	require.ErrorIs(t, <-propose(ctx, client, "x", twophase.WithTimeout(0)), zkrecipes.ErrInvalidArgument)
	require.ErrorIs(t, <-propose(ctx, client, string(make([]byte, 1<<20))), zkrecipes.ErrTooLarge)
	require.ErrorIs(t, twophase.NewParticipant(client, path, "a", twophase.Handlers{}).Run(ctx), zkrecipes.ErrInvalidArgument)
	_, err := twophase.NewCoordinator(client, "").Run(ctx, nil, "a")
	require.ErrorIs(t, err, zkrecipes.ErrInvalidPath)
	require.Empty(t, env.Nodes())
}

func TestTheMostParticipantsCommit(t *testing.T) {
	if os.Getenv("ZKRECIPES_TEST_FULL") != "1" {
		t.Skip("runs when ZKRECIPES_TEST_FULL=1")
	}
	env := zktest.New(t)
	client, names := env.DirectClient(), make([]string, twophase.MaxParticipants)
	resources := make([]*resource, len(names))
	for i := range names {
		names[i] = fmt.Sprint("shard-", i)
		resources[i] = newResource(t, names[i])
		resources[i].serve(client)
	}
	_, err := twophase.NewCoordinator(client, path).Run(zktest.Context(t), []byte("x"), names...)
	require.NoError(t, err)
	awaitTidy(t, env)
	requireAgreement(t, "x", err, resources...)
}
