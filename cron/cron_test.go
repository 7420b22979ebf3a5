package cron_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/cron"
	"github.com/zkrecipes/zkrecipes/internal/testing/holdtest"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
)

// Each run is cut short, so its tick is due again for the next contender.
func TestHoldsOfARun(t *testing.T) {
	holdtest.RunRunner(t, holdtest.Runner{Dir: path + "/runner", Run: func(ctx context.Context, conn zkrecipes.Conn, work func(context.Context, holdtest.Fence) error) error {
		_, err := cron.New(conn, path, "@yearly").RunOnce(ctx, func(ctx context.Context, tick cron.Tick) error { return work(ctx, tick) })
		return err
	}})
}

func TestAWrapperThatFailsAtOnceIsNotHammered(t *testing.T) {
	holdtest.Paced(t, func(ctx context.Context, conn zkrecipes.Conn) { _ = cron.New(conn, path, minutely).Run(ctx, instant) })
	holdtest.Paced(t, func(ctx context.Context, conn zkrecipes.Conn) {
		_, _ = cron.New(conn, path, minutely).RunOnce(ctx, instant)
	})
}

func TestEachTickRunsOnceOnEitherServerUnderFaults(t *testing.T) {
	t.Parallel()
	env := zktest.New(t)
	ctx, cancel := context.WithCancel(zktest.Context(t))
	clients := []*zktest.Client{env.Client(), env.Client(), env.Client()}
	calm := zktest.Chaos{Seed: 1, NoExpiry: true}.Start(t, clients...)
	ticks := make(chan cron.Tick, 100)
	var processes sync.WaitGroup
	for _, client := range clients {
		processes.Go(func() {
			err := cron.New(client, path, "@every 1s", cron.WithCatchUp(cron.All)).Run(ctx, func(_ context.Context, tick cron.Tick) error {
				ticks <- tick
				return nil
			})
			assert.ErrorIs(t, err, context.Canceled)
		})
	}
	last := zktest.Receive(t, ticks)
	for range 2 {
		tick := zktest.Receive(t, ticks)
		assert.Equal(t, time.Second, tick.Time.Sub(last.Time))
		assert.Equal(t, last.Time, tick.Previous)
		last = tick
	}
	calm()
	cancel()
	processes.Wait()
	zktest.EventuallyEqual(t, 0, env.Ephemerals)
}

func TestATickRunsOnceHoweverShortTheJobAndOftenTheFleetRestarts(t *testing.T) {
	simulate(t, func(t *testing.T, f *fleet) {
		stop := f.start(cron.New(f.connect(), path, minutely), instant)
		for quarter := 1; quarter < 16; quarter++ {
			next := f.start(cron.New(f.connect(), path, minutely), instant)
			f.at(float64(quarter)/4 + 0.01)
			stop()
			stop = next
		}
		require.Equal(t, "1 2 3 4", f.at(4.5))
	})
}

func TestOnlyTheServersClockCounts(t *testing.T) {
	simulate(t, func(t *testing.T, f *fleet) {
		var ahead atomic.Int64
		ahead.Store(-10*60_000 - 30_000)
		f.start(cron.New(skewed{f.connect(), &ahead}, path, minutely), instant)
		require.Empty(t, f.at(0.49))
		require.Equal(t, "-10", f.at(0.51))
		require.Equal(t, "-10 -9", f.at(1.6))
		ahead.Add(-3 * 60_000) // it steps back
		require.Equal(t, "-10 -9", f.at(5.49))
		require.Equal(t, "-10 -9 -8", f.at(5.51))
	})
}

func TestATickWhoseRunnerDiedIsRepeatedAndTheDeadOneIsFenced(t *testing.T) {
	simulate(t, func(t *testing.T, f *fleet) {
		doomed, other := f.connect(), f.connect()
		f.start(cron.New(doomed, path, minutely), func(ctx context.Context, tick cron.Tick) error {
			doomed.Link.Blackhole()
			<-ctx.Done()
			assert.Equal(t, zkrecipes.ErrLost, context.Cause(ctx))
			_, err := other.Transact(t.Context(), tick.Guard())
			assert.ErrorIs(t, err, zkrecipes.ErrLost)
			return nil
		})
		f.start(cron.New(other, path, minutely), instant)
		require.Equal(t, "1 1r", f.at(1.5))
		doomed.Link.Heal()
		require.Equal(t, "1 1r 2", f.at(2.5))
	})
}

