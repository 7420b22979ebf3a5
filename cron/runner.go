package cron

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/recipe/record"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/recipe/serverclock"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/lock"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	// passing is the failures after which a step starts again from what is stored.
	passing = retry.Interrupted | retry.Lost | retry.Conflict
	// longestSleep bounds how far our timer and the server's clock can drift apart.
	longestSleep = time.Minute
)

// runner is one call of Run or RunOnce.
type runner struct {
	*Job
	conn     zkrecipes.Conn
	work     func(context.Context, Tick) error
	enrolled time.Time // by the server's clock
	last     stored    // as last seen, to restore a deleted state from
}

func (j *Job) newRunner(work func(context.Context, Tick) error) (*runner, error) {
	if work == nil {
		return nil, args.ErrNilFunction
	}
	first := stored{Header: stateHeader, Schedule: j.schedule.text, CatchUp: j.catchUp, schedule: j.schedule}
	return &runner{Job: j, conn: j.place.Conn, work: work, last: first}, j.place.Check()
}

// look returns the state and the server's time, and creates the state if it is missing.
func (r *runner) look(ctx context.Context, watcher *zkrecipes.Watcher) (s stored, now time.Time, err error) {
	err = retry.Do(ctx, retry.Conflict, func() (err error) {
		now, err = serverclock.Now(ctx, r.conn, r.place.Dir)
		if err != nil {
			return err
		}
		s, err = load(ctx, r.conn, r.place.Dir, watcher)
		if !errors.Is(err, zkrecipes.ErrNoNode) {
			return err
		}
		fresh := stored{Header: stateHeader, Schedule: r.last.Schedule, CatchUp: r.last.CatchUp, Since: now, found: s.found}
		if !r.last.Last.Tick.After(now) {
			fresh.Last = r.last.Last // or RunOnce would run that tick again
		}
		if err := r.store(ctx, fresh); err != nil {
			return err
		}
		s, err = load(ctx, r.conn, r.place.Dir, watcher)
		return err
	})
	if err == nil {
		r.last = s
	}
	return s, now, err
}

func (r *runner) store(ctx context.Context, s stored, guards ...zkrecipes.Op) error {
	op, err := record.Replace(zpath.Join(r.place.Dir, stateNode), s.found, s)
	if err == nil {
		_, err = r.conn.Write(ctx, zkrecipes.Txn{Ops: append(guards, op)})
	}
	return err
}

// enroll sees to it that the path has this job's rules.
func (r *runner) enroll(ctx context.Context) error {
	s, now, err := r.look(ctx, nil)
	r.enrolled = now
	if err != nil || r.agrees(s) {
		return err
	}
	if !r.reschedule {
		return zkconn.Because(ErrMismatch, "this job has the schedule %q and catches up on %s, but the path has %q and %s; reschedule it to change that",
			r.schedule.text, r.catchUp, s.Schedule, s.CatchUp)
	}
	return r.under(ctx, runnerLock, func(ctx context.Context, hold *lock.Hold) error {
		s, now, err := r.look(ctx, nil)
		if err != nil || r.agrees(s) {
			return err
		}
		return r.store(ctx, s.rescheduled(r.schedule.text, r.catchUp, now), hold.Guard())
	})
}

func (j *Job) agrees(s stored) bool {
	return s.schedule.text == j.schedule.text && s.CatchUp == j.catchUp
}

// runForever is the scheduler's work. It returns only with an error.
func (r *runner) runForever(ctx context.Context, _ *lock.Hold) error {
	watcher := zkrecipes.NewWatcher()
	defer watcher.Close()
	due := func(s stored, now time.Time) time.Time { return s.due(r.enrolled, now) }
	for {
		s, now, err := r.look(ctx, watcher)
		if err == nil && !due(s, now).IsZero() {
			_, err = r.runTick(ctx, due)
		} else if err == nil {
			err = sleep(ctx, s.schedule.next(later(s.done(), now)).Sub(now), watcher.Ready())
			watcher.Take()
		}
		if ctx.Err() != nil {
			// Whatever ended the hold, Run decides whether to take it again.
			return zkconn.Because(zkrecipes.ErrLost, "the scheduler's hold has ended")
		}
		if err != nil {
			return err
		}
	}
}

