package discovery

import (
	"context"
	"errors"
	"iter"
	"sync"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/pathcache"
)

// caches follows the one or two directories of a service as one.
type caches []*pathcache.Cache

// snapshots has one for each directory. The rest is empty.
type snapshots [2]pathcache.Snapshot

func openCaches(ctx context.Context, conn zkrecipes.Conn, dirs []string) (caches, error) {
	var opened caches
	for _, dir := range dirs {
		cache, err := pathcache.Open(ctx, conn, dir)
		if err != nil {
			opened.Close()
			return nil, err
		}
		opened = append(opened, cache)
	}
	return opened, nil
}

func (cs caches) snapshots() (now snapshots) {
	for i, cache := range cs {
		now[i] = cache.Snapshot()
	}
	return now
}

func (cs caches) Watch(ctx context.Context) iter.Seq[snapshots] {
	return func(yield func(snapshots) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		changed := make(chan struct{}, 1)
		var watching sync.WaitGroup
		for _, cache := range cs {
			watching.Go(func() {
				for range cache.Watch(ctx) {
					select {
					case changed <- struct{}{}:
					default:
					}
				}
			})
		}
		go func() {
			watching.Wait()
			close(changed)
		}()
		for range changed {
			if !yield(cs.snapshots()) {
				return
			}
		}
	}
}

func (cs caches) Sync(ctx context.Context) error {
	for _, cache := range cs {
		if err := cache.Sync(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (cs caches) Close() error {
	for _, cache := range cs {
		cache.Close()
	}
	return nil
}

func (s snapshots) since(older snapshots) iter.Seq[pathcache.Change] {
	return func(yield func(pathcache.Change) bool) {
		for i := range s {
			for change := range s[i].Since(older[i]) {
				if !yield(change) {
					return
				}
			}
		}
	}
}

// status prefers the error of a stale snapshot, which matters more than a gap.
func (s snapshots) status() (stale bool, err error) {
	for _, snapshot := range s {
		stale = stale || snapshot.Stale
		if snapshot.Err != nil && (err == nil || !errors.Is(snapshot.Err, ErrIncomplete)) {
			err = snapshot.Err
		}
	}
	return stale, err
}
