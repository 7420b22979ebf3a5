package tree

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

func TestWhichWatchesAChangeFires(t *testing.T) {
	var ws Watches[string]
	ws.AfterRead("data", &wire.Op{Code: wire.OpGetData, Path: "/a", Watch: true}, wire.OK)
	ws.AfterRead("children", &wire.Op{Code: wire.OpGetChildren, Path: "/a", Watch: true}, wire.OK)
	ws.AfterRead("exists", &wire.Op{Code: wire.OpExists, Path: "/a/b", Watch: true}, wire.ErrNoNode)
	ws.AfterRead("failed", &wire.Op{Code: wire.OpGetData, Path: "/a/b", Watch: true}, wire.ErrNoNode)
	ws.Apply("persistent", &wire.Op{Code: wire.OpAddWatch, Path: "/a", WatchKind: wire.WatchPersistent})
	ws.Apply("recursive", &wire.Op{Code: wire.OpAddWatch, Path: "/", WatchKind: wire.WatchRecursive})
	fired := func(event zkconn.EventType, path string) (watchers []string) {
		ws.Trigger(&Change{Type: event, Path: path}, func(w string) { watchers = append(watchers, w) })
		slices.Sort(watchers)
		return slices.Compact(watchers)
	}

	require.Equal(t, []string{"exists", "recursive"}, fired(zkconn.NodeCreated, "/a/b"))
	require.Equal(t, []string{"children", "persistent"}, fired(zkconn.NodeChildrenChanged, "/a"))
	require.Empty(t, fired(zkconn.NodeChildrenChanged, "/"))
	require.Equal(t, []string{"data", "persistent", "recursive"}, fired(zkconn.NodeDataChanged, "/a"))
	require.Equal(t, []string{"persistent", "recursive"}, fired(zkconn.NodeDeleted, "/a"))

	removal := &wire.Op{Code: wire.OpRemoveWatches, Path: "/a", WatchKind: wire.WatchAny}
	require.Equal(t, wire.OK, ws.Apply("persistent", removal))
	require.Equal(t, wire.ErrNoWatcher, ws.Apply("persistent", removal))
	ws.Forget("recursive")
	require.Zero(t, ws.Len())
	require.Empty(t, ws.data.byPath)
}

func TestResumeReportsWhatWasMissed(t *testing.T) {
	tree := New()
	write(tree, anyone, create("/old", zkconn.Persistent))
	lastSeen := tree.Zxid()
	write(tree, anyone, create("/new", zkconn.Persistent))

	var ws Watches[string]
	missed := ws.Resume("w", tree, &wire.SetWatches{
		RelativeZxid: lastSeen,
		Data:         []string{"/old", "/new", "/gone"},
		Exist:        []string{"/old", "/gone"},
		Child:        []string{"/old", "/", "/gone"},
	})
	for i, change := range missed {
		missed[i] = Change{Type: change.Type, Path: change.Path}
	}

	require.Equal(t, []Change{
		{Type: zkconn.NodeDataChanged, Path: "/new"}, {Type: zkconn.NodeDeleted, Path: "/gone"},
		{Type: zkconn.NodeCreated, Path: "/old"},
		{Type: zkconn.NodeChildrenChanged, Path: "/"}, {Type: zkconn.NodeDeleted, Path: "/gone"},
	}, missed)
	require.Equal(t, 3, ws.Len())
}
