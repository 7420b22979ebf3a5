package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/cron"
	"github.com/zkrecipes/zkrecipes/partition"
	"github.com/zkrecipes/zkrecipes/slot"
)

func (a *app) slotCommand() *cobra.Command {
	var f holderFlags
	var id string
	var size int
	var try bool
	command := a.command(spec{
		use: "slot PATH --size N -- COMMAND...", short: "Run a command with a number that no other holder has", args: pathAndCommand, waits: true,
		long: "The number is in $ZKR_SLOT: at least 0, and below N.\n" + supervisionHelp,
	}, func(ctx context.Context, path string, argv []string) error {
		h, err := a.newHolder(ctx, path, argv, f)
		if err != nil {
			return err
		}
		pool := slot.New(h.conn, path, size, slot.WithData([]byte(id)))
		acquire := pool.Acquire
		if try {
			acquire = pool.TryAcquire
		}
		held, err := acquire(ctx)
		if err != nil {
			return withMixingAdvice(err, "give all of them the same --size")
		}
		defer a.briefly(held.Release)
		return h.runUnder(ctx, held.Context(), held, fmt.Sprint("ZKR_SLOT=", held.Number()))
	})
	command.Flags().IntVar(&size, "size", 0, "how many numbers there are")
	command.Flags().BoolVar(&try, "try", false, "fail in place of waiting")
	command.Flags().StringVar(&id, "id", processName(), `how "zkr inspect" shows this process`)
	command.MarkFlagsOneRequired("size")
	return f.addTo(command)
}

const cronHelp = `SPEC is a crontab's five fields, six with seconds first, "@daily" or "@every 90s".
It is in UTC unless it starts with a zone, as in "CRON_TZ=Europe/Berlin 30 2 * * *".

$ZKR_TICK is the tick's time. A tick whose COMMAND fails is recorded and not run
again. One that is cut short is, and $ZKR_REPEAT is then "true".
`

type cronFlags struct {
	holderFlags
	schedule, catchUp string
	once, reschedule  bool
}

func (a *app) cronCommand() *cobra.Command {
	var f cronFlags
	command := a.command(spec{
		use: "cron PATH --schedule SPEC [--once] -- COMMAND...", short: "Run a command on a schedule, each tick on one machine",
		long: cronHelp + supervisionHelp, args: pathAndCommand, waits: true,
	}, func(ctx context.Context, path string, argv []string) error {
		h, err := a.newHolder(ctx, path, argv, f.holderFlags)
		if err != nil {
			return err
		}
		return a.runCron(ctx, h, f)
	})
	flags := command.Flags()
	flags.StringVar(&f.schedule, "schedule", "", "when ticks are due")
	flags.BoolVar(&f.once, "once", false, "run the current tick unless someone has, then exit")
	flags.StringVar(&f.catchUp, "catch-up", string(cron.Latest), "which missed ticks run: latest, all or none")
	flags.BoolVar(&f.reschedule, "reschedule", false, "replace the path's schedule and --catch-up, for all who run it")
	command.MarkFlagsOneRequired("schedule")
	return f.addTo(command)
}

func (a *app) runCron(ctx context.Context, h *holder, f cronFlags) error {
	options := []cron.Option{cron.WithCatchUp(cron.CatchUp(strings.ToLower(strings.TrimSpace(f.catchUp))))}
	if f.reschedule {
		options = append(options, cron.Reschedule())
	}
	if !f.once {
		h.stdin = nil // or Ctrl-C would reach the command alone
	}
	job := cron.New(h.conn, h.path, f.schedule, options...)
	running := linger(ctx)
	defer running.stop()
	var outcome error
	work := func(wanted context.Context, tick cron.Tick) error {
		when := tick.Time.Format(time.RFC3339)
		if tick.AfterGap && !tick.Previous.IsZero() {
			a.notef("the ticks between %s and %s were missed", tick.Previous.Format(time.RFC3339), when)
		}
		outcome = running.during(func() error {
			return h.runUnder(ctx, wanted, tick, "ZKR_TICK="+when, fmt.Sprint("ZKR_REPEAT=", tick.Repeat))
		})
		if errors.Is(outcome, zkrecipes.ErrLost) {
			// A long --grace ends the command before the lease. If that came back, the
			// tick would be recorded as failed, and not repeated.
			a.briefly(func(ctx context.Context) error { return h.conn.Release(ctx, tick.Guard().Node) })
		}
		if outcome != nil && !f.once {
			a.notef("the tick of %s: %v", when, outcome)
		}
		return outcome
	}
	if !f.once {
		err := job.Run(running, work)
		return cmp.Or(ctx.Err(), err)
	}
	ran, err := job.RunOnce(running, work)
	switch {
	case ran:
		return cmp.Or(outcome, err)
	case err != nil:
		return cmp.Or(ctx.Err(), err)
	}
	a.notef("no tick is due that has not run")
	return nil
}

const partitionHelp = `COMMAND runs once for each part that this member gets, with its number in
$ZKR_PART. It should run until it gets TERM, as it does when its part moves. If it
exits sooner, it is started again after a pause.
`

func (a *app) partitionCommand() *cobra.Command {
	var f holderFlags
	var id string
	var parts int
	var reserve time.Duration
	command := a.command(spec{
		use: "partition PATH --parts N -- COMMAND...", short: "Spread N copies of a command over the live members",
		long: partitionHelp + supervisionHelp, args: pathAndCommand, waits: true,
	}, func(ctx context.Context, path string, argv []string) error {
		if a.timeout != 0 {
			return usagef("--timeout has nothing to bound: a member runs until it is interrupted")
		}
		h, err := a.newHolder(ctx, path, argv, f)
		if err != nil {
			return err
		}
		h.stdin = nil
		running := linger(ctx)
		defer running.stop()
		err = partition.New(h.conn, path, parts, partition.WithGrace(reserve)).Run(running, id, func(wanted context.Context, part partition.Part) error {
			outcome := running.during(func() error { return h.runUnder(ctx, wanted, part, fmt.Sprint("ZKR_PART=", part.Index)) })
			if ctx.Err() != nil {
				<-wanted.Done() // until the other parts' commands have exited too
			} else {
				a.notef("part %d: %v", part.Index, cmp.Or(outcome, errors.New("the command has exited")))
			}
			return outcome
		})
		return cmp.Or(ctx.Err(), err)
	})
	command.Flags().IntVar(&parts, "parts", 0, "how many parts there are, for all members together")
	command.Flags().StringVar(&id, "id", processName(), "this member's name")
	command.Flags().DurationVar(&reserve, "reserve", 0, "keep this member's parts for so long after it has gone, for a restart under the same --id")
	command.MarkFlagsOneRequired("parts")
	return f.addTo(command)
}
