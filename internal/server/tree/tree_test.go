package tree

import (
	"cmp"
	"maps"
	"math"
	"net/netip"
	"slices"
	"testing"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

var anyone = &Caller{Session: 1}

func create(path string, mode zkconn.Mode) wire.Op {
	return wire.Op{Code: wire.OpCreate, Path: path, Mode: mode, ACL: zk.WorldACL(zk.PermAll)}
}

func remove(path string) wire.Op {
	return wire.Op{Code: wire.OpDelete, Path: path, Version: wire.AnyVersion}
}

func write(t *Tree, who *Caller, op wire.Op) (result wire.Result) {
	_, result.Err = t.Write(who, &op, 1, &result)
	return result
}

func read(t *Tree, who *Caller, code wire.OpCode, path string) (result wire.Result) {
	result.Err = t.Read(who, &wire.Op{Code: code, Path: path}, &result)
	return result
}

func multi(t *Tree, ops ...wire.Op) []wire.Result {
	results := make([]wire.Result, len(ops))
	t.Multi(anyone, ops, 1, results)
	return results
}

func TestSequenceCountsCreationsOnly(t *testing.T) {
	tree := New()
	multi(tree, create("/d", zkconn.Persistent), create("/d/a", zkconn.Persistent), remove("/d/a"), create("/d/a", zkconn.Persistent))
	require.Equal(t, "/d/0000000002", write(tree, anyone, create("/d/", zkconn.PersistentSequential)).Path)
	require.EqualValues(t, 4, read(tree, anyone, wire.OpExists, "/d").Stat.Cversion)
}

func TestSequenceSticksExceptWithinATransaction(t *testing.T) {
	tree, next := New(), create("/n", zkconn.PersistentSequential)
	tree.SetSequence("/", math.MaxInt32)
	results := multi(tree, next, next)
	require.Equal(t, "/n2147483647", results[0].Path)
	require.Equal(t, "/n-2147483648", results[1].Path)
	require.Equal(t, wire.ErrNodeExists, write(tree, anyone, next).Err)
	require.Equal(t, "/m2147483647", write(tree, anyone, create("/m", zkconn.PersistentSequential)).Path)
}

func TestFailedTransactionMarksWhereItFailed(t *testing.T) {
	require.Equal(t, []wire.Result{
		{Code: wire.OpError}, {Code: wire.OpError, Err: wire.ErrNoNode}, {Code: wire.OpError, Err: wire.ErrRuntimeInconsistency},
	}, multi(New(), create("/a", zkconn.Persistent), remove("/b"), remove("/a")))
}

func TestSystemNodesAreProtected(t *testing.T) {
	tree := New()
	for _, path := range []string{"/", systemPath, quotaPath, configPath} {
		require.Equal(t, wire.ErrBadArguments, write(tree, anyone, remove(path)).Err)
		require.Equal(t, wire.ErrNodeExists, write(tree, anyone, create(path, zkconn.Persistent)).Err)
	}
	require.Equal(t, []byte{}, read(tree, anyone, wire.OpGetData, configPath).Data)
	require.Equal(t, wire.ErrNoAuth, write(tree, anyone, wire.Op{Code: wire.OpSetData, Path: configPath}).Err)
}

func TestACLGivesEachCallerItsOwnRights(t *testing.T) {
	tree, owner, impostor := New(), &Caller{}, &Caller{}
	neighbour := &Caller{Addr: netip.MustParseAddr("192.0.2.7")}
	require.True(t, owner.Authenticate("digest", []byte("ann:1")))
	require.True(t, impostor.Authenticate("digest", []byte("ann:2")))

	op := create("/a", zkconn.Persistent)
	nearby := zk.ACL{Perms: zk.PermRead, Scheme: "ip", ID: "192.0.2.0/24"}
	op.ACL = append(zk.AuthACL(zk.PermAll), nearby, nearby)
	require.Equal(t, wire.ErrInvalidACL, write(tree, anyone, op).Err)
	require.Equal(t, wire.OK, write(tree, owner, op).Err)

	require.Equal(t, append(zk.DigestACL(zk.PermAll, "ann", "1"), nearby), read(tree, owner, wire.OpGetACL, "/a").ACL)
	require.Equal(t, "ann:x", read(tree, neighbour, wire.OpGetACL, "/a").ACL[0].ID)
	require.Equal(t, wire.ErrNoAuth, write(tree, neighbour, create("/a/b", zkconn.Persistent)).Err)
	require.Equal(t, wire.ErrNoAuth, read(tree, impostor, wire.OpGetData, "/a").Err)
	require.Equal(t, wire.ErrNoAuth, read(tree, impostor, wire.OpExists, "/a").Err)
}

// contents is all that a tree holds, its indexes included.
type contents struct {
	nodes                 map[string]Node
	children              map[string][]string
	ephemerals, sweepable int
}

func contentsOf(t *Tree) contents {
	c := contents{map[string]Node{}, map[string][]string{}, t.Ephemerals(), len(t.sweepable)}
	for path, n := range t.nodes {
		c.nodes[path], c.children[path] = n.Node, slices.Sorted(slices.Values(t.childNames(n)))
	}
	return c
}

var anyOp = rapid.Custom(func(t *rapid.T) wire.Op {
	path := rapid.SampledFrom([]string{"/a", "/b", "/a/a", "/a/b"}).Draw(t, "path")
	mode := rapid.SampledFrom([]zkconn.Mode{zkconn.Persistent, zkconn.Ephemeral, zkconn.EphemeralSequential, zkconn.Container}).Draw(t, "mode")
	set := wire.Op{Code: wire.OpSetData, Path: path, Data: []byte(path), Version: wire.AnyVersion}
	return rapid.SampledFrom([]wire.Op{create(path, mode), remove(path), set}).Draw(t, "op")
})

func TestFailuresChangeNothingAndSavedChangesRebuildTheTree(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tree, disk := New(), map[int64]Node{}
		tree.TrackChanges()
		t.Repeat(map[string]func(*rapid.T){
			"transaction": func(t *rapid.T) {
				before := contentsOf(tree)
				if multi(tree, rapid.SliceOfN(anyOp, 1, 4).Draw(t, "ops")...)[0].Code == wire.OpError {
					require.Equal(t, before, contentsOf(tree))
				}
			},
			"write": func(t *rapid.T) { write(tree, anyone, anyOp.Draw(t, "op")) },
			"clean up": func(t *rapid.T) {
				tree.EndSession(anyone.Session)
				tree.Sweep(1)
				require.Zero(t, tree.Ephemerals())
			},
			"save": func(t *rapid.T) {
				changed, deleted := tree.TakeUnsaved()
				for _, n := range changed {
					disk[n.ID] = n
				}
				for _, id := range deleted {
					delete(disk, id)
				}
				byID := func(a, b Node) int { return cmp.Compare(a.ID, b.ID) }
				restored, err := Restore(tree.Zxid(), slices.SortedFunc(maps.Values(disk), byID))
				require.NoError(t, err)
				require.Equal(t, contentsOf(tree), contentsOf(restored))
				tree = restored
			},
		})
	})
}

func TestRestoreRefusesABrokenHierarchy(t *testing.T) {
	for _, nodes := range [][]Node{nil, {{Path: "/a"}}, {{Path: "/"}, {Path: "/a/b"}}, {{Path: "/"}, {Path: "/"}}} {
		_, err := Restore(1, nodes)
		require.Error(t, err)
	}
}
