package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/zkrecipes/zkrecipes/campaign/internal/history"
)

// faultState says whether a fault is under way, and since when each workload works.
type faultState struct {
	mu        sync.Mutex
	stormy    bool
	since     history.Time
	successes map[string]history.Time // when each workload's newest success began
}

func (w *faultState) change(stormy bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stormy, w.since = stormy, history.Now()
}

func (w *faultState) isStormy() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.stormy
}

// calmFor is how long the present calm has lasted.
func (w *faultState) calmFor() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stormy || w.since == 0 {
		return 0
	}
	return history.Now() - w.since
}

// succeeded also enrols the workload among those that must make progress.
func (w *faultState) succeeded(workload string, began history.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.successes == nil {
		w.successes = map[string]history.Time{}
	}
	w.successes[workload] = max(began, w.successes[workload])
}

func (w *faultState) stuck() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w.successes)), func(name string) bool { return w.successes[name] >= w.since })
}

// awaitsOthers reports whether the calm has lasted long, and not for want of this workload.
func (w *faultState) awaitsOthers(workload string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	newest, enrolled := w.successes[workload]
	return !w.stormy && history.Now()-w.since > history.SessionTimeout && (!enrolled || newest >= w.since)
}

func (w *faultState) awaitProgress(ctx context.Context) error {
	for len(w.stuck()) > 0 {
		if !sleep(ctx, heartbeat) {
			return fmt.Errorf("no progress of %v in %v", w.stuck(), healedTimeout)
		}
	}
	return nil
}

// sleep reports whether it ran its course.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
