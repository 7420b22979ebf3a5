package nodecache_test

import (
	"iter"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/nodecache"
	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

func TestMain(m *testing.M) { zktest.Main(m) }

func open(t *testing.T, conn zkrecipes.Conn, path string) *nodecache.Cache {
	t.Helper()
	cache, err := nodecache.Open(zktest.Context(t), conn, path)
	require.NoError(t, err)
	t.Cleanup(func() { cache.Close() })
	return cache
}

func create(t *testing.T, client *zktest.Direct, path, data string) {
	t.Helper()
	_, err := client.Create(zktest.Context(t), path, []byte(data), zkrecipes.WithParents())
	require.NoError(t, err)
}

func set(t *testing.T, client *zktest.Direct, path, data string) {
	t.Helper()
	_, err := client.Set(zktest.Context(t), path, []byte(data), zkrecipes.AnyVersion)
	require.NoError(t, err)
}

func describe(node nodecache.Node) string {
	text := "absent"
	if node.Exists {
		text = "=" + string(node.Data)
	}
	if node.Stale {
		text += " stale"
	}
	return text
}

func await(t *testing.T, cache *nodecache.Cache, want string) {
	t.Helper()
	zktest.EventuallyEqual(t, want, func() string { return describe(cache.Get()) })
}

func TestAbsentAndEmptyDiffer(t *testing.T) {
	client := zktest.New(t).DirectClient()
	cache := open(t, client, "/key")
	require.Equal(t, "absent", describe(cache.Get()))
	create(t, client, "/key", "")
	await(t, cache, "=")
}

func TestFollowsDeletionOfItsParentsAndWritesNothing(t *testing.T) {
	env := zktest.New(t)
	reader := env.Client()
	writer := env.DirectClient(zkrecipes.WithDigest("owner", "secret"),
		zkrecipes.WithACL(zkrecipes.CreatorACL(zkrecipes.PermAll), zkrecipes.WorldACL(zkrecipes.PermRead)))
	wrote := reader.CutBefore(faults.AnyWrite())
	cache := open(t, reader, "/a/b/c")
	for _, data := range []string{"1", "2", "3"} {
		create(t, writer, "/a/b/c", data)
		await(t, cache, "="+data)
		require.NoError(t, writer.DeleteAll(zktest.Context(t), "/a"))
		await(t, cache, "absent")
	}
	require.Empty(t, env.Nodes())
	zktest.Silent(t, wrote, 1)
}

func TestIsStaleInAnOutageAndCatchesUp(t *testing.T) {
	env := zktest.New(t)
	reader, writer := env.Client(), env.DirectClient()
	create(t, writer, "/key", "1")
	cache := open(t, reader, "/key")

	reader.Refuse()
	await(t, cache, "=1 stale")
	set(t, writer, "/key", "2")
	reader.Expire()
	lost := reader.LoseReply(faults.Reads("/key"))
	reader.Heal()
	zktest.Receive(t, lost)
	await(t, cache, "=2")
	set(t, writer, "/key", "3")
	await(t, cache, "=3")
}

// The watch has fired, so nothing is left that the lost connection could reset.
func TestIsStaleWhenTheOutageBeginsDuringARead(t *testing.T) {
	env := zktest.New(t)
	reader, writer := env.Client(), env.DirectClient()
	create(t, writer, "/key", "1")
	cache := open(t, reader, "/key")

	reader.RefuseNew()
	reader.CutBefore(faults.Reads("/key"))
	set(t, writer, "/key", "2")
	await(t, cache, "=1 stale")
	reader.Heal()
	await(t, cache, "=2")
}

func TestSyncOutlastsARetryPolicyThatGivesUp(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	reader := env.Client(zkrecipes.WithRetryPolicy(zkrecipes.RetryPolicy{GiveUpAfter: time.Second}))
	writer := env.DirectClient()
	create(t, writer, "/key", "1")
	cache := open(t, reader, "/key")

	reader.RefuseNew()
	reader.CutBefore(faults.Syncs("/key"))
	synced := zktest.Go(func() error { return cache.Sync(ctx) })
	await(t, cache, "=1 stale")
	set(t, writer, "/key", "2")
	zktest.Silent(t, synced, 1200*time.Millisecond)
	require.NoError(t, cache.Get().Err)
	reader.Heal()
	require.NoError(t, zktest.Receive(t, synced))
	require.Equal(t, "=2", describe(cache.Get()))
}

func TestSyncShowsEarlierWritesAndGetStaysOffTheNetwork(t *testing.T) {
	env := zktest.New(t)
	reader, writer := env.Client(), env.DirectClient()
	create(t, writer, "/key", "")
	cache := open(t, reader, "/key")
	for _, data := range []string{"a", "b", "c", "d", "e"} {
		set(t, writer, "/key", data)
		require.NoError(t, cache.Sync(zktest.Context(t)))
		requests := reader.Requests()
		require.Equal(t, data, string(cache.Get().Data))
		require.Equal(t, requests, reader.Requests())
	}
}

func TestReportsAMissingPermissionAndRecovers(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	reader, owner := env.Client(), env.DirectClient(zkrecipes.WithDigest("owner", "secret"))
	create(t, owner, "/key", "1")
	_, err := nodecache.Open(ctx, reader, "/key")
	require.ErrorIs(t, err, zkrecipes.ErrNoAuth)

	allow := func(acl ...zkrecipes.ACL) {
		_, err := owner.SetACL(ctx, "/key", append(acl, zkrecipes.CreatorACL(zkrecipes.PermAll)), zkrecipes.AnyVersion)
		require.NoError(t, err)
	}
	allow(zkrecipes.WorldACL(zkrecipes.PermRead))
	cache := open(t, reader, "/key")
	allow()
	reader.Cut()
	zktest.Eventually(t, func() bool { return cache.Get().Err != nil })
	require.ErrorIs(t, cache.Get().Err, zkrecipes.ErrNoAuth)
	require.Equal(t, "=1 stale", describe(cache.Get()))

	allow(zkrecipes.WorldACL(zkrecipes.PermRead))
	await(t, cache, "=1")
	require.NoError(t, cache.Get().Err)
}

func TestClosingEndsWatchWithTheReason(t *testing.T) {
	for _, closed := range []string{"cache", "client"} {
		t.Run(closed, func(t *testing.T) {
			env := zktest.New(t)
			client := env.DirectClient()
			cache := open(t, client, "/key")
			next, stop := iter.Pull(cache.Watch(zktest.Context(t)))
			defer stop()
			last, _ := next()
			if closed == "cache" {
				cache.Close()
			} else {
				client.Close()
			}
			for node, ok := next(); ok; node, ok = next() {
				last = node
			}
			require.True(t, last.Stale)
			require.ErrorIs(t, last.Err, zkrecipes.ErrClosed)
			require.ErrorIs(t, cache.Sync(zktest.Context(t)), zkrecipes.ErrClosed)
			zktest.EventuallyEqual(t, 0, env.Watches)
		})
	}
}

func TestOpenRefusesABadPath(t *testing.T) {
	_, err := nodecache.Open(zktest.Context(t), zktest.New(t).DirectClient(), "key")
	require.ErrorIs(t, err, zkrecipes.ErrInvalidPath)
}

func TestSyncIsTrueAfterTheServerHidAWrite(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	writer := env.DirectClient()
	create(t, writer, "/key", "0")
	cache := open(t, env.DirectClient(), "/key")
	allow := func(perms int32) {
		_, err := env.Raw().SetACL(env.Path("/key"), zk.WorldACL(perms), zkrecipes.AnyVersion)
		require.NoError(t, err)
	}
	allow(zk.PermAll &^ zk.PermRead)
	set(t, writer, "/key", "hidden")
	allow(zk.PermAll)
	set(t, writer, "/key", "1")
	require.NoError(t, cache.Sync(ctx))
	require.Equal(t, "=1", describe(cache.Get()))
	set(t, writer, "/key", "2")
	await(t, cache, "=2")

	allow(zk.PermAll &^ zk.PermRead)
	require.ErrorIs(t, cache.Sync(ctx), zkrecipes.ErrNoAuth)
}

func TestCatchesUpByItselfAfterTheServerDroppedItsWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const timeout = 4 * time.Second
		reader := zkrecipestest.Connect(t, zkrecipes.WithSessionTimeout(timeout))
		cache := open(t, reader, "/key")
		_, err := reader.Server.Connect(t, zkrecipes.WithDigest("owner", "secret")).Create(t.Context(), "/key", nil)
		require.NoError(t, err)
		time.Sleep(timeout)
		require.ErrorIs(t, cache.Get().Err, zkrecipes.ErrNoAuth)
	})
}
