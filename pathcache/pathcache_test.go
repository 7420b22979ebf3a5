package pathcache_test

import (
	"context"
	"fmt"
	"iter"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/pathcache"
)

func TestMain(m *testing.M) { zktest.Main(m) }

func open(t testing.TB, conn zkrecipes.Conn, path string, options ...pathcache.Option) *pathcache.Cache {
	t.Helper()
	cache, err := pathcache.Open(zktest.Context(t), conn, path, options...)
	require.NoError(t, err)
	t.Cleanup(func() { cache.Close() })
	return cache
}

func write(t testing.TB, client *zktest.Direct, ops ...zkrecipes.Op) {
	t.Helper()
	_, err := client.Transact(zktest.Context(t), ops...)
	require.NoError(t, err)
}

func create(path, data string) zkrecipes.Op {
	return zkrecipes.CreateOp(path, []byte(data), zkrecipes.WithParents())
}

func set(path, data string) zkrecipes.Op {
	return zkrecipes.SetOp(path, []byte(data), zkrecipes.AnyVersion)
}

func remove(path string) zkrecipes.Op { return zkrecipes.DeleteOp(path, zkrecipes.AnyVersion) }

func populate(t testing.TB, client *zktest.Direct, dir string, size int) {
	t.Helper()
	var ops []zkrecipes.Op
	for i := range size {
		ops = append(ops, create(fmt.Sprint(dir, "/n", i), "x"))
		if len(ops) == 2000 || i == size-1 {
			write(t, client, ops...)
			ops = nil
		}
	}
}

func describe(s pathcache.Snapshot) string {
	var words []string
	if !s.Exists {
		words = append(words, "absent")
	}
	for name, node := range s.All() {
		words = append(words, name+"="+string(node.Data))
	}
	if s.Stale {
		words = append(words, "stale")
	}
	return strings.Join(words, " ")
}

func await(t *testing.T, cache *pathcache.Cache, want string) {
	t.Helper()
	zktest.EventuallyEqual(t, want, func() string { return describe(cache.Snapshot()) })
}

// subscribe returns a check of the next changes.
func subscribe(t *testing.T, cache *pathcache.Cache) (expect func(want ...string)) {
	next, stop := iter.Pull(cache.Changes(zktest.Context(t)))
	t.Cleanup(stop)
	return func(want ...string) {
		t.Helper()
		for _, text := range want {
			change, _ := next()
			require.Equal(t, text, strings.TrimSpace(fmt.Sprint(change.Kind, " ", change.Node.Name)))
		}
	}
}

func TestCachesToItsDepth(t *testing.T) {
	client := zktest.New(t).DirectClient()
	write(t, client, create("/p/a", "1"), create("/p/a/b", "2"), create("/p/a/b/c", "3"), create("/pp", ""))
	children, two := open(t, client, "/p"), open(t, client, "/p", pathcache.WithDepth(2))
	whole := open(t, client, "/", pathcache.WithDepth(pathcache.Unlimited))
	require.Equal(t, "a=1", describe(children.Snapshot()))
	require.Equal(t, "a=1 a/b=2", describe(two.Snapshot()))
	require.Equal(t, "p= p/a=1 p/a/b=2 p/a/b/c=3 pp=", describe(whole.Snapshot()))

	write(t, client, create("/p/x", "4"), create("/p/x/y", "5"), create("/p/x/y/z", "6"), remove("/p/a/b/c"), set("/p", "0"))
	await(t, children, "a=1 x=4")
	await(t, two, "a=1 a/b=2 x=4 x/y=5")
	await(t, whole, "p=0 p/a=1 p/a/b=2 p/x=4 p/x/y=5 p/x/y/z=6 pp=")
	node, found := two.Snapshot().Get("x/y")
	require.True(t, found)
	require.Equal(t, "/p/x/y", node.Path)

	_, err := pathcache.Open(zktest.Context(t), client, "/p", pathcache.WithDepth(0))
	require.ErrorIs(t, err, zkrecipes.ErrInvalidArgument)
}

func TestSubscribersStartFromThePresentAndHearOfOutages(t *testing.T) {
	env := zktest.New(t)
	reader, writer := env.Client(), env.DirectClient()
	write(t, writer, create("/p/a/b", ""), create("/p/c", ""), create("/p/same", ""))
	cache := open(t, reader, "/p", pathcache.WithDepth(2))
	before, expect := cache.Snapshot(), subscribe(t, cache)
	expect("added a", "added a/b", "added c", "added same", "synced")

	reader.Refuse()
	expect("stale")
	write(t, writer, remove("/p/a/b"), remove("/p/a"), set("/p/c", "1"), create("/p/d", ""))
	reader.Heal()
	expect("removed a/b", "removed a", "updated c", "added d", "synced")
	require.Equal(t, "a= a/b= c= same=", describe(before))

	cache.Close()
	expect("stale", "Kind(0)")
	require.ErrorIs(t, cache.Snapshot().Err, zkrecipes.ErrClosed)
}

func TestFollowsDeletionOfItsPathAndWritesNothing(t *testing.T) {
	env := zktest.New(t)
	reader, writer := env.Client(), env.DirectClient()
	wrote := reader.CutBefore(faults.AnyWrite())
	cache := open(t, reader, "/a/b")
	for _, data := range []string{"1", "2", "3"} {
		await(t, cache, "absent")
		write(t, writer, create("/a/b/c", data))
		await(t, cache, "c="+data)
		require.NoError(t, writer.DeleteAll(zktest.Context(t), "/a"))
	}
	await(t, cache, "absent")
	require.Empty(t, env.Nodes())
	zktest.Silent(t, wrote, 1)
}

