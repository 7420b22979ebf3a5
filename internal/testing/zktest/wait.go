package zktest

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Patience is how long a test waits for something that must happen. It is long,
// since only a failing test waits it out.
const Patience = 30 * time.Second

// Context returns a context that ends with the test, or after twice Patience.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*Patience)
	t.Cleanup(cancel)
	return ctx
}

// Eventually waits until the condition holds, or fails the test with what it was
// waiting for. The condition runs on the caller's goroutine.
func Eventually(t testing.TB, condition func() bool, waitingFor ...any) {
	t.Helper()
	require.True(t, poll(condition), waitingFor...)
}

// EventuallyEqual waits until get returns want, as in
// EventuallyEqual(t, 0, env.Ephemerals).
func EventuallyEqual[T comparable](t testing.TB, want T, get func() T) {
	t.Helper()
	var got T
	poll(func() bool {
		got = get()
		return got == want
	})
	require.Equal(t, want, got, "after waiting %v", Patience)
}

func poll(condition func() bool) bool {
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !condition(); pause = min(2*pause, 20*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

// Receive returns the channel's next value, which is zero once it is closed.
func Receive[T any](t testing.TB, ch <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-ch:
	case <-time.After(Patience):
		t.Fatalf("nothing arrived in %v", Patience)
	}
	return value
}

// Silent fails the test if the channel yields or closes within d. No wait can
// prove that something never happens, so first wait for the state that should
// block it.
func Silent[T any](t testing.TB, ch <-chan T, d time.Duration) {
	t.Helper()
	select {
	case value := <-ch:
		t.Fatalf("expected nothing yet, got %v", value)
	case <-time.After(d):
	}
}

// Go runs f on a new goroutine and returns a channel for its result.
func Go[T any](f func() T) <-chan T {
	result := make(chan T, 1)
	go func() { result <- f() }()
	return result
}
