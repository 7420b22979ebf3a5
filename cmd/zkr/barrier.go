package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/barrier"
)

func (a *app) barrierCommand() *cobra.Command {
	gate := func(s spec, call func(*barrier.Gate, context.Context) error) *cobra.Command {
		return a.command(s, func(ctx context.Context, path string, _ []string) error {
			return call(barrier.New(a.client, path), ctx)
		})
	}
	var size int
	enter := a.command(spec{
		use: "enter PATH --size N [-- COMMAND...]", short: "Wait until N members have arrived", args: pathAndMaybeCommand, waits: true,
		long: "With a COMMAND, run it then, and wait until the other members have finished too.\nIf this member is cut off, COMMAND is ended.",
	}, func(ctx context.Context, path string, argv []string) error {
		member := barrier.NewDouble(a.client, path, size)
		if len(argv) == 0 {
			return member.Enter(ctx)
		}
		job, err := a.newJob(path, argv)
		if err != nil {
			return err
		}
		if err := member.Enter(ctx); err != nil {
			return err
		}
		outcome := job.run(ctx, plainHold(member.Context()))
		if errors.Is(ctx.Err(), context.Canceled) || errors.Is(outcome, zkrecipes.ErrLost) {
			return outcome
		}
		leaving, stop := a.waitingContext()
		defer stop()
		return cmp.Or(member.Leave(leaving), outcome)
	})
	enter.Flags().IntVar(&size, "size", 0, "how many members make a round")
	enter.MarkFlagsOneRequired("size")
	return family("barrier", "Wait at a gate, or for other processes",
		gate(spec{use: "set PATH", short: "Close the gate"}, (*barrier.Gate).Set),
		gate(spec{use: "remove PATH", short: "Open the gate"}, (*barrier.Gate).Remove),
		gate(spec{use: "wait PATH", short: "Wait until the gate is open", waits: true}, (*barrier.Gate).Wait),
		enter)
}

func pathAndMaybeCommand(command *cobra.Command, args []string) error {
	if len(args) == 1 && command.ArgsLenAtDash() < 0 {
		return nil
	}
	return pathAndCommand(command, args)
}
