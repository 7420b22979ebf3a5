package zkrecipes_test

import (
	"iter"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
)

func TestWatchNodeFollowsEverySettledState(t *testing.T) {
	f := setUp(t)
	writer := on(t, f.env)
	next, stop := iter.Pull(f.WatchNode(f.ctx, "/a/b"))
	expect := func(exists bool, data string, stale bool) {
		t.Helper()
		got, _ := next()
		require.NoError(t, got.Err)
		require.Equal(t, []bool{exists, stale}, []bool{got.Exists, got.Stale})
		require.Equal(t, data, string(got.Data))
	}
	expect(false, "", false)
	writer.create("/a/b", "", zkrecipes.WithParents())
	expect(true, "", false)

	// The change falls in an outage, and the link breaks again as the watch is restored.
	f.goAway()
	expect(true, "", true)
	_, err := writer.Set(f.ctx, "/a/b", []byte("new"), zkrecipes.AnyVersion)
	require.NoError(t, err)
	f.LoseReply(faults.Reads("/a/b"))
	f.Heal()
	expect(true, "new", false)

	require.NoError(t, writer.DeleteAll(f.ctx, "/a"))
	expect(false, "", false)
	stop()
	zktest.EventuallyEqual(t, 0, f.env.Watches)
}

func TestAWatchEndsWithItsReason(t *testing.T) {
	f := setUp(t)
	f.create("/secret", "", zkrecipes.WithNodeACL(zkrecipes.WorldACL(zkrecipes.PermAdmin)))
	var last error
	for state := range f.WatchNode(f.ctx, "/secret") {
		last = state.Err
	}
	require.ErrorIs(t, last, zkrecipes.ErrNoAuth)
	for state := range f.WatchChildren(f.ctx, "/") {
		require.NoError(t, f.Close())
		last = state.Err
	}
	require.ErrorIs(t, last, zkrecipes.ErrClosed)
}

func TestTreeAndPlainWatchesShareAPath(t *testing.T) {
	f := setUp(t)
	f.create("/dir", "")
	children, stop := iter.Pull(f.WatchChildren(f.ctx, "/dir"))
	defer stop()
	expect := func(names ...string) {
		t.Helper()
		got, _ := children()
		for got.Stale || len(got.Names) != len(names) {
			got, _ = children()
			require.NoError(t, f.ctx.Err())
		}
		require.Equal(t, names, got.Names)
	}
	expect()
	tree, plain := zkrecipes.NewWatcher(), zkrecipes.NewWatcher()
	defer plain.Close()
	_, err := f.Read(f.ctx, zkrecipes.TreeQuery("/dir", tree), zkrecipes.DataQuery("/dir").Watched(plain))
	require.NoError(t, err)

	f.create("/dir/a", "")
	expect("a")
	_, err = f.Set(f.ctx, "/dir", nil, zkrecipes.AnyVersion)
	require.NoError(t, err)
	f.create("/dir/b", "")
	expect("a", "b")
	events, reset := tree.Take()
	require.False(t, reset)
	require.Equal(t, []zkrecipes.Event{
		{Type: zkrecipes.NodeCreated, Path: "/dir/a"}, {Type: zkrecipes.NodeDataChanged, Path: "/dir"}, {Type: zkrecipes.NodeCreated, Path: "/dir/b"},
	}, events)
	events, _ = plain.Take()
	require.Equal(t, []zkrecipes.Event{{Type: zkrecipes.NodeDataChanged, Path: "/dir"}}, events)

	tree.Close()
	zktest.EventuallyEqual(t, 0, f.env.Watches)
	f.create("/dir/c", "")
	expect("a", "b", "c")
}
