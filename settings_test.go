package zkrecipes_test

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/realzk"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/pathcache"
)

func connectTo(t *testing.T, server *realzk.Server, options ...zkrecipes.Option) *zkrecipes.Client {
	t.Helper()
	client, err := zkrecipes.Connect(zktest.Context(t), server.Addr(), options...)
	require.NoError(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

func inParallel(callers int, call func(i int)) {
	var all sync.WaitGroup
	for i := range callers {
		all.Go(func() { call(i) })
	}
	all.Wait()
}

func TestOnAServerWithStrictSettings(t *testing.T) {
	server := realzk.NewServer(t, realzk.EnforceQuota, realzk.OptimizedWatches)
	ctx := zktest.Context(t)

	t.Run("merging takes no tree far past its quota", func(t *testing.T) {
		_, err := connectTo(t, server).Transact(ctx, zkrecipes.CreateOp("/tenant", nil),
			zkrecipes.CreateOp("/zookeeper/quota/tenant/zookeeper_limits", []byte("count=-1,bytes=-1=;byteHardLimit=-1;countHardLimit=10"), zkrecipes.WithParents()),
			zkrecipes.CreateOp("/zookeeper/quota/tenant/zookeeper_stats", []byte("count=0,bytes=0")))
		require.NoError(t, err)
		client := connectTo(t, server)
		inParallel(100, func(i int) {
			_, err := client.Create(ctx, fmt.Sprint("/tenant/", i), nil)
			assert.True(t, err == nil || errors.Is(err, zkrecipes.ErrQuotaExceeded), err)
		})
		children, err := client.Children(ctx, "/tenant")
		require.NoError(t, err)
		require.LessOrEqual(t, len(children), 10)
	})

	t.Run("a missing recursive watch names the setting", func(t *testing.T) {
		_, err := pathcache.Open(ctx, connectTo(t, server), "/tree")
		require.ErrorIs(t, err, zkrecipes.ErrUnsupported)
		require.ErrorContains(t, err, "WatchManagerOptimized")
	})

	t.Run("the largest transaction lets the server restart", func(t *testing.T) {
		client := connectTo(t, server, zkrecipes.WithDigest("ann", "a"), zkrecipes.WithDigest("bob", "b"))
		for count := 16_000; ; count -= count / 20 {
			ops := make([]zkrecipes.Op, count)
			for i := range ops {
				ops[i] = zkrecipes.CreateOp(fmt.Sprintf("/many-%05d", i), nil)
			}
			if _, err := client.Transact(ctx, ops...); !errors.Is(err, zkrecipes.ErrTooLarge) {
				require.NoError(t, err)
				break
			}
		}
		require.NoError(t, server.Restart(ctx))
		_, _, err := client.Get(ctx, "/many-00000")
		require.NoError(t, err)
	})
}

func TestAThrottlingServerKeepsItsConnection(t *testing.T) {
	client := connectTo(t, realzk.NewServer(t, realzk.Throttle(time.Millisecond), realzk.MaxInFlight(1, 10*time.Millisecond)))
	ctx := zktest.Context(t)
	watcher := zkrecipes.NewWatcher()
	defer watcher.Close()
	_, err := client.Read(ctx, zkrecipes.StatQuery("/none").Watched(watcher))
	require.NoError(t, err)
	inParallel(8, func(i int) {
		for round := range 3 {
			path, err := client.Create(ctx, fmt.Sprint("/n", i, "-", round), nil)
			assert.NoError(t, err)
			_, exists, err := client.Exists(ctx, path)
			assert.True(t, exists, err)
		}
	})
	require.NoError(t, watcher.Connection().Err())
}

func TestManyLargeLoadsFitAServersHeap(t *testing.T) {
	if os.Getenv("ZKRECIPES_TEST_FULL") == "" {
		t.Skip("moves 6 GB; runs when ZKRECIPES_TEST_FULL is set")
	}
	for _, c := range []struct{ small, large, size int }{{0, 400, 300_000}, {0, 120, 1_000_000}, {5000, 120, 1_000_000}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			server := realzk.NewServer(t, realzk.Heap(1024))
			fill(t, connectTo(t, server), c.small, c.large, c.size)
			// They connect first: loads that begin one by one may fit without any bound.
			clients := make([]*zkrecipes.Client, 16)
			for i := range clients {
				clients[i] = connectTo(t, server)
			}
			inParallel(len(clients), func(i int) {
				cache, err := pathcache.Open(zktest.Context(t), clients[i], "/big")
				if assert.NoError(t, err) {
					assert.Equal(t, c.small+c.large, cache.Snapshot().Len())
					cache.Close()
				}
			})
		})
	}
}