func TestAShutdownRepeatsATickOnlyIfItCutItShort(t *testing.T) {
	simulate(t, func(t *testing.T, f *fleet) {
		job := cron.New(f.connect(), path, minutely)
		stop := f.start(job, untilStopped)
		f.at(1.1)
		stop()
		stop = f.start(job, func(ctx context.Context, _ cron.Tick) error {
			<-ctx.Done()
			return nil
		})
		stop()
		f.start(job, instant)
		require.Equal(t, "1 1r 2", f.at(2.5))
	})
}

func TestMissedTicksRunAsAsked(t *testing.T) {
	for catchUp, want := range map[cron.CatchUp]string{cron.Latest: "1 4g 5", cron.All: "1 2 3 4 5", cron.None: "1 5g"} {
		simulate(t, func(t *testing.T, f *fleet) {
			job := cron.New(f.connect(), path, minutely, cron.WithCatchUp(catchUp))
			stop := f.start(job, instant)
			f.at(1.5)
			stop()
			f.at(4.5)
			f.start(job, instant)
			require.Equal(t, want, f.at(5.5))
		})
	}
}

func TestARunThatOutlastsLaterTicksIsNotOverlapped(t *testing.T) {
	for catchUp, want := range map[cron.CatchUp]string{cron.Latest: "2 6g 8", cron.All: "2 4 6 8", cron.None: "2 8g"} {
		simulate(t, func(t *testing.T, f *fleet) {
			slowAtFirst := func(_ context.Context, tick cron.Tick) error {
				if tick.Previous.IsZero() {
					f.at(7.5)
				}
				return nil
			}
			job := cron.New(f.connect(), path, "*/2 * * * *", cron.WithCatchUp(catchUp))
			f.start(job, slowAtFirst)
			f.start(job, slowAtFirst)
			require.Equal(t, want, f.at(8.5))
		})
	}
}

func TestTheLastAndNextRunCanBeReadAndAFailureIsRecorded(t *testing.T) {
	simulate(t, func(t *testing.T, f *fleet) {
		read := func() (cron.State, error) { return cron.Read(t.Context(), f.connect(), path) }
		_, err := read()
		require.ErrorIs(t, err, zkrecipes.ErrNoNode)
		f.start(cron.New(f.connect(), path, minutely), func(context.Context, cron.Tick) error {
			time.Sleep(10 * time.Second)
			return zkrecipes.ErrClosed // not the job's own client's
		})
		require.Equal(t, "1 2", f.at(2.1))
		state, err := read()
		require.NoError(t, err)
		require.Equal(t, minutely, state.Schedule)
		for minute, tick := range []time.Time{state.Last.Tick, state.Unfinished.Tick, state.Next} {
			require.Equal(t, time.Duration(minute+1)*time.Minute, tick.Sub(f.began))
		}
		require.Equal(t, "closed", state.Last.Error)
		require.Equal(t, 10*time.Second, state.Last.Finished.Sub(state.Last.Started).Truncate(time.Second))
	})
}

func TestRunOnceRunsTheCurrentTickUnlessSomeoneHas(t *testing.T) {
	simulate(t, func(t *testing.T, f *fleet) {
		job, failure := cron.New(f.connect(), path, minutely), errors.New("failed")
		var winners atomic.Int32
		var callers sync.WaitGroup
		f.at(0.5)
		for range 5 {
			callers.Go(func() {
				ran, err := cron.New(f.connect(), path, minutely).RunOnce(t.Context(), f.observed(instant))
				if assert.NoError(t, err) && ran {
					winners.Add(1)
				}
			})
		}
		callers.Wait()
		require.EqualValues(t, 1, winners.Load())

		f.at(1.5)
		ran, err := job.RunOnce(t.Context(), f.observed(func(context.Context, cron.Tick) error { return failure }))
		require.True(t, ran)
		require.ErrorIs(t, err, failure)

		f.at(2.5)
		require.Panics(t, func() {
			_, _ = job.RunOnce(t.Context(), f.observed(func(context.Context, cron.Tick) error { panic(failure) }))
		})
		f.at(4.5)
		_, err = job.RunOnce(t.Context(), f.observed(instant))
		require.NoError(t, err)

		f.start(job, instant)
		f.at(5.5)
		ran, err = job.RunOnce(t.Context(), f.observed(instant))
		require.NoError(t, err)
		require.False(t, ran)
		require.Equal(t, "0 1 2 2r 4g 5", f.at(5.6))
	})
}

func TestRunOnceOnAFastHostWaitsForItsTick(t *testing.T) {
	simulate(t, func(t *testing.T, f *fleet) {
		var ahead atomic.Int64
		ahead.Store(-2000)
		for _, minute := range []float64{1, 2.1, 3} {
			f.at(minute)
			_, err := cron.New(skewed{f.connect(), &ahead}, path, minutely).RunOnce(t.Context(), f.observed(instant))
			require.NoError(t, err)
		}
		require.Equal(t, "1 2 3", f.at(3.5))
	})
}

