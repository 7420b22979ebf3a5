package mirror

import (
	"context"
	"iter"
	"sync/atomic"
)

// Feed holds the latest of a series of values. Readers never block the writer,
// and one that falls behind skips to the latest. Publish must be called before
// anything else, and by one goroutine at a time.
type Feed[T any] struct{ latest atomic.Pointer[version[T]] }

type version[T any] struct {
	value      T
	superseded chan struct{} // closed by the next Publish, or by End
}

// Get returns the latest value.
func (f *Feed[T]) Get() T { return f.latest.Load().value }

// Publish replaces the value.
func (f *Feed[T]) Publish(value T) {
	old := f.latest.Swap(&version[T]{value: value, superseded: make(chan struct{})})
	if old != nil {
		close(old.superseded)
	}
}

// End makes the latest value the last. Neither Publish nor End may follow.
func (f *Feed[T]) End() { close(f.latest.Load().superseded) }

// Watch yields the latest value and later ones, until ctx ends or after the last.
func (f *Feed[T]) Watch(ctx context.Context) iter.Seq[T] {
	return func(yield func(T) bool) {
		var seen *version[T]
		for ctx.Err() == nil {
			latest := f.latest.Load()
			if latest == seen || !yield(latest.value) {
				return
			}
			seen = latest
			select {
			case <-seen.superseded:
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
