package follow_test

import (
	"context"
	"fmt"
	"iter"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
)

func TestMain(m *testing.M) { zktest.Main(m) }

// watchKey creates /key with "1", and returns a check of the reader's next state and a way to change it.
func watchKey(t *testing.T, env *zktest.Env, reader *zktest.Client) (expect, set func(string)) {
	writer := env.DirectClient()
	ctx, cancel := context.WithTimeout(t.Context(), zktest.Patience)
	t.Cleanup(cancel)
	_, err := writer.Create(ctx, "/key", []byte("1"))
	require.NoError(t, err)
	next, stop := iter.Pull(reader.WatchNode(ctx, "/key"))
	t.Cleanup(stop)
	expect = func(want string) {
		t.Helper()
		state, _ := next()
		require.NoError(t, state.Err)
		require.Equal(t, want, fmt.Sprintf("%s stale=%t", state.Data, state.Stale))
	}
	expect("1 stale=false")
	return expect, func(data string) {
		_, err := writer.Set(ctx, "/key", []byte(data), zkrecipes.AnyVersion)
		require.NoError(t, err)
	}
}

// The watch has fired, so nothing is left that the lost connection could reset.
func TestIsStaleWhenTheOutageBeginsDuringARead(t *testing.T) {
	env := zktest.New(t)
	reader := env.Client()
	expect, set := watchKey(t, env, reader)

	reader.RefuseNew()
	reader.CutBefore(faults.Reads("/key"))
	set("2")
	expect("1 stale=true")
	reader.Expire()
	reader.Heal()
	expect("2 stale=false")
}

func TestIsStaleWhenTheOutageBeginsWhileTheLoopIsBusy(t *testing.T) {
	env := zktest.New(t)
	reader := env.Client()
	expect, set := watchKey(t, env, reader)

	set("2")
	_, err := reader.Read(zktest.Context(t), zkrecipes.SyncQuery()) // behind the event
	require.NoError(t, err)
	reader.Refuse()
	zktest.Eventually(t, func() bool { return reader.State() != zkrecipes.Connected })
	expect("1 stale=true")
	reader.Heal()
	expect("2 stale=false")
}

func TestIsNotStaleWhenATreeWatchLeavesItsPath(t *testing.T) {
	env := zktest.New(t)
	reader, tree := env.Client(), zkrecipes.NewWatcher()
	expect, set := watchKey(t, env, reader)
	_, err := reader.Read(zktest.Context(t), zkrecipes.TreeQuery("/key", tree))
	require.NoError(t, err)

	tree.Close()
	zktest.EventuallyEqual(t, 0, env.Watches)
	set("2")
	expect("2 stale=false")
}
