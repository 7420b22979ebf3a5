package zkrecipes_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
)

func TestNodeHelpers(t *testing.T) {
	f := setUp(t)
	require.Equal(t, "/a/b", f.create("/a/b", "one", zkrecipes.WithParents()))
	require.Equal(t, "/a/0000000001", f.create("/a/", "", zkrecipes.WithMode(zkrecipes.PersistentSequential)))
	f.create("/a/e", "", zkrecipes.WithMode(zkrecipes.Ephemeral))
	require.Equal(t, f.SessionID(), f.stat("/a/e").EphemeralOwner)

	stat, err := f.Set(f.ctx, "/a/b", []byte("two"), 0)
	require.NoError(t, err)
	require.NoError(t, f.Sync(f.ctx))
	data, read, err := f.Get(f.ctx, "/a/b")
	require.NoError(t, err)
	require.Equal(t, "two", string(data))
	require.Equal(t, stat, read)
	names, err := f.Children(f.ctx, "/a")
	require.NoError(t, err)
	require.Equal(t, []string{"0000000001", "b", "e"}, names)

	require.ErrorIs(t, f.Delete(f.ctx, "/a/b", 0), zkrecipes.ErrBadVersion)
	require.NoError(t, f.Delete(f.ctx, "/a/b", 1))
	_, exists, err := f.Exists(f.ctx, "/a/b")
	require.NoError(t, err)
	require.False(t, exists)
}

func TestContainersAndTTLNodesAreReaped(t *testing.T) {
	f := setUp(t)
	f.create("/box", "", zkrecipes.WithMode(zkrecipes.Container))
	require.NoError(t, f.Delete(f.ctx, f.create("/box/x", ""), zkrecipes.AnyVersion))
	f.env.SweepContainers("/box")
	f.env.SweepContainers(f.create("/ttl-", "", zkrecipes.WithMode(zkrecipes.PersistentSequential), zkrecipes.WithTTL(time.Millisecond)))
	for _, options := range [][]zkrecipes.CreateOption{
		{zkrecipes.WithTTL(0)}, {zkrecipes.WithMode(99)}, {zkrecipes.WithTTL(time.Hour), zkrecipes.WithMode(zkrecipes.Ephemeral)},
	} {
		_, err := f.Create(f.ctx, "/bad", nil, options...)
		require.ErrorIs(t, err, zkrecipes.ErrInvalidArgument)
	}
}

func TestErrorsHaveAClassAnOperationAndAPath(t *testing.T) {
	f := setUp(t)
	_, _, err := f.Get(f.ctx, "/missing")
	require.EqualError(t, err, `zkrecipes: get "/missing": node does not exist`)
	require.ErrorIs(t, err, zk.ErrNoNode)
	require.True(t, zkrecipes.IsState(err))

	_, err = f.Transact(f.ctx, zkrecipes.CreateOp("/x/y", nil, zkrecipes.WithParents()), zkrecipes.CheckOp("/x/y", 7))
	failure, _ := errors.AsType[*zkrecipes.Error](err)
	require.Equal(t, &zkrecipes.Error{Op: "check", Path: "/x/y", Index: 1, Err: zkrecipes.ErrBadVersion}, failure)
	require.Empty(t, f.env.Nodes(), "a failed transaction leaves no parents")

	f.goAway()
	ctx, cancel := context.WithTimeout(f.ctx, 10*time.Millisecond)
	defer cancel()
	_, err = f.Create(ctx, "/x", nil)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.ErrorIs(t, err, zkrecipes.ErrConnectionLost)
	require.True(t, zkrecipes.IsRecoverable(err))
	f.Heal()
	require.NoError(t, f.Sync(f.ctx))
	require.Empty(t, f.env.Nodes(), "a withdrawn write never runs")

	require.NoError(t, f.Close())
	err = f.Sync(f.ctx)
	require.ErrorIs(t, err, zkrecipes.ErrClosed)
	require.True(t, zkrecipes.IsFatal(err))
}

