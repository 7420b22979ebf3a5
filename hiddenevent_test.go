package zkrecipes_test

import (
	"iter"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/pathcache"
)

var unreadable = zk.WorldACL(zk.PermAll &^ zk.PermRead)

func TestAWatchThatAnACLUsedUpIsSetAgain(t *testing.T) {
	f := setUp(t, zkrecipes.WithSessionTimeout(2*time.Second))
	path := f.env.Path(f.create("/n", "old"))
	next, stop := iter.Pull(f.WatchNode(f.ctx, "/n"))
	defer stop()
	next()
	_, err := f.env.Raw().SetACL(path, unreadable, -1)
	require.NoError(t, err)
	_, err = f.env.Raw().Set(path, []byte("hidden"), -1)
	require.NoError(t, err)
	_, err = f.env.Raw().SetACL(path, zk.WorldACL(zk.PermAll), -1)
	require.NoError(t, err)
	state, _ := next()
	require.Equal(t, "hidden", string(state.Data))
}

func TestAnUnreadableChildIsSeenBesideATreeWatch(t *testing.T) {
	for name, cacheFirst := range map[string]bool{"cache first": true, "cache last": false} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, zkrecipes.WithSessionTimeout(time.Minute))
			f.create("/d", "")
			next, stop := iter.Pull(f.WatchChildren(zktest.Context(t), "/d"))
			defer stop()
			if !cacheFirst {
				next()
			}
			cache, err := pathcache.Open(f.ctx, f, "/d")
			require.NoError(t, err)
			defer cache.Close()
			if cacheFirst {
				next()
			}
			_, err = f.env.Raw().Create(f.env.Path("/d/closed"), nil, 0, unreadable)
			require.NoError(t, err)
			state, _ := next()
			require.Equal(t, []string{"closed"}, state.Names)
			f.create("/d/open", "")
			zktest.Eventually(t, func() bool {
				_, cached := cache.Snapshot().Get("open")
				return cached
			})
		})
	}
}
