package pathcache_test

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/pathcache"
	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

func setReadable(t *testing.T, env *zktest.Env, path string, readable bool) {
	t.Helper()
	perms := int32(zk.PermAll)
	if !readable {
		perms &^= zk.PermRead
	}
	_, err := env.Raw().SetACL(env.Path(path), zk.WorldACL(perms), zkrecipes.AnyVersion)
	require.NoError(t, err)
}

func TestSyncShowsWhatTheServerHid(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	reader, writer := env.DirectClient(), env.DirectClient()
	write(t, writer, create("/p/a/b", "0"))
	cache := open(t, reader, "/p", pathcache.WithDepth(2))
	expect := func(want string, unreadable ...string) {
		t.Helper()
		require.NoError(t, cache.Sync(ctx))
		snapshot := cache.Snapshot()
		require.Equal(t, want, describe(snapshot))
		require.Equal(t, unreadable, slices.Collect(snapshot.Unreadable()))
		if unreadable == nil {
			require.NoError(t, snapshot.Err)
		} else {
			require.ErrorIs(t, snapshot.Err, pathcache.ErrIncomplete)
			require.ErrorContains(t, snapshot.Err, "/p/"+unreadable[0])
		}
	}
	setReadable(t, env, "/p/a/b", false)
	write(t, writer, set("/p/a/b", "hidden"))
	setReadable(t, env, "/p/a/b", true)
	expect("a= a/b=hidden")

	before := cache.Snapshot()
	setReadable(t, env, "/p/a/b", false)
	expect("a=", "a/b")
	require.ErrorIs(t, slices.Collect(cache.Snapshot().Since(before))[0].Err, zkrecipes.ErrNoAuth)
	write(t, writer, remove("/p/a/b"))
	expect("a=")

	write(t, env.DirectClient(zkrecipes.WithDigest("owner", "secret")), create("/p/closed", ""))
	expect("a=", "closed")
	write(t, writer, remove("/p/closed"))
	expect("a=")
}

func TestSyncShowsHiddenWritesInALargeCache(t *testing.T) {
	env := zktest.New(t)
	writer := env.DirectClient()
	populate(t, writer, "/p", 300)
	large := strings.Repeat("x", 100_000)
	write(t, writer, set("/p/n8", large), set("/p/n9", large))
	cache := open(t, env.DirectClient(), "/p", pathcache.WithDepth(2))
	for _, name := range []string{"n7", "n8"} {
		setReadable(t, env, "/p/"+name, false)
		write(t, writer, set("/p/"+name, "hidden"))
		setReadable(t, env, "/p/"+name, true)
	}
	write(t, env.DirectClient(zkrecipes.WithDigest("owner", "secret")), create("/p/n6/closed", ""), create("/p/n9/closed", ""))
	require.NoError(t, cache.Sync(zktest.Context(t)))
	for _, name := range []string{"n7", "n8"} {
		node, _ := cache.Snapshot().Get(name)
		require.Equal(t, "hidden", string(node.Data))
	}
	require.Equal(t, []string{"n6/closed", "n9/closed"}, slices.Collect(cache.Snapshot().Unreadable()))
}

func TestAnUnreadableChildIsFoundWithoutSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const timeout = 4 * time.Second
		reader := zkrecipestest.Connect(t, zkrecipes.WithSessionTimeout(timeout))
		owner := reader.Server.Connect(t, zkrecipes.WithDigest("owner", "secret"))
		_, err := reader.Create(t.Context(), "/p", nil)
		require.NoError(t, err)
		cache := open(t, reader, "/p")
		_, err = owner.Create(t.Context(), "/p/closed", nil)
		require.NoError(t, err)
		time.Sleep(timeout/2 + time.Millisecond)
		require.ErrorIs(t, cache.Snapshot().Err, zkrecipes.ErrNoAuth)
		require.NoError(t, owner.Delete(t.Context(), "/p/closed", zkrecipes.AnyVersion))
		time.Sleep(timeout / 2)
		require.NoError(t, cache.Snapshot().Err)
	})
}

func TestNilArgumentsAreRefused(t *testing.T) {
	_, err := pathcache.Open(t.Context(), zkrecipestest.Connect(t), "/p", nil)
	require.ErrorContains(t, err, "option is nil")
	_, err = pathcache.Open(t.Context(), nil, "/p")
	require.ErrorContains(t, err, "connection is nil")
}