func TestConvergesWhenRestoringItsWatchIsInterrupted(t *testing.T) {
	env := zktest.New(t)
	reader, writer := env.Client(), env.DirectClient()
	write(t, writer, create("/p/a", "0"))
	cache := open(t, reader, "/p")
	for i, step := range []faults.Match{faults.AddsWatch("/p"), faults.Lists("/p"), faults.Reads("/p/a")} {
		reader.Refuse()
		write(t, writer, set("/p/a", "missed"))
		lost := reader.LoseReply(step)
		reader.Heal()
		zktest.Receive(t, lost)
		await(t, cache, "a=missed")
		write(t, writer, set("/p/a", fmt.Sprint(i)))
		await(t, cache, fmt.Sprint("a=", i))
	}
}

func TestLoadsThoughAListedChildVanishes(t *testing.T) {
	env := zktest.New(t)
	reader, writer := env.Client(), env.DirectClient()
	write(t, writer, create("/p/a", "1"), create("/p/b", "2"))
	held, ctx := reader.HoldRequest(faults.Reads("/p/a")), zktest.Context(t)
	opened := zktest.Go(func() *pathcache.Cache {
		cache, _ := pathcache.Open(ctx, reader, "/p")
		return cache
	})
	zktest.Receive(t, held.Arrived())
	write(t, writer, remove("/p/a"))
	held.Release()
	cache := zktest.Receive(t, opened)
	require.NotNil(t, cache)
	defer cache.Close()
	require.Equal(t, "b=2", describe(cache.Snapshot()))
}

func TestLoadsMoreThan64kChildrenInFewRequests(t *testing.T) {
	const size = 70_000
	env := zktest.New(t)
	reader, writer := env.Client(), env.DirectClient()
	populate(t, writer, "/p", size)
	cache := open(t, reader, "/p")
	require.Equal(t, size, cache.Snapshot().Len())
	require.Less(t, reader.Requests(), size/25, "one multiRead for 128 nodes, and one sample of their size for 32")
	require.LessOrEqual(t, env.Watches(), 2)
	cache.Close()
	require.NoError(t, writer.DeleteAll(zktest.Context(t), "/p"))
}

func TestChurnCostsNothingPerStableChild(t *testing.T) {
	const stable, rounds = 100, 1000
	env := zktest.New(t)
	reader, writer := env.Client(), env.DirectClient()
	populate(t, writer, "/p", stable)
	cache := open(t, reader, "/p")
	expect := subscribe(t, cache)
	expect("added n0") // and then it stalls
	watches, goroutines, requests := env.Watches(), runtime.NumGoroutine(), reader.Requests()
	for range rounds {
		write(t, writer, create("/p/guest", ""))
		write(t, writer, remove("/p/guest"))
	}
	write(t, writer, set("/p/n7", "edited"))
	require.NoError(t, cache.Sync(zktest.Context(t)))

	node, _ := cache.Snapshot().Get("n7")
	require.Equal(t, "edited", string(node.Data))
	require.Equal(t, stable, cache.Snapshot().Len())
	require.Equal(t, watches, env.Watches())
	require.Less(t, reader.Requests()-requests, 2*rounds+stable)
	zktest.Eventually(t, func() bool { return runtime.NumGoroutine() <= goroutines })
	cache.Close()
	zktest.EventuallyEqual(t, 0, env.Watches)
}

func TestLeavesOutWhatItMayNotRead(t *testing.T) {
	env := zktest.New(t)
	reader, owner := env.DirectClient(), env.DirectClient(zkrecipes.WithDigest("owner", "secret"))
	write(t, reader, create("/p/open", "1"))
	write(t, owner, create("/p/closed", "2"))
	require.Equal(t, "open=1", describe(open(t, reader, "/p").Snapshot()))

	_, err := pathcache.Open(zktest.Context(t), reader, "/p/closed")
	require.ErrorIs(t, err, zkrecipes.ErrNoAuth)
}

func TestACancelledOpenLeavesNoWatch(t *testing.T) {
	env := zktest.New(t)
	reader := env.Client()
	write(t, reader.Direct, create("/p/a", ""))
	held := reader.HoldRequest(faults.Reads("/p/a"))
	ctx, cancel := context.WithCancel(zktest.Context(t))
	failed := zktest.Go(func() error {
		_, err := pathcache.Open(ctx, reader, "/p")
		return err
	})
	zktest.Receive(t, held.Arrived())
	cancel()
	require.ErrorIs(t, zktest.Receive(t, failed), context.Canceled)
	held.Release()
	zktest.EventuallyEqual(t, 0, env.Watches)
}

func BenchmarkLoad(b *testing.B) {
	for _, size := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			client := zktest.New(b).DirectClient()
			populate(b, client, "/p", size)
			for b.Loop() {
				cache, err := pathcache.Open(b.Context(), client, "/p")
				require.NoError(b, err)
				cache.Close()
			}
		})
	}
}

func BenchmarkAddAndSee(b *testing.B) {
	const size = 10_000
	client := zktest.New(b).DirectClient()
	populate(b, client, "/p", size)
	next, stop := iter.Pull(open(b, client, "/p").Changes(b.Context()))
	defer stop()
	for range size + 1 {
		next()
	}
	for b.Loop() {
		_, err := client.Create(b.Context(), "/p/n-", nil, zkrecipes.WithMode(zkrecipes.PersistentSequential))
		require.NoError(b, err)
		next()
	}
}
