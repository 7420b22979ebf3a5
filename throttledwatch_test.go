package zkrecipes_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

func watchTree(t *testing.T, conn zkrecipes.Conn) *zkrecipes.Watcher {
	watcher := zkrecipes.NewWatcher()
	_, err := conn.Read(t.Context(), zkrecipes.Query{Kind: zkconn.QueryTree, Path: "/d"}.Watched(watcher))
	require.NoError(t, err)
	return watcher
}

func TestAWatchIsRemovedThoughTheServerThrottles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, relay := connectByRelay(t, zkrecipestest.NewServer(t))
		watcher := watchTree(t, client)
		throttled, removed := 0, 0
		until := time.Now().Add(time.Second)
		relay.set(func(request wire.RequestHeader, _ []byte) action {
			if request.Op != wire.OpRemoveWatches {
				return action{}
			}
			if time.Now().Before(until) && throttled < 100 {
				throttled++
				return action{answer: true, code: wire.ErrThrottled}
			}
			removed++
			return action{}
		})
		watcher.Close()
		time.Sleep(3 * time.Second)
		relay.set(nil)
		require.Equal(t, 1, removed)
		require.Less(t, throttled, 20)
	})
}

func TestARefusedTreeWatchDoesNotHideAnEarlierOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, relay := connectByRelay(t, zkrecipestest.NewServer(t))
		first, removed := watchTree(t, client), 0
		relay.set(func(request wire.RequestHeader, _ []byte) action {
			switch request.Op {
			case wire.OpAddWatch:
				first.Close()
				return action{answer: true, code: wire.ErrNoAuth}
			case wire.OpRemoveWatches:
				removed++
			}
			return action{}
		})
		watchTree(t, client).Close()
		time.Sleep(time.Second)
		relay.set(nil)
		require.Equal(t, 1, removed)
	})
}
