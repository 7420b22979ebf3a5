package twophase_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/testing/contend"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/twophase"
	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

// slowPrepare reserves only when it is let go, whatever its context says.
func slowPrepare(r *resource) (began <-chan struct{}, letGo func()) {
	preparing, proceed := make(chan struct{}), make(chan struct{})
	r.prepare = func(_ context.Context, tx twophase.Transaction) error {
		close(preparing)
		<-proceed
		r.note("reserved", tx)
		return nil
	}
	return preparing, sync.OnceFunc(func() { close(proceed) })
}

func TestOneProcessServesANameAtATime(t *testing.T) {
	for _, restart := range []bool{false, true} {
		env := zktest.New(t)
		a := newResource(t, "a")
		newResource(t, "b").serve(env.Client())
		began, letGo := slowPrepare(a)
		defer letGo()
		stopOld := a.serve(env.Client())
		verdict := propose(zktest.Context(t), env.Client(), "x")
		zktest.Receive(t, began)
		a.serve(env.Client())
		if restart {
			go stopOld()
		}
		zktest.Silent(t, verdict, 200*time.Millisecond)
		letGo()
		if err := zktest.Receive(t, verdict); !restart || err == nil {
			require.NoError(t, err)
			a.await("x", "prepare reserved commit")
		} else {
			a.await("x", "prepare reserved abort")
		}
		awaitTidy(t, env)
	}
}

func TestAbortFollowsAPrepareThatOutlastedItsSession(t *testing.T) {
	env := zktest.New(t)
	a, old := newResource(t, "a"), env.Client()
	newResource(t, "b").serve(env.Client())
	began, letGo := slowPrepare(a)
	defer letGo()
	stopOld := a.serve(old)
	verdict := propose(zktest.Context(t), env.Client(), "x")
	zktest.Receive(t, began)
	a.serve(env.Client())
	old.Expire()
	require.ErrorIs(t, zktest.Receive(t, verdict), twophase.ErrAborted)
	awaitTidy(t, env)
	require.NoError(t, retry.Do(zktest.Context(t), retry.Unapplied, func() error { return old.Sync(zktest.Context(t)) }))
	go stopOld()
	letGo()
	a.await("x", "prepare abort reserved abort")
}

func TestALateParticipantWorksOffABacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backlog := 2500
		if os.Getenv("ZKRECIPES_TEST_FULL") != "1" {
			backlog = 100
			twophase.LimitHandlers(t, 16)
		}
		server := zkrecipestest.NewServer(t)
		connect := func() zkrecipes.Conn {
			client := server.Connect(t)
			client.Link.SetDelay(2 * time.Millisecond)
			return client
		}
		newResource(t, "a").serve(connect())
		coordinator, verdicts := connect(), make([]<-chan error, backlog)
		for i := range verdicts {
			verdicts[i] = propose(t.Context(), coordinator, fmt.Sprint(i))
			if (i+1)%(backlog/25) == 0 {
				time.Sleep(2 * time.Second / 25)
			}
		}
		began := time.Now()
		newResource(t, "b").serve(connect())
		for _, verdict := range verdicts {
			require.NoError(t, <-verdict)
		}
		t.Logf("all committed after %v", time.Since(began))
		require.Less(t, time.Since(began), 2*time.Second)
	})
}

func TestALaterFormatIsRefused(t *testing.T) {
	ctx, client := zktest.Context(t), zktest.New(t).DirectClient()
	_, err := client.Transact(ctx,
		zkrecipes.CreateOp(path+"/transactions/x", []byte(`{"format":2}`), zkrecipes.WithParents()),
		zkrecipes.CreateOp(path+"/transactions/x/vote-a", nil),
		zkrecipes.CreateOp(path+"/participants/a/x", nil, zkrecipes.WithParents()))
	require.NoError(t, err)
	require.ErrorIs(t, idle(client).Run(ctx), zkrecipes.ErrUnsupported)
}

func TestANilOptionIsRefused(t *testing.T) {
	require.ErrorIs(t, <-propose(t.Context(), zktest.New(t).DirectClient(), "x", nil), zkrecipes.ErrInvalidArgument)
}

func idle(conn zkrecipes.Conn) *twophase.Participant {
	nothing := func(context.Context, twophase.Transaction) error { return nil }
	return twophase.NewParticipant(conn, path, "a", twophase.Handlers{Prepare: nothing, Commit: nothing, Abort: nothing})
}

func TestAFailingWrapperIsNotHammered(t *testing.T) {
	contend.IsPaced(t, func(_ *testing.T, conn zkrecipes.Conn) contend.Call { return idle(conn).Run })
	contend.IsPaced(t, func(_ *testing.T, conn zkrecipes.Conn) contend.Call {
		return func(ctx context.Context) error { return <-propose(ctx, conn, "x") }
	})
}

func TestANilConnectionIsRefused(t *testing.T) {
	require.ErrorIs(t, <-propose(t.Context(), nil, "x"), zkrecipes.ErrInvalidArgument)
	require.ErrorIs(t, idle(nil).Run(t.Context()), zkrecipes.ErrInvalidArgument)
}

