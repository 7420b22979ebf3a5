package mirror

import (
	"context"
	"iter"
	"sync"
)

// Cache is a copy that keeps itself up to date, such as a node cache or a path cache.
type Cache[S any] interface {
	Watch(ctx context.Context) iter.Seq[S]
	Sync(ctx context.Context) error
	Close() error
}

// Follower keeps a value that is derived from a cache, such as its decoded contents.
type Follower[T any] struct {
	feed    Feed[T]
	sync    func(context.Context) error
	close   func() error
	next    func() (T, bool)
	running sync.WaitGroup

	mu    sync.Mutex
	ended bool
}

// Follow takes over the cache, whose state present returns. It calls derive once
// before it returns, and keeps that value. Later it calls derive whenever the
// state may have changed, and keeps the values that are reported as changed.
// The calls never overlap, and never go back to an older state.
func Follow[S, T any](cache Cache[S], present func() S, derive func(S) (value T, changed bool)) *Follower[T] {
	f := &Follower[T]{sync: cache.Sync, close: cache.Close, next: func() (T, bool) { return derive(present()) }}
	first, _ := f.next()
	f.feed.Publish(first)
	f.running.Go(func() {
		for range cache.Watch(context.Background()) {
			f.refresh()
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		f.ended = true
		f.feed.End()
	})
	return f
}

// Get returns the present value.
func (f *Follower[T]) Get() T { return f.feed.Get() }

// Watch yields the present value and later ones, until ctx ends or the cache is closed.
func (f *Follower[T]) Watch(ctx context.Context) iter.Seq[T] { return f.feed.Watch(ctx) }

// Sync waits until the value shows every write that finished before the call.
func (f *Follower[T]) Sync(ctx context.Context) error {
	err := f.sync(ctx)
	f.refresh()
	return err
}

// Close closes the cache, and waits for the value of its last state.
func (f *Follower[T]) Close() error {
	err := f.close()
	f.running.Wait()
	return err
}

// refresh reads the cache under the mutex. Otherwise the goroutine could read a
// state, Sync publish a newer one, and the goroutine then publish its own.
func (f *Follower[T]) refresh() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ended {
		return
	}
	if value, changed := f.next(); changed {
		f.feed.Publish(value)
	}
}
