package zkrecipes_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/pathcache"
	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

// fill makes small children of /big, and then large ones that sort behind them.
func fill(t *testing.T, conn zkrecipes.Conn, small, large, size int) {
	t.Helper()
	nodes, ctx := zkrecipes.NodesOf(conn), t.Context()
	ops := []zkrecipes.Op{zkrecipes.CreateOp("/big", nil)}
	for i := range small {
		ops = append(ops, zkrecipes.CreateOp(fmt.Sprint("/big/a", i), nil))
	}
	_, err := nodes.Transact(ctx, ops...)
	require.NoError(t, err)
	data := make([]byte, size)
	for i := range large {
		_, err := nodes.Create(ctx, fmt.Sprint("/big/b", i), data)
		require.NoError(t, err)
	}
}

func TestALargeLoadOnASlowLinkCostsNoHold(t *testing.T) {
	for _, small := range []int{0, 2000} {
		synctest.Test(t, func(t *testing.T) {
			client := zkrecipestest.Connect(t)
			fill(t, client, small, 100, 300_000)
			hold := acquire(t, client)
			client.Link.SetBandwidth(10_000_000 / 8)
			began := time.Now()
			cache, err := pathcache.Open(zktest.Context(t), client, "/big")
			require.NoError(t, err)
			defer cache.Close()
			require.Equal(t, small+100, cache.Snapshot().Len())
			require.NoError(t, hold.Context().Err())
			require.Less(t, time.Since(began), 30*time.Second, "the link needs 24 s")
		})
	}
}

func TestMergedReadsStayWithinTheRequestLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = 16 << 10
		client, relay := connectByRelay(t, zkrecipestest.NewServer(t), zkrecipes.WithMaxRequestSize(limit))
		relay.set(func(_ wire.RequestHeader, frame []byte) action {
			assert.LessOrEqual(t, len(frame), limit)
			return action{}
		})
		var queries []zkrecipes.Query
		for i := range 8 {
			queries = append(queries, zkrecipes.DataQuery(fmt.Sprint("/", i, strings.Repeat("x", 4000))))
		}
		_, err := client.Read(t.Context(), queries...)
		require.NoError(t, err)
	})
}

func TestFailingWritesCostTheOthersFewRoundTrips(t *testing.T) {
	const writers, rounds, delay = 256, 20, 2 * time.Millisecond
	for _, oneIn := range []int{100, 10} {
		synctest.Test(t, func(t *testing.T) {
			client := zkrecipestest.Connect(t)
			client.Link.SetDelay(delay)
			began := time.Now()
			var all sync.WaitGroup
			for writer := range writers {
				all.Go(func() {
					for round := range rounds {
						path, want := fmt.Sprint("/n", writer, "-", round), error(nil)
						if (writer*7+round*13)%oneIn == 0 {
							path, want = "/zookeeper", zkrecipes.ErrNodeExists
						}
						_, err := client.Create(t.Context(), path, nil)
						assert.ErrorIs(t, err, want)
					}
				})
			}
			all.Wait()
			trips := time.Since(began) / delay
			t.Logf("one in %d fails: %d round trips, %d requests", oneIn, trips, client.Link.Requests())
			require.Less(t, int(trips), 3*rounds)
		})
	}
}

func TestALongCallTakesFewRoundTripsWhereverItsNodesAre(t *testing.T) {
	const delay = 10 * time.Millisecond
	for _, pattern := range []string{"/d%d/n", "/d0/missing%d", "/missing%d/n"} {
		synctest.Test(t, func(t *testing.T) {
			client := zkrecipestest.Connect(t)
			var queries []zkrecipes.Query
			for i := range 100 {
				_, err := client.Create(t.Context(), fmt.Sprintf("/d%d/n", i), nil, zkrecipes.WithParents())
				require.NoError(t, err)
				queries = append(queries, zkrecipes.DataQuery(fmt.Sprintf(pattern, i)))
			}
			client.Link.SetDelay(delay)
			began := time.Now()
			_, err := client.Read(t.Context(), queries...)
			require.NoError(t, err)
			assert.LessOrEqual(t, int(time.Since(began)/delay), 2, pattern)
		})
	}
}
