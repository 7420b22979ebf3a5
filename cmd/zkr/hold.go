package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/election"
	"github.com/zkrecipes/zkrecipes/lock"
	"github.com/zkrecipes/zkrecipes/rwlock"
	"github.com/zkrecipes/zkrecipes/semaphore"
)

const supervisionHelp = `COMMAND gets the fencing token in $ZKR_TOKEN and the path in $ZKR_PATH. Signals
are passed on to it, and its exit code is returned. If the hold is in danger,
it is ended with its descendants before anyone else can be granted.`

const graceUsage = "time between TERM and KILL, up to a quarter of the session timeout (default a 64th)"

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

// windingDown keeps a lost hold's node until it is released, so that nobody is
// let in while the command is still being ended.
type windingDown struct{ zkrecipes.Conn }

func (c windingDown) Hold(ctx context.Context, node *zkrecipes.OwnedNode, _ zkrecipes.OnLoss) (context.Context, error) {
	return c.Conn.Hold(ctx, node, zkrecipes.KeepOnLoss)
}

type acquirer interface {
	Acquire(context.Context) (*lock.Hold, error)
	TryAcquire(context.Context) (*lock.Hold, error)
}

type lockFlags struct {
	id                              string
	shared, exclusive, interop, try bool
	permits                         int
	grace                           time.Duration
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
			job, err := a.newJob(path, argv)
			if err == nil {
				err = job.setGrace(ctx, f.grace)
			}
			if err != nil {
				return err
			}
			recipe := f.recipe(windingDown{a.client}, path)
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
			return job.run(ctx, hold.Context(), tokenVariable(hold.Token()))
		})
	command.PreRun = func(command *cobra.Command, _ []string) { f.semaphore = command.Flags().Changed("permits") }
	flags := command.Flags()
	flags.BoolVar(&f.shared, "shared", false, "take the read side of a read-write lock; writers use --exclusive")
	flags.BoolVar(&f.exclusive, "exclusive", false, "take the write side of a read-write lock")
	flags.IntVar(&f.permits, "permits", 0, "take one permit of a semaphore that has this many")
	flags.BoolVar(&f.interop, "interop", false, "share the path with Curator, kazoo or zk.Lock")
	flags.DurationVar(&f.grace, "grace", 0, graceUsage)
	flags.BoolVar(&f.try, "try", false, "fail in place of waiting")
	flags.StringVar(&f.id, "id", processName(), `how "zkr inspect" shows this process`)
	command.MarkFlagsMutuallyExclusive("shared", "exclusive", "permits", "interop")
	return command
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

func tokenVariable(token int64) string { return fmt.Sprint("ZKR_TOKEN=", token) }

func (a *app) electCommand() *cobra.Command {
	var id string
	var grace time.Duration
	var rejoin, interop, latch bool
	command := a.command(spec{use: "elect PATH -- COMMAND...", short: "Run a command while being the leader", long: supervisionHelp, args: pathAndCommand, waits: true},
		func(ctx context.Context, path string, argv []string) error {
			job, err := a.newJob(path, argv)
			if err == nil {
				err = job.setGrace(ctx, grace)
			}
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
				err := lead(ctx, election.New(a.client, path, options...), id, interop || latch, job)
				if !rejoin || !errors.Is(err, zkrecipes.ErrLost) || ctx.Err() != nil {
					return withMixingAdvice(err, "give all of them --interop, all --latch, or all neither")
				}
				a.notef("%v; campaigning again", err)
			}
		})
	flags := command.Flags()
	flags.StringVar(&id, "id", processName(), "this candidate's name")
	flags.DurationVar(&grace, "grace", 0, graceUsage)
	flags.BoolVar(&rejoin, "rejoin", false, "after a loss, campaign again and then restart the command")
	flags.BoolVar(&interop, "interop", false, "share the path with Curator's LeaderSelector")
	flags.BoolVar(&latch, "latch", false, "share the path with Curator's LeaderLatch")
	command.MarkFlagsMutuallyExclusive("interop", "latch")
	return command
}

// lead serves one term. ctx bounds only the campaign: a leader that is told to
// stop keeps its term for as long as its command takes to do so.
func lead(ctx context.Context, e *election.Election, id string, shared bool, job *job) error {
	campaign, resign := context.WithCancel(context.WithoutCancel(ctx))
	defer resign()
	keep := context.AfterFunc(ctx, resign)
	defer keep()
	var led bool
	var outcome error
	err := e.Run(campaign, id, func(held context.Context, term election.Term) error {
		defer resign()
		led = keep()
		if led {
			if !shared {
				markGrant(held, job.client, term.Guard(), id)
			}
			outcome = job.run(ctx, held, tokenVariable(term.Token()))
		}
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