func (r *runner) runCurrent(ctx context.Context) (ran bool, err error) {
	// The host's own cron started us for a tick that the server's clock has yet to
	// reach. Without this wait we would find the one before it done, and leave.
	until := r.enrolled
	if next := r.schedule.next(until); !next.After(time.Now()) && next.Sub(until) <= longestSleep {
		if err := sleep(ctx, next.Sub(until), nil); err != nil {
			return false, zkconn.Named("run job", r.place.Dir, err)
		}
		until = next
	}
	current := func(s stored, _ time.Time) time.Time { return s.current(until) }
	for {
		var result outcome
		var err error
		stopped := persist(ctx, func() error {
			result, err = r.runTick(ctx, current)
			if result.ran {
				return nil
			}
			return err
		})
		if stopped != nil {
			err = stopped
		}
		ran = ran || result.ran
		err = errors.Join(zkconn.Named("run job", r.place.Dir, err), result.err)
		if err != nil || !result.ran || result.caughtUp {
			return ran, err
		}
	}
}

// outcome is what became of the function.
type outcome struct {
	ran      bool
	err      error
	caughtUp bool // pick had no further tick
}

// runTick runs the tick that pick finds under the runner's lock, if any.
func (r *runner) runTick(ctx context.Context, pick func(stored, time.Time) time.Time) (result outcome, err error) {
	err = r.under(ctx, runnerLock, func(held context.Context, hold *lock.Hold) error {
		s, now, err := r.look(held, nil)
		if err != nil {
			return err
		}
		due := pick(s, now)
		if due.IsZero() {
			return nil
		}
		run := Run{Tick: due, Attempt: s.Unfinished.Attempt + 1, Started: now}
		s.Unfinished = run
		if err := r.store(held, s, hold.Guard()); err != nil {
			return err
		}
		tick := Tick{Time: due.In(s.schedule.zone), Repeat: run.Attempt > 1, hold: hold}
		tick.Previous, tick.AfterGap = s.Last.Tick.In(s.schedule.zone), s.schedule.next(s.done()).Before(due)
		result.ran = true
		result.err = r.work(held, tick)
		if result.err != nil {
			if held.Err() != nil || ctx.Err() != nil {
				return nil // it was cut short, and stays unfinished
			}
			r.conn.Logger().Error("a tick's function failed", zap.String("path", r.place.Dir), zap.Time("tick", due), zap.Error(result.err))
			run.Error = fmt.Sprintf("%.1000s", result.err.Error())
		}
		s, err = r.finish(ctx, hold, run)
		result.caughtUp = err == nil && pick(s, now).IsZero()
		return err
	})
	return result, err
}

// finish records a run even if ctx has ended, or each shutdown would repeat one.
func (r *runner) finish(ctx context.Context, hold *lock.Hold, run Run) (stored, error) {
	guard := hold.Guard()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), guard.Node.Session().Timeout())
	defer cancel()
	return retry.Value(ctx, retry.Interrupted|retry.Conflict, func() (stored, error) {
		s, now, err := r.look(ctx, nil)
		if err != nil {
			return s, err
		}
		run.Finished = now
		s.Last, s.Unfinished = run, Run{}
		return s, r.store(ctx, s, guard)
	})
}

// persist repeats a step after passing failures. If ctx ends, that is the reason
// it gives, and not the race that the last attempt happened to lose.
func persist(ctx context.Context, step func() error) error {
	err := retry.Do(ctx, passing, step)
	if err != nil && ctx.Err() != nil {
		return zkconn.Ended(ctx)
	}
	return err
}

func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) error {
	select {
	case <-time.After(min(d, longestSleep)):
	case <-wake:
	case <-ctx.Done():
		return zkconn.Ended(ctx)
	}
	return nil
}
