package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/election"
	"github.com/zkrecipes/zkrecipes/lock"
	"github.com/zkrecipes/zkrecipes/rwlock"
	"github.com/zkrecipes/zkrecipes/semaphore"
)

// pathAndCommand accepts "PATH -- COMMAND".
func pathAndCommand(command *cobra.Command, args []string) error {
	if command.ArgsLenAtDash() != 1 || len(args) < 2 {
		return errors.New("expected a path, then --, then a command")
	}
	return nil
}

// processName tells operators who is in a line.
func processName() string {
	host, _ := os.Hostname()
	return host + ":" + strconv.Itoa(os.Getpid())
}

type acquirer interface {
	Acquire(context.Context) (*lock.Hold, error)
	TryAcquire(context.Context) (*lock.Hold, error)
}

type lockFlags struct {
	holderFlags
	id                              string
	shared, exclusive, interop, try bool
	permits                         int
	semaphore                       bool
}

func (f lockFlags) recipe(conn zkrecipes.Conn, path string) acquirer {
	id := []byte(f.id)
	switch {
	case f.shared:
		return rwlock.New(conn, path, rwlock.WithData(id)).Reader()
	case f.exclusive:
		return rwlock.New(conn, path, rwlock.WithData(id)).Writer()
	case f.semaphore:
		return semaphore.New(conn, path, f.permits, semaphore.WithData(id))
	case f.interop:
		return lock.New(conn, path, lock.WithData(id), lock.Interop())
	}
	return lock.New(conn, path, lock.WithData(id))
}

func (a *app) lockCommand() *cobra.Command {
	var f lockFlags
	command := a.command(spec{use: "lock PATH -- COMMAND...", short: "Run a command while holding a lock", long: supervisionHelp, args: pathAndCommand, waits: true},
		func(ctx context.Context, path string, argv []string) error {
			h, err := a.newHolder(ctx, path, argv, f.holderFlags)
			if err != nil {
				return err
			}
			recipe := f.recipe(h.conn, path)
			acquire := recipe.Acquire
			if f.try {
				acquire = recipe.TryAcquire
			}
			hold, err := acquire(ctx)
			if err != nil {
				return withMixingAdvice(err, "--shared goes with --exclusive, and --permits and --interop each with itself")
			}
			defer a.briefly(hold.Release)
			if !f.interop {
				markGrant(hold.Context(), a.client, hold.Guard(), f.id)
			}
			return h.runUnder(ctx, hold.Context(), hold)
		})
	command.PreRun = func(command *cobra.Command, _ []string) { f.semaphore = command.Flags().Changed("permits") }
	flags := command.Flags()
	flags.BoolVar(&f.shared, "shared", false, "take the read side of a read-write lock; writers use --exclusive")
	flags.BoolVar(&f.exclusive, "exclusive", false, "take the write side of a read-write lock")
	flags.IntVar(&f.permits, "permits", 0, "take one permit of a semaphore that has this many")
	flags.BoolVar(&f.interop, "interop", false, "share the path with Curator, kazoo or zk.Lock")
	flags.BoolVar(&f.try, "try", false, "fail in place of waiting")
	flags.StringVar(&f.id, "id", processName(), `how "zkr inspect" shows this process`)
	command.MarkFlagsMutuallyExclusive("shared", "exclusive", "permits", "interop")
	return f.addTo(command)
}

// withMixingAdvice replaces the library's advice, which names options of Go.
func withMixingAdvice(err error, advice string) error {
	if !errors.Is(err, lock.ErrMismatch) {
		return err
	}
	cause, _, _ := strings.Cut(err.Error(), "; ")
	return codedError{fmt.Errorf("%s\nThe users of a path must agree: %s", cause, advice), exitConflict}
}

// markGrant writes a holder's node anew, so that its time of change tells
// "zkr inspect" since when it holds. The hold does not depend on it. It is not for
// a path shared with other libraries: a write costs a LeaderLatch its watch.
func markGrant(held context.Context, conn zkrecipes.Conn, guard zkrecipes.Op, id string) {
	// Version 0, so that a request to let go is not overwritten.
	ops := []zkrecipes.Op{guard, zkrecipes.SetOp(guard.Path, []byte(id), 0)}
	_, _ = conn.Write(held, zkrecipes.Txn{Ops: ops, Repeatable: true})
}

func (a *app) electCommand() *cobra.Command {
	var id string
	var f holderFlags
	var rejoin, interop, latch bool
	command := a.command(spec{use: "elect PATH -- COMMAND...", short: "Run a command while being the leader", long: supervisionHelp, args: pathAndCommand, waits: true},
		func(ctx context.Context, path string, argv []string) error {
			h, err := a.newHolder(ctx, path, argv, f)
			if err != nil {
				return err
			}
			var options []election.Option
			if interop {
				options = append(options, election.Interop())
			} else if latch {
				options = append(options, election.LatchInterop())
			}
			for {
				err := lead(ctx, election.New(h.conn, path, options...), id, interop || latch, h)
				deposed := errors.Is(err, zkrecipes.ErrLost) || errors.Is(err, lock.ErrRevoked) || errors.Is(err, errOverdue)
				if !rejoin || !deposed || ctx.Err() != nil {
					return withMixingAdvice(err, "give all of them --interop, all --latch, or all neither")
				}
				a.notef("%v; campaigning again", err)
			}
		})
	flags := command.Flags()
	flags.StringVar(&id, "id", processName(), "this candidate's name")
	flags.BoolVar(&rejoin, "rejoin", false, "after the term is lost or taken away, campaign again and then restart the command")
	flags.BoolVar(&interop, "interop", false, "share the path with Curator's LeaderSelector")
	flags.BoolVar(&latch, "latch", false, "share the path with Curator's LeaderLatch")
	command.MarkFlagsMutuallyExclusive("interop", "latch")
	return f.addTo(command)
}

// lead serves one term. ctx bounds only the campaign: a leader that is told to
// stop keeps its term for as long as its command takes to do so.
func lead(ctx context.Context, e *election.Election, id string, shared bool, h *holder) error {
	campaign := linger(ctx)
	defer campaign.stop()
	var led bool
	var outcome error
	err := e.Run(campaign, id, func(wanted context.Context, term election.Term) error {
		defer campaign.stop()
		outcome = campaign.during(func() error {
			led = true
			if !shared {
				markGrant(wanted, h.client, term.Guard(), id)
			}
			return h.runUnder(ctx, wanted, term)
		})
		return nil
	})
	switch {
	case led:
		return outcome
	case ctx.Err() != nil:
		return fmt.Errorf("not elected: %w", ctx.Err())
	}
	return err
}
