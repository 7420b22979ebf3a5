package twophase_test

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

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
