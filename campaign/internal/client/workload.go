package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/campaign/internal/history"
)

// beat paces the workers. All wake together, so their writes are merged.
const beat = 80 * time.Millisecond

var workloads = []func(*process){
	startHolds, startLongHolds, startFirstLock, startMixedLocks, startRefusals,
	startWrites, startNumbers, startBarriers, startTransactions,
	startNodeCache, startPathCache, startConfig, startGroup, startDiscovery, startQueue, startTopic,
	startSlots, startPartition, startCron,
}

// workload is one recipe's share of a process.
type workload struct {
	*process
	name          string
	conn          *zkrecipes.Client
	optional      bool // its calls are no sign of progress
	neverCutShort bool
}

func (p *process) workload(name string, session int) workload {
	return workload{process: p, name: name, conn: p.sessions[session]}
}

// path is where the recipe lives. Only a few nodes may stay there.
func (w workload) path() string { return "/recipes/" + w.name }

// repeat runs step once a beat on each worker, and expects progress after each fault.
func (w workload) repeat(workers int, step func(context.Context)) {
	w.faultState.succeeded(w.name, 0)
	for range workers {
		w.working.start(func(ctx context.Context) {
			for sleep(ctx, beat-history.Now()%beat) {
				step(ctx)
			}
		})
	}
}

// maybeCutShort now and then gives a call so little time that it ends in flight.
func (w workload) maybeCutShort(ctx context.Context) (context.Context, context.CancelFunc) {
	if !w.neverCutShort && w.random.oneIn(30) {
		return context.WithTimeout(ctx, w.random.upTo(5*time.Millisecond))
	}
	return context.WithCancel(ctx)
}

// call times and records an operation, which may fill in the event. It may end
// with the refusals, or as any call may in an outage. Other errors are defects.
func (w workload) call(ctx context.Context, e history.Event, operation func(context.Context, *history.Event) error, refusals ...error) history.Event {
	ctx, cancel := w.maybeCutShort(ctx)
	defer cancel()
	e.Start = history.Now()
	err := operation(ctx, &e)
	e.End, e.Outcome = history.Now(), w.outcome(err, refusals...)
	w.note(e)
	return e
}

// try is call for an operation that no checker needs.
func (w workload) try(ctx context.Context, operation func(context.Context) error, refusals ...error) history.Outcome {
	return w.call(ctx, history.Event{Kind: history.Call}, func(ctx context.Context, _ *history.Event) error { return operation(ctx) }, refusals...).Outcome
}

func (w workload) note(e history.Event) {
	e.Workload = w.name
	if e.Outcome == history.OK && !w.optional {
		w.faultState.succeeded(w.name, e.Start)
	}
	w.record(e)
}

func (w workload) outcome(err error, refusals ...error) history.Outcome {
	switch {
	case err == nil:
		return history.OK
	case errors.Is(err, zkrecipes.ErrUnknownOutcome):
		return history.Unknown
	case errors.Is(err, zkrecipes.ErrResultLost):
		return history.ResultLost
	case slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) }):
		return history.Refused
	case !zkrecipes.IsRecoverable(err) && !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded):
		w.defect("%s: %v", w.name, err)
	}
	return history.Failed
}

// insist repeats an operation until it is done or refused, and reports whether it is.
func (w workload) insist(ctx context.Context, operation func(context.Context) error, refusals ...error) bool {
	for {
		if outcome := w.outcome(operation(ctx), refusals...); outcome.Applied() || outcome == history.Refused {
			return true
		}
		if !sleep(ctx, beat) {
			return false
		}
	}
}

// open insists on a step that the workload cannot go without.
func open[T any](w workload, operation func(context.Context) (T, error)) (opened T) {
	w.insist(w.listening.life, func(ctx context.Context) (err error) {
		opened, err = operation(ctx)
		return err
	})
	return opened
}

// onLeave closes a recipe when the run is over.
func (w workload) onLeave(closeRecipe func() error) {
	w.listening.start(func(ctx context.Context) {
		<-ctx.Done()
		w.outcome(closeRecipe())
	})
}

// drainUntil holds back the end of the run until done, asked after a sync, says so.
func (w workload) drainUntil(done func(context.Context) (bool, error)) {
	w.drains = append(w.drains, func(ctx context.Context) error {
		for sleep(ctx, beat) {
			if w.outcome(w.conn.Sync(ctx)) != history.OK {
				continue
			}
			if drained, err := done(ctx); w.outcome(err) == history.OK && drained {
				return nil
			}
		}
		return fmt.Errorf("%s does not drain", w.name)
	})
}

// ensure makes a node of the campaign's own, and reports whether it is there.
func (w workload) ensure(ctx context.Context, path string) bool {
	return w.insist(ctx, func(ctx context.Context) error {
		_, err := w.conn.Create(ctx, path, nil, zkrecipes.WithParents())
		return err
	}, zkrecipes.ErrNodeExists)
}

var serials atomic.Int64

// serial returns a positive number that no process has had before.
func (p *process) serial() int64 { return serials.Add(1)*history.Processes + int64(p.index) }

type random struct {
	mu     sync.Mutex
	source *rand.Rand
}

func newRandom(seed uint64, process int) *random {
	return &random{source: rand.New(rand.NewPCG(seed, uint64(process)))}
}

func (d *random) below(n int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.source.IntN(n)
}

func (d *random) oneIn(n int) bool { return d.below(n) == 0 }

func (d *random) upTo(limit time.Duration) time.Duration {
	return time.Duration(d.below(int(limit.Microseconds()))) * time.Microsecond
}
