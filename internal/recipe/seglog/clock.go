package seglog

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
)

const (
	// A reading is not kept for long, since the next leader has another clock.
	clockLife = 10 * time.Second
	// A reading that took longer than this is too vague to start a later delay from.
	vagueReading = 50 * time.Millisecond
)

// clockReading says that the server's clock showed a time between two local instants.
type clockReading struct {
	server         time.Time
	sent, answered time.Time
}

// Now returns a time that the server's clock has surely reached.
func (a *Account) Now(ctx context.Context) (time.Time, error) {
	r, err := a.readClock(ctx, clockLife)
	return r.server.Add(time.Since(r.answered)), err
}

// After returns a time by the server's clock that is at least delay from the call.
func (a *Account) After(ctx context.Context, delay time.Duration) (time.Time, error) {
	called := time.Now()
	r, err := a.readClock(ctx, vagueReading)
	// The server cuts its time off at whole milliseconds.
	return r.server.Add(time.Millisecond + max(called.Sub(r.sent), 0) + delay), err
}

func (a *Account) readClock(ctx context.Context, precision time.Duration) (clockReading, error) {
	a.mu.Lock()
	r, loaded := a.clock, a.state.Format != ""
	a.mu.Unlock()
	if time.Since(r.sent) < clockLife && r.answered.Sub(r.sent) <= precision {
		return r, nil
	}
	path := Below(a.Path, "clock")
	err := retry.Do(ctx, retry.Conflict|retry.InDoubt, func() error {
		if !loaded {
			// The nodes must be known to be ours before one is written.
			if _, err := a.Root.Look(ctx); err != nil {
				return err
			}
			if _, err := a.Load(ctx); err != nil {
				return err
			}
		}
		r.sent, loaded = time.Now(), false
		set := zkrecipes.SetOp(path, nil, zkrecipes.AnyVersion)
		commit, err := a.Root.Conn.Write(ctx, zkrecipes.Txn{Ops: []zkrecipes.Op{set}, Repeatable: true, AnySession: true})
		if errors.Is(err, zkrecipes.ErrNoNode) {
			return cmp.Or(a.Root.writeRepeatable(ctx, zkrecipes.CreateOp(path, nil)), err)
		} else if err != nil {
			return err
		}
		r.server, r.answered = time.UnixMilli(commit.Results[0].Stat.Mtime), time.Now()
		return commit.Results[0].Err
	})
	if err == nil {
		a.mu.Lock()
		a.clock = r
		a.mu.Unlock()
	}
	return r, err
}
