package pathcache_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/lock"
	"github.com/zkrecipes/zkrecipes/nodecache"
	"github.com/zkrecipes/zkrecipes/pathcache"
)

// replica applies a subscriber's changes, and notes any that do not fit.
type replica struct {
	mu    sync.Mutex
	nodes map[string]pathcache.Node
	err   error
}

func (r *replica) apply(change pathcache.Change) {
	r.mu.Lock()
	defer r.mu.Unlock()
	old, had := r.nodes[change.Node.Name]
	fits := true
	switch change.Kind {
	case pathcache.Added:
		fits, r.nodes[change.Node.Name] = !had, change.Node
	case pathcache.Updated:
		fits = had && old.Stat.Mzxid == change.Old.Stat.Mzxid && old.Stat.Mzxid < change.Node.Stat.Mzxid
		r.nodes[change.Node.Name] = change.Node
	case pathcache.Removed:
		fits = had
		delete(r.nodes, change.Node.Name)
	}
	if !fits {
		r.err = errors.Join(r.err, fmt.Errorf("%+v does not follow %+v", change, old))
	}
}

func (r *replica) contents() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return fmt.Sprint(dataOf(maps.All(r.nodes)), r.err)
}

func dataOf(nodes func(func(string, pathcache.Node) bool)) map[string]string {
	data := map[string]string{}
	for name, node := range nodes {
		data[name] = string(node.Data)
	}
	return data
}

func onServer(t *testing.T, env *zktest.Env, depth int) map[string]string {
	nodes := map[string]string{}
	for _, path := range env.Nodes() {
		if name, ok := strings.CutPrefix(path, "/p/"); ok && strings.Count(name, "/") < depth && zpath.Base(path) != zpath.KeepName {
			data, _, err := env.Raw().Get(env.Path(path))
			require.NoError(t, err)
			nodes[name] = string(data)
		}
	}
	return nodes
}

func scribble(t *testing.T, client *zktest.Direct, random *rand.Rand) {
	ctx, path := zktest.Context(t), "/p"
	for range random.IntN(40)/13 + min(random.IntN(30), 1) {
		path += "/" + string(rune('a'+random.IntN(3)))
	}
	data := fmt.Append(nil, random.Uint32())
	if random.IntN(4) == 0 {
		require.NoError(t, client.DeleteAll(ctx, path))
	} else if _, err := client.Set(ctx, path, data, zkrecipes.AnyVersion); err != nil {
		_, err = client.Create(ctx, path, data, zkrecipes.WithParents())
		require.NoError(t, err)
	}
}

func TestCachesEqualTheServerAfterRandomWritesAndFaults(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			env, ctx := zktest.New(t), zktest.Context(t)
			reader, writer := env.Client(), env.DirectClient()
			node := must(nodecache.Open(ctx, reader, "/p/a"))(t)
			defer node.Close()
			caches, replicas := map[int]*pathcache.Cache{}, map[int]*replica{}
			for _, depth := range []int{1, 2, pathcache.Unlimited} {
				cache, r := open(t, reader, "/p", pathcache.WithDepth(depth)), &replica{nodes: map[string]pathcache.Node{}}
				caches[depth], replicas[depth] = cache, r
				go func() {
					for change := range cache.Changes(ctx) {
						r.apply(change)
					}
				}()
			}

			random := rand.New(rand.NewPCG(seed, 0))
			var struck zktest.Injected
			for round := 0; round < 4 || struck.Cuts == 0 || struck.Expiries == 0; round++ {
				stop := zktest.Chaos{Seed: seed<<16 + uint64(round), Every: 5 * time.Millisecond}.Start(t, reader)
				for range 60 {
					scribble(t, writer, random)
				}
				injected := stop()
				struck.Cuts, struck.Expiries = struck.Cuts+injected.Cuts, struck.Expiries+injected.Expiries
				for range 20 * (round % 2) { // these only events can bring
					require.NoError(t, caches[pathcache.Unlimited].Sync(ctx))
					scribble(t, writer, random)
				}

				for depth, cache := range caches {
					want := onServer(t, env, depth)
					require.NoError(t, cache.Sync(ctx))
					require.Equal(t, want, dataOf(cache.Snapshot().All()))
					require.Len(t, want, cache.Snapshot().Len())
					zktest.EventuallyEqual(t, fmt.Sprint(want, nil), replicas[depth].contents)
				}
				data, exists := onServer(t, env, 1)["a"]
				require.NoError(t, node.Sync(ctx))
				require.Equal(t, exists, node.Get().Exists)
				require.Equal(t, data, string(node.Get().Data))
			}
		})
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

// Before 3.9 a server keeps one watch for each path and connection.
func TestCachesLocksAndWatchesShareAPathAndAClient(t *testing.T) {
	env := zktest.New(t)
	ctx, cancel := context.WithCancel(zktest.Context(t))
	client, other := env.DirectClient(), env.DirectClient()
	write(t, other, create("/p", "0"))

	var watchers sync.WaitGroup
	defer watchers.Wait()
	defer cancel()
	var watchedData atomic.Value
	var watchedChildren atomic.Int64
	watchers.Go(func() {
		for state := range client.WatchNode(ctx, "/p") {
			assert.False(t, state.Stale)
			watchedData.Store(string(state.Data))
		}
	})
	watchers.Go(func() {
		for state := range client.WatchChildren(ctx, "/p") {
			watchedChildren.Store(int64(len(state.Names)))
		}
	})
	node := must(nodecache.Open(ctx, client, "/p"))(t)
	watchers.Go(func() {
		defer node.Close()
		for state := range node.Watch(ctx) {
			assert.False(t, state.Stale)
		}
	})

	var caches []*pathcache.Cache
	for round, change := range []int{0, +1, +1, -1, -1, +1} {
		held := must(lock.New(other, "/p").Acquire(ctx))(t)
		acquired := zktest.Go(func() error {
			return lock.New(client, "/p").Do(ctx, func(context.Context, *lock.Hold) error { return nil })
		})
		everyoneSees := func(children int) {
			data := fmt.Sprint(round, children)
			write(t, other, set("/p", data))
			zktest.EventuallyEqual[any](t, data, watchedData.Load)
			zktest.EventuallyEqual(t, data, func() string { return string(node.Get().Data) })
			zktest.EventuallyEqual(t, int64(children), watchedChildren.Load)
			for _, cache := range caches {
				zktest.EventuallyEqual(t, children, func() int { return cache.Snapshot().Len() })
			}
		}
		everyoneSees(2)
		if change > 0 {
			caches = append(caches, open(t, client, "/p"))
		} else if change < 0 {
			caches[0].Close()
			caches = caches[1:]
		}
		require.NoError(t, held.Release(ctx))
		require.NoError(t, zktest.Receive(t, acquired))
		everyoneSees(0)
	}
}
