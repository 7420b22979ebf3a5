package zkrecipes_test

import (
	"context"
	"testing"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// hold creates a node in /line whose name no other session can have, and holds it.
func (f fixture) hold(onLoss zkrecipes.OnLoss) (node *zkrecipes.OwnedNode, held context.Context) {
	f.t.Helper()
	session, err := f.Session(f.ctx)
	require.NoError(f.t, err)
	results, err := f.Transact(f.ctx, zkrecipes.CreateOp("/line/lock-"+session.Name()+"-", nil,
		zkrecipes.WithMode(zkrecipes.EphemeralSequential), zkrecipes.WithContainerParent()))
	require.NoError(f.t, err)
	held, err = f.Hold(f.ctx, results[0].Node, onLoss)
	require.NoError(f.t, err)
	return results[0].Node, held
}

func TestAReleaseTellsItsOwnDeleteFromAnOperators(t *testing.T) {
	for name, c := range map[string]struct {
		before func(f fixture, path string)
		lost   bool
	}{
		"plain":        {func(fixture, string) {}, false},
		"lost reply":   {func(f fixture, path string) { f.LoseReply(faults.Deletes(path)) }, false},
		"lost request": {func(f fixture, path string) { f.CutBefore(faults.Deletes(path)) }, false},
		"deleted unseen": {func(f fixture, path string) {
			held := f.HoldRequest(faults.Deletes(path))
			go func() {
				<-held.Arrived()
				_ = f.env.Raw().Delete(f.env.Path(path), -1)
				f.Cut()
				held.Release()
			}()
		}, true},
		"expired unseen": {func(f fixture, _ string) {
			f.goAway()
			f.Expire()
			f.Heal()
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			node, _ := f.hold(zkrecipes.KeepOnLoss)
			c.before(f, node.Path())
			require.NoError(t, f.Release(f.ctx, node))
			require.Equal(t, c.lost, node.Lost())
		})
	}
}

func TestAnAnnouncedReleaseShowsItsSiblingFirstOrGoesWithoutIt(t *testing.T) {
	f := setUp(t)
	node, _ := f.hold(zkrecipes.RemoveOnLoss)
	watcher := zkrecipes.NewWatcher()
	defer watcher.Close()
	_, err := f.Read(f.ctx, zkrecipes.StatQuery("/line/done").Watched(watcher), zkrecipes.DataQuery(node.Path()).Watched(watcher))
	require.NoError(t, err)
	node.AnnounceRelease("done")
	require.NoError(t, f.Release(f.ctx, node))
	require.NoError(t, f.Sync(f.ctx))
	events, _ := watcher.Take()
	require.Equal(t, []zkrecipes.Event{{Type: zkrecipes.NodeCreated, Path: "/line/done"}, {Type: zkrecipes.NodeDeleted, Path: node.Path()}}, events)

	node, _ = f.hold(zkrecipes.RemoveOnLoss)
	f.create("/line/done", "a user's")
	node.AnnounceRelease("done")
	require.NoError(t, f.Release(f.ctx, node))
	require.Equal(t, []string{"done"}, f.env.Children("/line"))
	require.False(t, node.Lost())
}

func TestAHolderHearsThatItIsAskedToLetGo(t *testing.T) {
	f := setUp(t)
	node, held := f.hold(zkrecipes.RemoveOnLoss)
	asked := make(chan struct{})
	node.OnRevoke(func() { close(asked) })
	_, err := f.env.Raw().Set(f.env.Path(node.Path()), []byte(zkconn.RevokeRequest), -1)
	require.NoError(t, err)
	zktest.Receive(t, asked)
	require.NoError(t, held.Err())
}

func TestDataSetOnALocksDirectoryOutlivesTheSweep(t *testing.T) {
	f := setUp(t)
	node, _ := f.hold(zkrecipes.RemoveOnLoss)
	_, err := f.Set(f.ctx, "/line", []byte("balance"), zkrecipes.AnyVersion)
	require.NoError(t, err)
	require.NoError(t, f.Release(f.ctx, node))
	require.NoError(t, f.Delete(f.ctx, f.create("/unused/a", "", zkrecipes.WithContainerParent()), zkrecipes.AnyVersion))
	f.env.SweepContainers("/unused")

	data, _, err := f.Get(f.ctx, "/line")
	require.NoError(t, err)
	require.Equal(t, "balance", string(data))
	children, err := f.Children(f.ctx, "/line")
	require.NoError(t, err)
	require.Empty(t, children)

	child := f.create("/line/child", "")
	require.ErrorIs(t, f.Delete(f.ctx, "/line", zkrecipes.AnyVersion), zkrecipes.ErrNotEmpty)
	require.NoError(t, f.Delete(f.ctx, child, zkrecipes.AnyVersion))
	require.NoError(t, f.Delete(f.ctx, "/line", zkrecipes.AnyVersion))
	require.Empty(t, f.env.Nodes())
}

func TestOnlyExactReceiptsAreHidden(t *testing.T) {
	f := setUp(t)
	f.create("/.zkrecipes-receipt-mine", "")
	children, err := f.Children(f.ctx, "/")
	require.NoError(t, err)
	require.Equal(t, []string{".zkrecipes-receipt-mine"}, children)
}

func TestHiddenChildrenGoWithTheirNode(t *testing.T) {
	f := setUp(t)
	for _, remove := range []func() error{
		func() error { return f.Delete(f.ctx, "/n", zkrecipes.AnyVersion) },
		func() error { return f.DeleteAll(f.ctx, "/n") },
	} {
		line := zpath.Join("/n", zpath.TurnsName)
		f.create(line+"/turn-", "", zkrecipes.WithMode(zkrecipes.PersistentSequential), zkrecipes.WithParents())
		_, err := f.env.Raw().Create(f.env.Path(zpath.Join("/n", zpath.KeepName)), nil, 0, unreadable)
		require.NoError(t, err)
		held := f.HoldRequest(faults.Deletes(line))
		removed := zktest.Go(remove)
		zktest.Receive(t, held.Arrived())
		_, err = f.env.Raw().Create(f.env.Path(line+"/turn-late"), nil, zk.FlagEphemeral, zk.WorldACL(zk.PermAll))
		require.NoError(t, err)
		held.Release()
		require.NoError(t, zktest.Receive(t, removed))
		require.Empty(t, f.env.Nodes())
	}
}
