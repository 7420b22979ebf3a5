// Package cron runs a function on a schedule, once for each tick across a fleet.
//
// # Guarantees
//
// Ticks come due by the server's clock and are recorded there, so neither skewed
// clocks nor a short job make one run twice. A tick is recorded when its function
// returns. If its runner dies or is stopped first, it runs again, marked as a repeat.
//
// Runs never overlap, and ticks run in order. Each run is a hold of package lock,
// with the same early notice of loss, and a token greater than the last run's.
// After downtime, or a run that outlasts later ticks, the latest missed tick
// runs; see [WithCatchUp].
//
// # Nodes
//
// Below the path, state has the schedule and the last and present run. The lock
// scheduler picks the one process that waits for ticks, and the lock runner is
// held during each run.
//
// # Failure
//
// A function's error is logged and recorded, and its tick is not repeated. If the
// scheduler crashes, ticks wait until its session has ended. A deleted state
// starts afresh. Another schedule, or a state that cannot be read, is [ErrMismatch].
package cron

import (
	"context"
	"errors"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/lock"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// The children of the path.
const (
	stateNode     = "state"
	schedulerLock = "scheduler"
	runnerLock    = "runner"
)

// ErrMismatch says that the path has another schedule or [CatchUp], or nodes that
// this release cannot read. It is [lock.ErrMismatch].
var ErrMismatch = lock.ErrMismatch

// Tick is one run of one tick.
type Tick struct {
	// Time is when the tick was due, in the schedule's zone. It names the tick.
	Time time.Time
	// Repeat says that an earlier run of this tick may have done some or all of its work.
	Repeat bool
	// Previous is the last tick that was recorded, or zero if none was.
	Previous time.Time
	// AfterGap says that ticks just before this one were missed, and will not run.
	AfterGap bool

	hold *lock.Hold
}

// Token is a fencing token, greater than that of every earlier run.
func (t Tick) Token() int64 { return t.hold.Token() }

// Guard returns an operation that fails its transaction with zkrecipes.ErrLost
// unless this run is still the present one.
func (t Tick) Guard() zkrecipes.Op { return t.hold.Guard() }

// CatchUp says which missed ticks run.
type CatchUp string

const (
	// Latest runs the last of them. It is the default.
	Latest CatchUp = "latest"
	// All runs each of them, oldest first.
	All CatchUp = "all"
	// None leaves out a tick that came due before the process called Run, or
	// that cannot start within a minute. A repeat still runs.
	None CatchUp = "none"
)

// Job is safe for many goroutines, each of which counts as a process of the fleet.
type Job struct {
	place      args.Place
	schedule   schedule
	catchUp    CatchUp
	reschedule bool
}

// Option changes a setting of [New].
type Option func(*Job)

// WithCatchUp says which missed ticks run. It is stored with the schedule.
func WithCatchUp(which CatchUp) Option { return func(j *Job) { j.catchUp = which } }

// Reschedule replaces the path's schedule and [CatchUp] if they differ from this
// job's, which is otherwise [ErrMismatch]. Processes that run already follow the new
// ones. A tick that the old schedule owes still runs.
func Reschedule() Option { return func(j *Job) { j.reschedule = true } }

// New returns the job at path. It does no I/O: bad arguments fail the first call.
//
// The schedule has the five fields of a crontab line, or six with seconds first.
// It may also be a name such as "@daily", or "@every 90s", counted from the Unix
// epoch. It is in UTC unless it starts with a zone: "CRON_TZ=Europe/Berlin 30 2 * * *".
func New(conn zkrecipes.Conn, path, schedule string, options ...Option) *Job {
	j := &Job{place: args.Place{Conn: conn, Dir: path}, catchUp: Latest}
	args.Configure(&j.place, j, options)
	var err error
	j.schedule, err = parseSchedule(schedule)
	if err != nil {
		j.place.Refuse("the schedule %.80q: %v", schedule, err)
	}
	if !j.catchUp.known() {
		j.place.Refuse("catching up is %q, %q or %q, not %q", Latest, All, None, j.catchUp)
	}
	return j
}

func (c CatchUp) known() bool { return c == Latest || c == All || c == None }

// Run takes part in running the job until ctx ends, and returns why it stopped. On
// a new path the first tick is the next one. The context of work ends with ctx, or
// with cause zkrecipes.ErrLost; if work then returns an error, its tick is repeated.
//
// Run also stops if waiting cannot help, as with [ErrMismatch] or a closed
// client. Either way it returns only after work has.
func (j *Job) Run(ctx context.Context, work func(ctx context.Context, tick Tick) error) error {
	r, err := j.newRunner(work)
	if err != nil {
		return zkconn.Named("run job", j.place.Dir, err)
	}
	err = persist(ctx, func() error { return r.enroll(ctx) })
	if err == nil {
		err = persist(ctx, func() error { return j.under(ctx, schedulerLock, r.runForever) })
	}
	return zkconn.Named("run job", j.place.Dir, err)
}

// RunOnce runs the current tick, which is the last that has come due, unless
// someone has. It waits for a run in progress. Before the current tick it runs one
// whose runner died, and with [All] the missed ones.
//
// It reports whether it called work. It stops at the first error of work and
// returns that, joined with zkrecipes.ErrLost if the run's hold did not last.
func (j *Job) RunOnce(ctx context.Context, work func(ctx context.Context, tick Tick) error) (ran bool, err error) {
	r, err := j.newRunner(work)
	if err == nil {
		err = persist(ctx, func() error { return r.enroll(ctx) })
	}
	if err != nil {
		return false, zkconn.Named("run job", j.place.Dir, err)
	}
	return r.runCurrent(ctx)
}

// under runs a step under one of the job's locks. A revocation ends the step as a loss does, but not the job.
func (j *Job) under(ctx context.Context, name string, step func(context.Context, *lock.Hold) error) error {
	err := lock.New(j.place.Conn, zpath.Join(j.place.Dir, name)).Do(ctx, step)
	if errors.Is(err, lock.ErrRevoked) {
		return zkconn.Because(zkrecipes.ErrLost, "the %s was asked to let go", name)
	}
	return err
}
