package cron_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/cron"
	"github.com/zkrecipes/zkrecipes/lock"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// stalling lets a test hold back a write to the state, which fails if before does.
type stalling struct {
	zkrecipes.Conn
	before func(ctx context.Context, state string) error
}

func (s stalling) Write(ctx context.Context, txn zkrecipes.Txn) (zkrecipes.Commit, error) {
	if op := txn.Ops[len(txn.Ops)-1]; op.Path == path+"/state" {
		if err := s.before(ctx, string(op.Data)); err != nil {
			return zkrecipes.Commit{}, err
		}
	}
	return s.Conn.Write(ctx, txn)
}

// stallOnce holds the first write that has the text back until its context ends.
func stallOnce(conn zkrecipes.Conn, text string) zkrecipes.Conn {
	var stalled atomic.Bool
	return stalling{conn, func(ctx context.Context, state string) error {
		if !strings.Contains(state, text) || stalled.Swap(true) {
			return nil
		}
		<-ctx.Done()
		return zkconn.Ended(ctx)
	}}
}

func (f *fleet) revoke(name string) {
	l := lock.New(f.connect(), path+"/"+name)
	holder, held, err := l.Holder(f.t.Context())
	assert.True(f.t, held, err)
	assert.NoError(f.t, l.Revoke(f.t.Context(), holder))
}

func TestARevocationStopsARunButNotTheJob(t *testing.T) {
	for _, name := range []string{"runner", "scheduler"} {
		simulate(t, func(t *testing.T, f *fleet) {
			f.start(cron.New(stallOnce(f.connect(), `"unfinished"`), path, minutely), func(ctx context.Context, tick cron.Tick) error {
				if tick.Repeat || !tick.Previous.IsZero() {
					return nil
				}
				return untilStopped(ctx, tick)
			})
			f.at(1.1)
			f.revoke(name) // before the function is called
			f.at(1.2)
			f.revoke(name) // while it runs
			assert.Equal(t, "1 1r 2", f.at(2.5), name)
		})
	}
}

func TestARecordThatTakesTooLongDoesNotEndTheJob(t *testing.T) {
	simulate(t, func(t *testing.T, f *fleet) {
		f.start(cron.New(stallOnce(f.connect(), `"last"`), path, minutely), instant)
		require.Equal(t, "1 1r 2", f.at(2.9))
	})
}

func TestANewScheduleNeitherDropsAnOwedTickNorInventsEarlierOnes(t *testing.T) {
	for _, c := range []struct {
		schedule string
		catchUp  cron.CatchUp
		want     string
	}{
		{"3-59/10 * * * *", cron.Latest, "10 20 23"},
		{"3-59/10 * * * *", cron.All, "10 20 23"},
		{"3-59/10 * * * *", cron.None, "10 23"},
		{minutely, cron.All, "10 20 21 22 23"},
	} {
		simulate(t, func(t *testing.T, f *fleet) {
			stop := f.start(cron.New(f.connect(), path, "*/10 * * * *", cron.WithCatchUp(c.catchUp)), instant)
			f.at(19.5)
			stop()
			f.at(20.5)
			f.start(cron.New(f.connect(), path, c.schedule, cron.WithCatchUp(c.catchUp), cron.Reschedule()), instant)
			assert.Equal(t, c.want, f.at(23.5), c)
		})
	}
}

func TestAStateThatIsDeletedAndRestoredKeepsItsLastRun(t *testing.T) {
	simulate(t, func(t *testing.T, f *fleet) {
		operator := f.connect()
		f.start(cron.New(f.connect(), path, minutely), instant)
		f.at(1.2)
		require.NoError(t, operator.Delete(t.Context(), path+"/state", zkrecipes.AnyVersion))
		f.at(1.4)
		_, err := cron.New(operator, path, minutely).RunOnce(t.Context(), f.observed(instant))
		require.NoError(t, err)
		require.Equal(t, "1 2", f.at(2.5))
	})
}

func TestACancelledRunOnceSaysSoWhateverRaceItLost(t *testing.T) {
	for _, text := range []string{`"since"`, `"unfinished"`} {
		simulate(t, func(t *testing.T, f *fleet) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			conn := stalling{f.connect(), func(_ context.Context, state string) error {
				if !strings.Contains(state, text) {
					return nil
				}
				cancel()
				return zkrecipes.ErrNodeExists
			}}
			_, err := cron.New(conn, path, minutely).RunOnce(ctx, instant)
			require.ErrorIs(t, err, context.Canceled)
		})
	}
}