func TestAContextsCauseDoesNotPassForTheServersAnswer(t *testing.T) {
	f := setUp(t)
	_, _, sibling := f.Get(f.ctx, "/missing")
	ctx, cancel := context.WithCancelCause(f.ctx)
	cancel(sibling)
	_, _, err := f.Exists(ctx, "/")
	require.ErrorIs(t, err, context.Canceled)
	require.NotErrorIs(t, err, zkrecipes.ErrNoNode)
	require.ErrorContains(t, err, "/missing")
	require.True(t, zkrecipes.IsRecoverable(err))
}

func TestTheFirstCreateMakesTheChroot(t *testing.T) {
	f := setUp(t)
	client, err := zkrecipes.Connect(f.ctx, f.env.Addr()+"/deep/app")
	require.NoError(t, err)
	defer client.Close()
	_, err = client.Create(f.ctx, "/a/b", nil)
	require.ErrorIs(t, err, zkrecipes.ErrNoNode)
	created, err := client.Create(f.ctx, "/a", nil)
	require.NoError(t, err)
	require.Equal(t, "/a", created)
	require.Equal(t, []string{"/deep", "/deep/app", "/deep/app/a"}, f.env.Nodes())
}

func TestWithCredentialsNodesAndParentsAreCreatorOnly(t *testing.T) {
	f := setUp(t, zkrecipes.WithDigest("app", "secret"))
	f.create("/a/b", "", zkrecipes.WithParents())
	own := zkrecipes.DigestACL(zkrecipes.PermAll, "app", "secret")
	for _, path := range []string{"/a", "/a/b"} {
		acl, _, err := f.GetACL(f.ctx, path)
		require.NoError(t, err)
		require.Equal(t, []zkrecipes.ACL{own}, acl)
	}
	stranger := f.env.Client()
	_, _, err := stranger.Get(f.ctx, "/a")
	require.ErrorIs(t, err, zkrecipes.ErrNoAuth)
	_, err = f.SetACL(f.ctx, "/a", []zkrecipes.ACL{own, zkrecipes.WorldACL(zkrecipes.PermRead)}, 0)
	require.NoError(t, err)
	_, _, err = stranger.Get(f.ctx, "/a")
	require.NoError(t, err)
}

func TestDeleteAll(t *testing.T) {
	f := setUp(t)
	var ops []zkrecipes.Op
	for i := range 700 {
		ops = append(ops, zkrecipes.CreateOp(fmt.Sprintf("/top/%d/%d/leaf", i%300, i), nil, zkrecipes.WithParents()))
	}
	_, err := f.Transact(f.ctx, ops...)
	require.NoError(t, err)
	f.create("/topmost", "")
	other := f.env.Client()
	racing := zktest.Go(func() error { return other.DeleteAll(f.ctx, "/top/7") })
	require.NoError(t, f.DeleteAll(f.ctx, "/top"))
	require.NoError(t, zktest.Receive(t, racing))
	require.NoError(t, f.DeleteAll(f.ctx, "/top"))
	require.Equal(t, []string{"/topmost"}, f.env.Nodes())
	require.NoError(t, f.DeleteAll(f.ctx, "/"))
	require.Zero(t, f.stat("/").NumChildren)
}

func TestDeleteGuaranteedOutlivesItsContextAndSession(t *testing.T) {
	f := setUp(t)
	f.create("/doomed", "")
	f.goAway()
	ctx, cancel := context.WithCancel(f.ctx)
	cancel()
	require.ErrorIs(t, f.DeleteGuaranteed(ctx, "/doomed"), context.Canceled)
	f.Expire()
	f.Heal()
	zktest.Eventually(t, func() bool { return len(f.env.Nodes()) == 0 })
}

func TestAReleaseSparesAnotherSessionsNodeOfTheSameName(t *testing.T) {
	f := setUp(t)
	f.create("/member", "", zkrecipes.WithMode(zkrecipes.Ephemeral))
	other := on(t, f.env)
	require.NoError(t, other.Delete(f.ctx, "/member", zkrecipes.AnyVersion))
	other.create("/member", "", zkrecipes.WithMode(zkrecipes.Ephemeral))
	require.NoError(t, f.DeleteGuaranteed(f.ctx, "/member"))
	require.Equal(t, other.SessionID(), f.stat("/member").EphemeralOwner)
}

