package pathcache_test

import (
	"fmt"
	"iter"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/pathcache"
	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

func TestASnapshotShowsAllOfATransactionThatOvertookARead(t *testing.T) {
	env := zktest.New(t)
	reader, writer := env.Client(), env.DirectClient()
	write(t, writer, create("/p/a", "0"), create("/p/b", "0"))
	next, stop := iter.Pull(open(t, reader, "/p").Watch(zktest.Context(t)))
	defer stop()
	next()
	first := reader.HoldRequest(faults.Reads("/p/a"))
	write(t, writer, set("/p/a", "1"))
	zktest.Receive(t, first.Arrived())
	write(t, writer, set("/p/a", "2"), set("/p/b", "2"))
	second := reader.HoldRequest(faults.Reads("/p/b"))
	first.Release()
	zktest.Receive(t, second.Arrived())
	shown := zktest.Go(func() string {
		snapshot, _ := next()
		return describe(snapshot)
	})
	assert.Never(t, func() bool { return len(shown) > 0 }, 20*time.Millisecond, time.Millisecond)
	second.Release()
	require.Equal(t, "a=2 b=2", zktest.Receive(t, shown))
}

// underRestlessWrites runs a transaction each millisecond for a second, and returns what a distant cache showed.
func underRestlessWrites(t *testing.T, transaction func(i int) []zkrecipes.Op) (snapshots []pathcache.Snapshot) {
	reader := zkrecipestest.Connect(t)
	writer := reader.Server.Connect(t)
	reader.Link.SetDelay(3 * time.Millisecond)
	_, err := writer.Transact(t.Context(), create("/p/a0", ""), create("/p/b0", ""), create("/p/a1", ""), create("/p/b1", ""))
	require.NoError(t, err)
	cache := open(t, reader, "/p")
	var watching sync.WaitGroup
	watching.Go(func() {
		for snapshot := range cache.Watch(t.Context()) {
			snapshots = append(snapshots, snapshot)
		}
	})
	for i := range 1000 {
		_, err := writer.Transact(t.Context(), transaction(i)...)
		require.NoError(t, err)
		time.Sleep(time.Millisecond)
	}
	require.NoError(t, cache.Sync(t.Context()))
	cache.Close()
	watching.Wait()
	return snapshots
}

func TestAFewNodesThatNeverRestAreShownWholeAndPromptly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		snapshots := underRestlessWrites(t, func(i int) []zkrecipes.Op {
			pair := i / 5 % 2
			return []zkrecipes.Op{set(fmt.Sprint("/p/a", pair), fmt.Sprint(i)), set(fmt.Sprint("/p/b", pair), fmt.Sprint(i))}
		})
		require.Greater(t, len(snapshots), 50)
		for _, snapshot := range snapshots {
			require.False(t, snapshot.Partial)
			for _, pair := range []string{"0", "1"} {
				a, _ := snapshot.Get("a" + pair)
				b, _ := snapshot.Get("b" + pair)
				require.Equal(t, string(a.Data), string(b.Data))
			}
		}
	})
}

func TestATreeThatNeverRestsIsShownAsPartialWithinTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		snapshots := underRestlessWrites(t, func(i int) []zkrecipes.Op { return []zkrecipes.Op{create(fmt.Sprint("/p/n", i), "")} })
		require.True(t, snapshots[1].Partial)
		require.InDelta(t, pathcache.RestLimit.Milliseconds(), snapshots[1].Len(), 30)
		last := snapshots[len(snapshots)-1]
		require.False(t, last.Partial)
		require.Equal(t, 1004, last.Len())
	})
}

func TestALoneChangeCostsOneRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader := zkrecipestest.Connect(t)
		writer := reader.Server.Connect(t)
		_, err := writer.Create(t.Context(), "/p", nil)
		require.NoError(t, err)
		cache := open(t, reader, "/p")
		before := reader.Link.Requests()
		_, err = writer.Create(t.Context(), "/p/a", nil)
		require.NoError(t, err)
		synctest.Wait()
		require.Equal(t, "a=", describe(cache.Snapshot()))
		require.Equal(t, before+1, reader.Link.Requests())
	})
}
