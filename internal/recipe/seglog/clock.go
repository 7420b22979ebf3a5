package seglog

import (
	"context"
	"errors"
	"iter"
	"sync/atomic"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/batch"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
)

const (
	// A reading is not kept for long, since the next leader has another clock.
	clockLife = 10 * time.Second
	// A reading makes items late by up to the time that it took. So a slower one
	// than this is not kept, unless the last was about as slow: the server is far away.
	vagueReading   = 50 * time.Millisecond
	slowestReading = time.Second
)

// clockReading says that the server's clock showed a time between two local instants.
type clockReading struct {
	server         time.Time
	sent, answered time.Time
}

func (r clockReading) took() time.Duration { return r.answered.Sub(r.sent) }

// clock is what a process knows of the server's time.
type clock struct {
	kept    atomic.Pointer[clockReading]
	callers batch.Queue[struct{}, clockReading]
	took    time.Duration // the last reading; it belongs to the goroutine that serves the callers
}

// Now returns a time that the server's clock has surely reached.
func (a *Account) Now(ctx context.Context) (time.Time, error) {
	r, err := a.reading(ctx)
	return r.server.Add(time.Since(r.answered)), err
}

// After returns a time by the server's clock that is at least delay from the call.
func (a *Account) After(ctx context.Context, delay time.Duration) (time.Time, error) {
	called := time.Now()
	r, err := a.reading(ctx)
	// The server cuts its time off at whole milliseconds.
	return r.server.Add(time.Millisecond + max(called.Sub(r.sent), 0) + delay), err
}

// reading lets concurrent callers share one write.
func (a *Account) reading(ctx context.Context) (clockReading, error) {
	c := &a.clock
	if r := c.kept.Load(); r != nil && time.Since(r.sent) < clockLife {
		return *r, nil
	}
	return c.callers.Submit(ctx, struct{}{}, func(rounds iter.Seq[*batch.Round[struct{}, clockReading]]) {
		for round := range rounds {
			r, err := a.readClock(round.Context())
			if err == nil {
				if r.took() <= min(max(2*c.took, vagueReading), slowestReading) {
					c.kept.Store(&r)
				}
				c.took = r.took()
			}
			for _, call := range round.Take(nil) {
				round.Answer(call, r, err)
			}
		}
	})
}

func (a *Account) readClock(ctx context.Context) (clockReading, error) {
	path := Below(a.Path, "clock")
	set := zkrecipes.SetOp(path, nil, zkrecipes.AnyVersion)
	loaded := a.current().Format != ""
	return retry.Value(ctx, retry.Conflict|retry.InDoubt, func() (clockReading, error) {
		if !loaded {
			// The nodes must be known to be ours before one is written.
			if _, err := a.Root.Look(ctx); err != nil {
				return clockReading{}, err
			}
			if _, err := a.Load(ctx); err != nil {
				return clockReading{}, err
			}
		}
		loaded = false
		r, err := a.stamp(ctx, set)
		if errors.Is(err, zkrecipes.ErrNoNode) {
			return a.stamp(ctx, zkrecipes.CreateOp(path, nil), set)
		}
		return r, err
	})
}

// stamp takes the time from the last operation.
func (a *Account) stamp(ctx context.Context, ops ...zkrecipes.Op) (clockReading, error) {
	sent := time.Now()
	commit, err := a.Root.Conn.Write(ctx, zkrecipes.Txn{Ops: ops, Repeatable: true, AnySession: true})
	if err != nil {
		return clockReading{}, err
	}
	set := commit.Results[len(ops)-1]
	return clockReading{time.UnixMilli(set.Stat.Mtime), sent, time.Now()}, set.Err
}
