// Package trial drives and measures one timed run of a workload. Trial.java does
// the same for Curator; keep the two alike.
package trial

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// Shape is how large a workload is.
type Shape struct {
	Sessions int
	Callers  int // in each session
	Size     int // the workload's own quantity: locks, items, permits
}

// Spec says what to run and where.
type Spec struct {
	Shape
	Servers  string // host:port, separated by commas
	Path     string // an empty node that is the trial's to use
	Duration time.Duration
	Delay    time.Duration // what each round trip to Servers has added

	// CountRequests, if set, reads the servers' total, and makes Loop note [Requests].
	CountRequests func(context.Context) (int, error)
}

// Requests names the figure for the requests that one operation of a Loop costs.
const Requests = "requests each"

// Result is what a trial measured.
type Result struct {
	Count             int64
	Elapsed, P50, P99 time.Duration
	Figures           map[string]float64 `json:",omitempty"`
}

// Rate returns the units of work a second.
func (r Result) Rate() float64 { return float64(r.Count) / r.Elapsed.Seconds() }

// Trial is a run in progress. Sample and Count are safe for concurrent use.
type Trial struct {
	Spec
	cleanups  []func()
	firstSpan time.Time
	elapsed   time.Duration
	count     atomic.Int64

	mu        sync.Mutex
	latencies []time.Duration
	figures   map[string]float64
}

// Side is one implementation of a workload. It sets up, measures through the
// trial, and returns an error if a check fails.
type Side func(context.Context, *Trial) error

// Operation is one unit of work.
type Operation func(context.Context) error

// Run runs a side once.
func Run(ctx context.Context, spec Spec, side Side) (Result, error) {
	t := &Trial{Spec: spec}
	err := side(ctx, t)
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
	if err != nil {
		return Result{}, err
	}
	n := len(t.latencies)
	if n == 0 {
		return Result{}, errors.New("nothing was measured")
	}
	slices.Sort(t.latencies)
	return Result{Count: t.count.Load(), Elapsed: t.elapsed, P50: t.latencies[n/2], P99: t.latencies[n*99/100], Figures: t.figures}, nil
}

// Cleanup runs f when the trial ends, before those registered earlier.
func (t *Trial) Cleanup(f func()) { t.cleanups = append(t.cleanups, f) }

// Parallel runs n callers at once and returns the first failure, which also
// ends the others' context.
func Parallel(ctx context.Context, n int, body func(ctx context.Context, caller int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for caller := range n {
		group.Go(func() error { return body(ctx, caller) })
	}
	return group.Wait()
}

// Each runs body for every number below n, on so many goroutines, up to the first failure.
func Each(ctx context.Context, n, goroutines int, body func(ctx context.Context, i int) error) error {
	var started atomic.Int64
	return Parallel(ctx, goroutines, func(ctx context.Context, _ int) error {
		for ctx.Err() == nil {
			i := int(started.Add(1)) - 1
			if i >= n {
				return nil
			}
			if err := body(ctx, i); err != nil {
				return err
			}
		}
		return ctx.Err()
	})
}

// Loop has every caller repeat its operation for the trial's duration. The clock
// starts after one operation a caller, when the opening rush is over, and stops
// with the first to finish after the deadline. Those that finish later still, as
// the contention drains away, give a latency but do not count.
func (t *Trial) Loop(ctx context.Context, operationOf func(caller int) Operation) error {
	if t.CountRequests == nil {
		return t.loop(ctx, operationOf)
	}
	before, err := t.CountRequests(ctx)
	if err != nil {
		return err
	}
	var calls atomic.Int64 // timed or not, as the requests are
	if err := t.loop(ctx, func(caller int) Operation {
		operation := operationOf(caller)
		return func(ctx context.Context) error {
			calls.Add(1)
			return operation(ctx)
		}
	}); err != nil {
		return err
	}
	after, err := t.CountRequests(ctx)
	t.Note(Requests, float64(after-before)/float64(calls.Load()))
	return err
}

func (t *Trial) loop(ctx context.Context, operationOf func(caller int) Operation) error {
	operations := make([]Operation, t.Sessions*t.Callers)
	for caller := range operations {
		operations[caller] = operationOf(caller)
	}
	var finished, took atomic.Int64
	var began atomic.Pointer[time.Time]
	err := Parallel(ctx, len(operations), func(ctx context.Context, caller int) error {
		for took.Load() == 0 && ctx.Err() == nil {
			start := time.Now()
			if err := operations[caller](ctx); err != nil {
				return err
			}
			if began.Load() == nil {
				finishedCallers := finished.Add(1)
				if finishedCallers == int64(len(operations)) {
					began.Store(new(time.Now()))
				}
				continue
			}
			sinceBegan := t.Sample(start).Sub(*began.Load())
			counts := sinceBegan < t.Duration
			if !counts {
				counts = took.CompareAndSwap(0, int64(sinceBegan))
			}
			if counts {
				t.Count(1)
			}
		}
		return ctx.Err()
	})
	t.elapsed += time.Duration(took.Load())
	return err
}

// Once times one operation that is worth so many units.
func (t *Trial) Once(units int, operation func() error) error {
	defer t.Sample(time.Now())
	t.Count(units)
	return t.Span(operation)
}

// Took records one unit of work that the side has timed itself.
func (t *Trial) Took(d time.Duration) {
	t.Sample(time.Now().Add(-d))
	t.Count(1)
	t.elapsed += d
}

// Span adds the time that body takes to the trial's clock.
func (t *Trial) Span(body func() error) error {
	start := time.Now()
	if t.firstSpan.IsZero() {
		t.firstSpan = start
	}
	err := body()
	t.elapsed += time.Since(start)
	return err
}

// HasTime reports whether the duration, counted from the first span, is not yet over.
func (t *Trial) HasTime() bool { return t.firstSpan.IsZero() || time.Since(t.firstSpan) < t.Duration }

// Sample records the latency of something that began at start, and returns the time now.
func (t *Trial) Sample(start time.Time) time.Time {
	now := time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.latencies = append(t.latencies, now.Sub(start))
	return now
}

// Note records a figure beside the rate.
func (t *Trial) Note(name string, value float64) {
	if t.figures == nil {
		t.figures = map[string]float64{}
	}
	t.figures[name] = value
}

// Count records finished units of work.
func (t *Trial) Count(units int) { t.count.Add(int64(units)) }