func TestTheScheduleChangesOnlyWhenAsked(t *testing.T) {
	simulate(t, func(t *testing.T, f *fleet) {
		client := f.connect()
		f.start(cron.New(f.connect(), path, "*/5 * * * *"), instant)
		f.start(cron.New(client, path, " */5  * * * *\n"), instant)
		err := cron.New(client, path, minutely).Run(t.Context(), instant)
		require.ErrorIs(t, err, cron.ErrMismatch)
		require.ErrorContains(t, err, `the path has "*/5 * * * *"`)
		_, err = cron.New(client, path, "*/5 * * * *", cron.WithCatchUp(cron.All)).RunOnce(t.Context(), instant)
		require.ErrorIs(t, err, cron.ErrMismatch)
		f.at(6.5)
		f.start(cron.New(client, path, minutely, cron.Reschedule()), instant)
		require.Equal(t, "5 7 8", f.at(8.5))
	})
}

func TestADeletedStateRepeatsNoTick(t *testing.T) {
	simulate(t, func(t *testing.T, f *fleet) {
		operator := f.connect()
		f.start(cron.New(f.connect(), path, minutely), func(context.Context, cron.Tick) error {
			time.Sleep(20 * time.Second)
			return nil
		})
		for _, minute := range []float64{1.1, 2.5} { // during a run, and between two
			f.at(minute)
			require.NoError(t, operator.Delete(t.Context(), path+"/state", zkrecipes.AnyVersion))
		}
		f.at(3.5)
		require.NoError(t, operator.DeleteAll(t.Context(), path+"/scheduler"))
		require.Equal(t, "1 2 3 4", f.at(4.5))
	})
}

func TestClosingTheClientEndsRun(t *testing.T) {
	simulate(t, func(t *testing.T, f *fleet) {
		client := f.connect()
		time.AfterFunc(time.Second, func() { _ = client.Close() })
		require.ErrorIs(t, cron.New(client, path, minutely).Run(t.Context(), instant), zkrecipes.ErrClosed)
	})
}

func TestWhatIsNoStateOfOursIsRefusedAndKept(t *testing.T) {
	ctx, client := zktest.Context(t), zktest.New(t).Client()
	const ours = `{"recipe":"cron","format":1,`
	for i, data := range []string{"", "my notes", `{"recipe":"cron","format":2}`, ours + `"schedule":"often"}`, ours + `"schedule":"@daily","catchUp":"all"}`} {
		dir := fmt.Sprint(path, i)
		_, err := client.Create(ctx, dir+"/state", []byte(data), zkrecipes.WithParents())
		require.NoError(t, err)
		err = cron.New(client, dir, minutely, cron.Reschedule()).Run(ctx, instant)
		require.ErrorIs(t, err, cron.ErrMismatch)
		require.ErrorContains(t, err, dir+"/state")
		kept, _, err := client.Get(ctx, dir+"/state")
		require.NoError(t, err)
		require.Equal(t, data, string(kept))
	}
}

func TestBadArgumentsAreRefusedBeforeAnythingIsSent(t *testing.T) {
	ctx, env := zktest.Context(t), zktest.New(t)
	client := env.Client()
	for _, spec := range []string{
		"", "* * *", "61 * * * *", "*/0 * * * *", "0 0 30 2 *", "@reboot", "@every 0s", "@every -5s", "@every 10ms", "@every 1.5s",
		"CRON_TZ=Mars/Olympus @daily", "TZ=Local @daily", "TZ= @daily", "TZ=UTC", "SHELL=sh @daily",
	} {
		err := cron.New(client, path, spec).Run(ctx, instant)
		require.ErrorIs(t, err, zkrecipes.ErrInvalidArgument, spec)
		require.ErrorContains(t, err, fmt.Sprintf("the schedule %q", spec))
	}
	for cause, err := range map[string]error{
		`not "some"`:        cron.New(client, path, minutely, cron.WithCatchUp("some")).Run(ctx, instant),
		"option is nil":     cron.New(client, path, minutely, nil).Run(ctx, instant),
		"connection is nil": cron.New(nil, path, minutely).Run(ctx, instant),
		"function is nil":   cron.New(client, path, minutely).Run(ctx, nil),
	} {
		require.ErrorIs(t, err, zkrecipes.ErrInvalidArgument)
		require.ErrorContains(t, err, cause)
	}
	_, err := cron.New(client, "jobs", minutely).RunOnce(ctx, instant)
	require.ErrorIs(t, err, zkrecipes.ErrInvalidPath)
	require.Empty(t, env.Nodes())
}
