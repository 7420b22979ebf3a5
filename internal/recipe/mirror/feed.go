package mirror

import (
	"context"
	"iter"
	"sync/atomic"
)

// Feed holds the latest of a series of values. Readers never block the writer,
// and one that falls behind skips to the latest. Publish must be called before
// anything else, and by one goroutine at a time.
type Feed[T any] struct{ latest atomic.Pointer[edition[T]] }

type edition[T any] struct {
	value    T
	replaced chan struct{} // nil in the last edition
}

// Get returns the latest value.
func (f *Feed[T]) Get() T { return f.latest.Load().value }

// Publish replaces the value. After the last one, it does nothing.
func (f *Feed[T]) Publish(value T, last bool) {
	old, next := f.latest.Load(), &edition[T]{value: value}
	if old != nil && old.replaced == nil {
		return
	}
	if !last {
		next.replaced = make(chan struct{})
	}
	if f.latest.Store(next); old != nil {
		close(old.replaced)
	}
}

// Watch yields the latest value and later ones, until ctx ends or after the last.
func (f *Feed[T]) Watch(ctx context.Context) iter.Seq[T] {
	return func(yield func(T) bool) {
		for ctx.Err() == nil {
			seen := f.latest.Load()
			if !yield(seen.value) || seen.replaced == nil {
				return
			}
			select {
			case <-seen.replaced:
			case <-ctx.Done():
			}
		}
	}
}

// Map converts each value of a stream.
func Map[A, B any](stream iter.Seq[A], convert func(A) B) iter.Seq[B] {
	return func(yield func(B) bool) {
		stream(func(value A) bool { return yield(convert(value)) })
	}
}
