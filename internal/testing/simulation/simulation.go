// Package simulation runs every recipe on the embedded server, in simulated time,
// under network faults and an operator who changes the nodes.
//
// A run has a storm, in which faults strike and calls may fail, and then a calm,
// in which everything must finish. A seed fixes the clients' distances, the plan
// of faults and each actor's choices. It does not fix the order of goroutines
// within an instant, so no checker depends on that: they compare simulated times
// strictly, or go by what the server stored.
package simulation

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zkrecipes/zkrecipes/embedded"
	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

const (
	sessionTimeout = 2 * time.Second
	stormLength    = 6 * time.Second // not counting the time that the server is stopped
	// stuckAfter outlasts any storm by far, so only what is stuck runs out of it.
	stuckAfter = 2 * time.Minute
)

// start is after the epoch of snowflake ids, which a bubble's own first instant is not.
var start = time.Date(2026, time.June, 1, 0, 0, 0, 0, time.UTC)

// Rule is a promise that a run checks.
type Rule string

// The rules.
const (
	Exclusion Rule = "exclusion" // no more holders than allowed, and no id twice
	Fencing   Rule = "fencing"   // no guarded write after a successor's grant
	Reported  Rule = "reported"  // every loss, gap and stale value says so
	Intact    Rule = "intact"    // what the operator did not remove is there, once
	Order     Rule = "order"     // nothing comes early, late or in part
	Finishes  Rule = "finishes"  // all work ends once the faults do
	Leftovers Rule = "leftovers" // no goroutine, watch or ephemeral node stays
)

// Violation is a broken rule.
type Violation struct {
	Rule     Rule
	Workload string
	Detail   string
}

func (v Violation) String() string {
	return fmt.Sprintf("%s broke %s: %s", v.Workload, v.Rule, v.Detail)
}

// Result is what a run found.
type Result struct {
	Violations []Violation
	// Trace has the faults and the operator's deeds, in order.
	Trace []string
	// Counts says how often each thing happened, such as a grant or a cut.
	Counts map[string]int
}

// A workload uses one recipe. Its function prepares the nodes and starts the actors.
type workload func(*fixture) script

// script is the rest of a workload. Any part may be missing.
type script struct {
	// edits are the operator's choices. Each runs within one instant.
	edits []func()
	// settle runs in the calm, when the loops have ended and the services still run.
	settle func(ctx context.Context)
	// check runs when all has stopped.
	check func()
}

// Workloads returns the names that [Run] takes.
func Workloads() []string { return slices.Sorted(maps.Keys(workloads)) }

// world is one run.
type world struct {
	t         *testing.T
	seed      uint64
	began     time.Time
	server    *zkrecipestest.Server
	operator  *operator
	scheduler scheduler
	shared    []*client
	clients   []*client

	storm, life     context.Context
	loops, services sync.WaitGroup

	mu     sync.Mutex
	result Result
}

// Run runs the named workloads together, on one server.
func Run(t *testing.T, seed uint64, names []string) (result Result) {
	w := &world{seed: seed, result: Result{Counts: map[string]int{}}}
	defer func() {
		// A bubble panics if goroutines are left in it.
		if cause := recover(); cause != nil {
			w.violate(Leftovers, "all", "%v", cause)
		}
		result = w.result
	}()
	synctest.Test(t, func(t *testing.T) {
		w.t = t
		w.run(names)
	})
	return result
}

func (w *world) run(names []string) {
	var endStorm, endLife context.CancelFunc
	w.life, endLife = context.WithCancel(w.t.Context())
	defer endLife()
	w.storm, endStorm = context.WithCancel(w.life)
	defer endStorm()
	time.Sleep(time.Until(start))
	w.began = time.Now()
	w.server = zkrecipestest.NewServer(w.t, embedded.WithSweepInterval(time.Second))
	w.operator = newOperator(w)
	defer w.operator.disconnect()

	random := newRandom(w.seed, "world")
	w.shared = []*client{w.connect("shared-0", random), w.connect("shared-1", random), w.connect("shared-2", random)}
	var stages []*fixture
	for _, name := range names {
		s := newFixture(w, name)
		s.script = workloads[name](s)
		stages = append(stages, s)
	}
	w.planFaults(random, stages)
	for _, s := range stages {
		close(s.started)
	}
	w.scheduler.run()

	endStorm()
	w.trace("the faults stop")
	w.await(&w.loops, stages)
	for _, s := range stages {
		s.settle()
	}
	w.await(&w.loops, stages)
	endLife()
	if !w.await(&w.services, stages) {
		return // the checkers would race with the actors
	}
	for _, s := range stages {
		s.check()
	}
	w.checkLeftovers()
}

// await reports whether the goroutines ended, and otherwise names their workloads.
func (w *world) await(goroutines *sync.WaitGroup, stages []*fixture) bool {
	done := make(chan struct{})
	go func() {
		goroutines.Wait()
		close(done)
	}()
	select {
	case <-done:
		return true
	case <-time.After(2 * stuckAfter):
	}
	var busy []string
	for _, s := range stages {
		if s.running.Load() > 0 {
			busy = append(busy, s.name)
		}
	}
	w.violate(Finishes, "all", "a call ignores its context, in one of %v", busy)
	return false
}

// checkLeftovers runs while the clients are open, as closing them would hide everything.
func (w *world) checkLeftovers() {
	var ephemerals []string
	var watches int
	// Sessions that were given up have to time out first.
	for range 8 {
		synctest.Wait()
		ephemerals = nil
		for _, n := range w.operator.ephemerals("/") {
			if !strings.Contains(n.path, ".zkrecipes-receipt-") {
				ephemerals = append(ephemerals, n.path)
			}
		}
		watches = w.server.Stats().Watches
		if len(ephemerals) == 0 && watches == 0 {
			return
		}
		time.Sleep(sessionTimeout)
	}
	w.violate(Leftovers, "all", "%d watches, and the ephemeral nodes %v", watches, ephemerals)
}

// now is the simulated time since the run began.
func (w *world) now() time.Duration { return time.Since(w.began) }

func (w *world) violate(rule Rule, workload, format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.result.Violations = append(w.result.Violations, Violation{rule, workload, fmt.Sprintf(format, args...)})
}

func (w *world) trace(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.result.Trace = append(w.result.Trace, fmt.Sprintf("%v ", w.now())+fmt.Sprintf(format, args...))
}

func (w *world) count(what string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.result.Counts[what]++
}