func TestASwapStaysConditionalAtVersionMinusOne(t *testing.T) {
	f := on(t, zktest.NewEmbedded(t))
	f.create("/n", "")
	require.NoError(t, f.env.Server.SetVersion(f.env.Path("/n"), -1))
	_, err := f.Transact(f.ctx, zkrecipes.SwapOps("/n", nil, -1)...)
	require.NoError(t, err)
	_, err = f.Transact(f.ctx, zkrecipes.SwapOps("/n", nil, -1)...)
	require.ErrorIs(t, err, zkrecipes.ErrBadVersion)
}

func TestOversizeFailsOnlyItsCaller(t *testing.T) {
	f := setUp(t, zkrecipes.WithMaxReplySize(1_100_000))
	states, stop := record(f)
	defer stop()
	f.create("/big", strings.Repeat("x", 1_040_000))
	_, err := f.Set(f.ctx, "/big", make([]byte, 1_100_000), zkrecipes.AnyVersion)
	require.ErrorIs(t, err, zkrecipes.ErrTooLarge)

	for range 2 {
		var ops []zkrecipes.Op
		for range 200 {
			ops = append(ops, zkrecipes.CreateOp("/big/"+strings.Repeat("n", 3000), nil, zkrecipes.WithMode(zkrecipes.PersistentSequential)))
		}
		_, err = f.Transact(f.ctx, ops...)
		require.NoError(t, err)
	}
	results, err := f.Read(f.ctx, zkrecipes.DataQuery("/big"), zkrecipes.DataQuery("/big"), zkrecipes.ChildrenQuery("/big"))
	require.NoError(t, err)
	require.Len(t, results[0].Data, 1_040_000)
	require.Len(t, results[1].Data, 1_040_000)
	require.ErrorIs(t, results[2].Err, zkrecipes.ErrTooLarge)
	require.Equal(t, zkrecipes.Connected, <-states)
	require.Empty(t, states, "the connection stayed")
}

func TestARequestOverTheServersLimitIsNotRetriedForever(t *testing.T) {
	f := setUp(t, zkrecipes.WithMaxRequestSize(4<<20))
	f.create("/n", "")
	_, err := f.Set(f.ctx, "/n", make([]byte, 1_100_000), zkrecipes.AnyVersion)
	require.ErrorIs(t, err, zkrecipes.ErrTooLarge)
	require.ErrorContains(t, err, "jute.maxbuffer")
	require.Zero(t, f.stat("/n").Version)

	_, err = f.Write(f.ctx, zkrecipes.Txn{Repeatable: true, Ops: []zkrecipes.Op{
		zkrecipes.CreateOp("/e", make([]byte, 1_100_000), zkrecipes.WithMode(zkrecipes.Ephemeral)),
	}})
	require.ErrorIs(t, err, zkrecipes.ErrTooLarge)
}

func TestARequestOverTheServersLimitSparesItsNeighbours(t *testing.T) {
	f := setUp(t, zkrecipes.WithMaxRequestSize(4<<20))
	f.goAway() // so that both leave together
	oversized := f.start(f.ctx, zkrecipes.CreateOp("/large", make([]byte, 1_100_000)))
	zktest.Silent(t, oversized, 100*time.Millisecond)
	neighbour := f.start(f.ctx, zkrecipes.CreateOp("/medium", make([]byte, 20_000)))
	zktest.Silent(t, neighbour, 100*time.Millisecond)
	f.Heal()
	require.NoError(t, zktest.Receive(t, neighbour))
	require.ErrorIs(t, zktest.Receive(t, oversized), zkrecipes.ErrTooLarge)
}

func TestEphemeralPathsAreBoundedByWhatStillExists(t *testing.T) {
	f := setUp(t, zkrecipes.WithMaxRequestSize(8<<10))
	prefix := "/" + strings.Repeat("e", 1000)
	var err error
	var last string
	for range 20 {
		var created string
		created, err = f.Create(f.ctx, prefix, nil, zkrecipes.WithMode(zkrecipes.EphemeralSequential))
		if err == nil {
			last = created
		}
	}
	require.ErrorIs(t, err, zkrecipes.ErrTooLarge)
	require.NoError(t, f.env.Raw().Delete(f.env.Path(last), -1))
	f.create(prefix, "", zkrecipes.WithMode(zkrecipes.EphemeralSequential))
}