// editVote waits for a transaction, and writes the vote of "a" in it.
func editVote(t *testing.T, env *zktest.Env, text string) (dir string) {
	zktest.EventuallyEqual(t, 1, func() int { return len(env.Children(path + "/transactions")) })
	dir = path + "/transactions/" + env.Children(path + "/transactions")[0]
	_, err := env.Raw().Set(env.Path(dir+"/vote-a"), []byte(text), zkrecipes.AnyVersion)
	require.NoError(t, err)
	return dir
}

func TestAVoteThatWasEditedIsNoYes(t *testing.T) {
	env := zktest.New(t)
	a := newResource(t, "a")
	newResource(t, "b").serve(env.Client())
	began, letGo := slowPrepare(a)
	a.serve(env.Client())
	defer letGo()
	verdict := propose(zktest.Context(t), env.Client(), "x")
	zktest.Receive(t, began)
	editVote(t, env, "no")
	require.ErrorIs(t, zktest.Receive(t, verdict), twophase.ErrAborted)
	letGo()
	a.await("x", "prepare reserved abort")
}

// interposed calls before ahead of each write that stores the text.
type interposed struct {
	zkrecipes.Conn
	text   string
	before func()
}

func (c *interposed) Write(ctx context.Context, txn zkrecipes.Txn) (zkrecipes.Commit, error) {
	if slices.ContainsFunc(txn.Ops, func(op zkrecipes.Op) bool { return string(op.Data) == c.text }) {
		c.before()
	}
	return c.Conn.Write(ctx, txn)
}

func TestAbortFollowsAPrepareWhoseTransactionVanishedBeforeTheVote(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	a, operator := newResource(t, "a"), env.DirectClient()
	a.serve(&interposed{env.Client(), "yes", func() {
		assert.NoError(t, operator.DeleteAll(ctx, path+"/transactions"))
	}})
	require.ErrorIs(t, zktest.Receive(t, propose(ctx, env.Client(), "x")), twophase.ErrAborted)
	a.await("x", "prepare abort")
}

func TestAParticipantRefusesToServeBesideOneThatHoldsNoElection(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	marking, overtaken := make(chan struct{}), make(chan struct{})
	conn := &interposed{env.Client(), "preparing", func() {
		close(marking)
		<-overtaken
	}}
	stopped := zktest.Go(func() error { return idle(conn).Run(ctx) })
	proposing, cancel := context.WithCancel(ctx)
	verdict := propose(proposing, env.Client(), "x")
	defer func() {
		cancel()
		<-verdict
	}()
	zktest.Receive(t, marking)
	dir := editVote(t, env, "preparing")
	close(overtaken)
	zktest.Eventually(t, func() bool { return len(stopped) > 0 || len(verdict) > 0 })
	require.Equal(t, []string{"vote-a", "vote-b"}, env.Children(dir), "the other's transaction is left alone")
	require.ErrorIs(t, zktest.Receive(t, stopped), zkrecipes.ErrUnsupported)
}

func TestManyParticipantsCostFewRoundTrips(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const roundTrip = 10 * time.Millisecond
		client := zkrecipestest.Connect(t)
		var names []string
		for i := range 40 {
			names = append(names, fmt.Sprint(i))
			newResource(t, names[i]).serve(client)
		}
		coordinator := twophase.NewCoordinator(client, path)
		_, err := coordinator.Run(t.Context(), []byte("first"), names...)
		require.NoError(t, err)
		time.Sleep(time.Second)
		client.Link.SetDelay(roundTrip)
		began := time.Now()
		_, err = coordinator.Run(t.Context(), []byte("second"), names...)
		require.NoError(t, err)
		t.Logf("%d round trips", time.Since(began)/roundTrip)
		require.Less(t, time.Since(began), 20*roundTrip)
	})
}

// deaf never hears that a hold is lost, like a process whose event is late.
type deaf struct{ zkrecipes.Conn }

func (deaf) Hold(context.Context, *zkrecipes.OwnedNode, zkrecipes.OnLoss) (context.Context, error) {
	return context.Background(), nil
}

func TestASuccessorIsNotTakenForAnEarlierRelease(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	a, operator := newResource(t, "a"), env.DirectClient()
	a.serve(deaf{env.Client()})
	_, err := twophase.NewCoordinator(operator, path).Run(ctx, nil, "a")
	require.NoError(t, err)
	awaitTidy(t, env)
	_, err = operator.Transact(ctx,
		zkrecipes.DeleteOp(path+"/servers/a/"+env.Children(path + "/servers/a")[0], zkrecipes.AnyVersion),
		zkrecipes.CreateOp(path+"/transactions/x", []byte(`{"participants":["a"],"session":"1"}`+"\nx")),
		zkrecipes.CreateOp(path+"/transactions/x/vote-a", nil),
		zkrecipes.SetOp(path+"/transactions/x/vote-a", []byte("preparing"), 0),
		zkrecipes.CreateOp(path+"/participants/a/x", nil))
	require.NoError(t, err)
	a.await("x", "abort")
}
