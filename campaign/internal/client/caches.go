package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/campaign/internal/history"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/config"
	"github.com/zkrecipes/zkrecipes/nodecache"
	"github.com/zkrecipes/zkrecipes/pathcache"
)

var errBehind = errors.New("the copy differs from the server")

// converge changes the watched state during each storm, and afterwards makes
// progress only once the copy agrees with the server. Nobody writes by then, so
// no later event can make up for a missed one.
func (w workload) converge(change func(context.Context, workload), agrees func(context.Context) (bool, error)) {
	writer := w
	writer.optional = true
	w.repeat(1, func(ctx context.Context) {
		if w.faultState.isStormy() {
			change(ctx, writer)
			return
		}
		w.try(ctx, func(ctx context.Context) error {
			if err := w.conn.Sync(ctx); err != nil {
				return err
			}
			agreed, err := agrees(ctx)
			if err == nil && !agreed {
				return errBehind
			}
			return err
		}, errBehind, zkrecipes.ErrNoNode)
	})
}

// churn creates, sets or deletes a node.
func (w workload) churn(ctx context.Context, path string) {
	data := fmt.Append(nil, w.serial())
	create, set := zkrecipes.CreateOp(path, data), zkrecipes.SetOp(path, data, zkrecipes.AnyVersion)
	ops := []zkrecipes.Op{create, create, set, set, zkrecipes.DeleteOp(path, zkrecipes.AnyVersion)}
	w.try(ctx, func(ctx context.Context) error {
		_, err := w.conn.Transact(ctx, ops[w.random.below(len(ops))])
		return err
	}, zkrecipes.ErrNodeExists, zkrecipes.ErrNoNode, zkrecipes.ErrNotEmpty)
}

// state is what a copy of a node must get right. It is zero for a missing node.
type state struct {
	data string
	zxid int64
}

func stateOf(data []byte, stat zkrecipes.Stat) state { return state{string(data), stat.Mzxid} }

func (w workload) read(ctx context.Context, path string) (state, error) {
	data, stat, err := w.conn.Get(ctx, path)
	if errors.Is(err, zkrecipes.ErrNoNode) {
		return state{}, nil
	}
	return stateOf(data, stat), err
}

// newest catches a copy that goes back in time.
type newest map[string]int64

func (n newest) saw(w workload, name string, stat zkrecipes.Stat) {
	if stat.Mzxid != 0 && stat.Mzxid < n[name] {
		w.defect("%s went back to an older state of %s", w.name, name)
	}
	n[name] = max(n[name], stat.Mzxid)
}

func startNodeCache(p *process) {
	const path = "/own/node"
	w := p.workload("nodecache", history.Busy)
	cache := open(w, func(ctx context.Context) (*nodecache.Cache, error) { return nodecache.Open(ctx, w.conn, path) })
	w.onLeave(cache.Close)
	w.listening.start(func(ctx context.Context) {
		seen := newest{}
		for node := range cache.Watch(ctx) {
			seen.saw(w, path, node.Stat)
		}
	})
	w.converge(func(ctx context.Context, w workload) { w.churn(ctx, path) }, func(ctx context.Context) (bool, error) {
		truth, err := w.read(ctx, path)
		node := cache.Get()
		return !node.Stale && node.Exists == (truth != state{}) && stateOf(node.Data, node.Stat) == truth, err
	})
}

func startPathCache(p *process) {
	const root = "/own/tree"
	names := []string{"a", "a/x", "a/y", "b", "b/x", "c", "d"}
	w := p.workload("pathcache", history.Busy)
	w.ensure(w.working.life, root)
	cache := open(w, func(ctx context.Context) (*pathcache.Cache, error) {
		return pathcache.Open(ctx, w.conn, root, pathcache.WithDepth(2))
	})
	w.onLeave(cache.Close)

	var mu sync.Mutex
	replayed := map[string]state{}
	w.listening.start(func(ctx context.Context) {
		seen := newest{}
		for change := range cache.Changes(ctx) {
			mu.Lock()
			switch node := change.Node; change.Kind {
			case pathcache.Added, pathcache.Updated:
				seen.saw(w, node.Name, node.Stat)
				replayed[node.Name] = stateOf(node.Data, node.Stat)
			case pathcache.Removed:
				delete(replayed, node.Name)
			}
			mu.Unlock()
		}
	})
	w.converge(func(ctx context.Context, w workload) {
		w.churn(ctx, root+"/"+names[w.random.below(len(names))])
	}, func(ctx context.Context) (bool, error) {
		truth, cached := map[string]state{}, map[string]state{}
		for _, name := range names {
			if node, err := w.read(ctx, root+"/"+name); err != nil {
				return false, err
			} else if node != (state{}) {
				truth[name] = node
			}
		}
		snapshot := cache.Snapshot()
		for name, node := range snapshot.All() {
			cached[name] = stateOf(node.Data, node.Stat)
		}
		mu.Lock()
		defer mu.Unlock()
		return !snapshot.Stale && maps.Equal(cached, truth) && maps.Equal(replayed, truth), nil
	})
}

// tally counts the updates of one window.
type tally struct{ Window, Count int64 }

func startConfig(p *process) {
	const path = "/own/config"
	w, format := p.workload("config", history.Busy), codec.JSON[tally]()
	shared := open(w, func(ctx context.Context) (*config.Config[tally], error) {
		return config.Open(ctx, w.conn, path, format)
	})
	w.onLeave(shared.Close)
	w.converge(func(ctx context.Context, w workload) {
		w.call(ctx, history.Event{Kind: history.Increment}, func(ctx context.Context, e *history.Event) error {
			_, err := shared.Update(ctx, func(t tally) (tally, error) {
				if now := window(); now > t.Window {
					t = tally{Window: now}
				}
				t.Count++
				e.Key, e.Value = w.nodeOf(t.Window), t.Count
				return t, nil
			})
			return err
		})
	}, func(ctx context.Context) (bool, error) {
		truth, err := w.read(ctx, path)
		var stored tally
		if err == nil && truth != (state{}) {
			stored, err = format.Decode([]byte(truth.data))
		}
		inForce := shared.Get()
		return !inForce.Stale && inForce.Stat.Mzxid == truth.zxid && inForce.Value == stored, err
	})
}
