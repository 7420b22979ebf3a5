package simulation

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"

	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/nodecache"
	"github.com/zkrecipes/zkrecipes/pathcache"
)

// checkStale takes a flag that was read in this instant.
func (s *fixture) checkStale(a *actor, stale bool) {
	if !s.cutOff(a.client) {
		return
	}
	s.did("stale read")
	if !stale {
		s.fail(Reported, "%s is cut off at %v, and its copy is not marked stale", a.name, s.now())
	}
}

// observe runs f beside the workload until the calm is over.
func (s *fixture) observe(f func(ctx context.Context)) { s.spawn(&s.services, func() { f(s.life) }) }

// cached is what a cache shows of nodes that hold a number, which only the operator raises.
type cached struct {
	generation int // 0 if the nodes are missing
	stale      bool
}

// cacheWorkload checks any cache of such nodes. write stores a number in them.
func cacheWorkload(s *fixture, write func(number string), open func(*actor) (get func() cached, sync func(context.Context) error)) script {
	var started, stored, purges atomic.Int64 // stored is 0 while the nodes are missing
	raise := func() {
		write(fmt.Sprint(started.Add(1)))
		stored.Store(started.Load())
	}
	purge := func() {
		purges.Add(1)
		stored.Store(0)
		s.purge()
	}
	raise()
	var gets []func() cached
	for _, a := range s.newActors(3) {
		get, sync := open(a)
		gets = append(gets, get)
		newest := 0
		s.loop(a, func(ctx context.Context) {
			purgesBefore, due := purges.Load(), int(stored.Load())
			synced := a.oneIn(3) && sync(ctx) == nil
			now := get()
			s.did("read")
			s.checkStale(a, now.stale)
			excused := now.generation == 0 && purges.Load() != purgesBefore
			if synced && now.generation < due && !excused {
				s.fail(Order, "%s shows %d after Sync at %v, not %d", a.name, now.generation, s.now(), due)
			}
			if now.generation != 0 && now.generation < newest {
				s.fail(Order, "%s went back from %d to %d", a.name, newest, now.generation)
			}
			newest = max(newest, now.generation)
		})
	}
	recreate := func() {
		purge()
		raise()
	}
	return script{
		edits: []func(){raise, raise, recreate, purge},
		settle: func(ctx context.Context) {
			for _, get := range gets {
				s.eventually(ctx, "catch up", func() error { return same(get(), cached{generation: int(stored.Load())}) })
			}
		},
	}
}

func same[T comparable](got, want T) error {
	if got != want {
		return fmt.Errorf("it shows %+v, not %+v", got, want)
	}
	return nil
}

func number(data []byte) int {
	n, _ := strconv.Atoi(string(data))
	return n
}

func nodeCacheWorkload(s *fixture) script {
	write := func(number string) { s.operator.put(s.path, number) }
	return cacheWorkload(s, write, func(a *actor) (func() cached, func(context.Context) error) {
		cache, err := nodecache.Open(s.life, a, s.path)
		s.must(err)
		s.observe(func(ctx context.Context) {
			<-ctx.Done()
			_ = cache.Close()
		})
		return func() cached {
			n := cache.Get()
			return cached{number(n.Data), n.Stale}
		}, cache.Sync
	})
}

// pathCacheWorkload has two nodes that only ever change together.
func pathCacheWorkload(s *fixture) script {
	write := func(number string) {
		s.trace("the operator writes %s below %s", number, s.path)
		_, exists := s.operator.get(s.path)
		var ops []any
		for _, name := range []string{s.path, s.path + "/a", s.path + "/b"} {
			if exists {
				ops = append(ops, &zk.SetDataRequest{Path: name, Data: []byte(number), Version: zkrecipes.AnyVersion})
			} else {
				ops = append(ops, &zk.CreateRequest{Path: name, Data: []byte(number), Acl: openACL})
			}
		}
		s.operator.transact(ops...)
	}
	return cacheWorkload(s, write, func(a *actor) (func() cached, func(context.Context) error) {
		cache, err := pathcache.Open(s.life, a, s.path)
		s.must(err)
		s.observe(func(ctx context.Context) {
			defer cache.Close()
			for snapshot := range cache.Watch(ctx) {
				first, _ := snapshot.Get("a")
				second, _ := snapshot.Get("b")
				if !snapshot.Partial && number(first.Data) != number(second.Data) {
					s.fail(Order, "%s shows half a transaction at %v: %q and %q", a.name, s.now(), first.Data, second.Data)
				}
			}
		})
		return func() cached {
			snapshot := cache.Snapshot()
			n, _ := snapshot.Get("a")
			return cached{number(n.Data), snapshot.Stale}
		}, cache.Sync
	})
}
