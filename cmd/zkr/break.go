package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/lock"
	"github.com/zkrecipes/zkrecipes/semaphore"
	"github.com/zkrecipes/zkrecipes/slot"
)

var (
	slotName  = regexp.MustCompile(`^slot-\d+-of-(\d+)-`)
	limitName = regexp.MustCompile(`^limit-(\d+)-lock-0000000000$`)
)

// numberIn returns what a pattern captures of the first name that it matches, or 0.
func numberIn(names []string, pattern *regexp.Regexp) int {
	for _, name := range names {
		if match := pattern.FindStringSubmatch(name); match != nil {
			number, _ := strconv.Atoi(match[1])
			return number
		}
	}
	return 0
}

const breakHelp = `It works on a lock, a semaphore, an election or a slot, and waits until the holder
has let go. If that takes longer than --wait, it exits with 75. With --force it
then deletes the holder's node, which lets the next one in whatever the holder is
still doing.`

type breakFlags struct {
	node       string
	all, force bool
	wait       time.Duration
	dry        dryRun
}

func (a *app) breakCommand() *cobra.Command {
	var f breakFlags
	var command *cobra.Command
	command = a.command(spec{use: "break PATH", short: "Ask a holder to let go", long: breakHelp},
		func(ctx context.Context, dir string, _ []string) error {
			switch {
			case f.wait < 0:
				return usagef("--wait is negative")
			case f.node == "" && command.Flags().Changed("node"):
				return usagef("--node is empty; is a variable not set?")
			}
			holders, err := a.holders(ctx, dir)
			if err != nil {
				return err
			}
			holders, err = f.choose(dir, holders)
			if err != nil {
				return err
			}
			return a.breakAll(ctx, dir, holders, f)
		})
	flags := command.Flags()
	flags.StringVar(&f.node, "node", "", "only the holder with this `name`, as \"zkr inspect\" shows it")
	flags.BoolVar(&f.all, "all", false, "every holder, where there are several")
	flags.DurationVar(&f.wait, "wait", 30*time.Second, "how long the holder gets to let go; with --force, 0 does not ask")
	flags.BoolVar(&f.force, "force", false, "delete the node of a holder that has not let go by then")
	command.MarkFlagsMutuallyExclusive("node", "all")
	return f.dry.addFlag(command)
}

func (a *app) holders(ctx context.Context, dir string) ([]lock.Contender, error) {
	if err := a.client.Sync(ctx); err != nil {
		return nil, err
	}
	names, err := a.client.Children(ctx, dir)
	if err != nil {
		return nil, err
	}
	if size := numberIn(names, slotName); size > 0 {
		byNumber, err := slot.New(a.client, dir, size).Holders(ctx)
		return slices.Collect(maps.Values(byNumber)), err
	}
	contenders, err := lock.New(a.client, dir).Contenders(ctx)
	return slices.DeleteFunc(contenders, func(c lock.Contender) bool { return !c.Holds }), err
}

func (f breakFlags) choose(dir string, holders []lock.Contender) ([]lock.Contender, error) {
	if f.node != "" {
		holders = slices.DeleteFunc(holders, func(c lock.Contender) bool { return c.Node != f.node && path.Join(dir, c.Node) != f.node })
	}
	switch {
	case len(holders) == 0 && f.node != "":
		return nil, codedError{fmt.Errorf("%s does not hold %s", f.node, dir), exitNoNode}
	case len(holders) == 0:
		return nil, codedError{fmt.Errorf(`nobody holds %s; "zkr inspect" shows the holders below a path`, dir), exitNoNode}
	case len(holders) > 1 && !f.all:
		return nil, codedError{fmt.Errorf(`%s has %d holders; name one from "zkr inspect" with --node, or add --all`, dir, len(holders)), exitConflict}
	}
	return holders, nil
}

// breakAll asks all at once, so that their waits overlap.
func (a *app) breakAll(ctx context.Context, dir string, holders []lock.Contender, f breakFlags) error {
	outcomes, errs := make([]string, len(holders)), make([]error, len(holders))
	var work errgroup.Group
	for i, c := range holders {
		work.Go(func() error {
			outcomes[i], errs[i] = a.breakOne(ctx, dir, c, f)
			return nil
		})
	}
	_ = work.Wait()
	for i, c := range holders {
		if errs[i] == nil {
			view := struct {
				Outcome string `json:"outcome"`
				Node    string `json:"node"`
				content
			}{outcomes[i], c.Node, contentOf(c.Data)}
			errs[i] = a.result(view, fmt.Sprintf("%s: %s %s", outcomes[i], oneLine(c.Node), oneLine(holderID(c))))
		}
	}
	return errors.Join(errs...)
}

func holderID(c lock.Contender) string {
	if c.Revoked {
		return "(asked to let go)"
	}
	return cell(c.Data)
}

func (a *app) breakOne(ctx context.Context, dir string, c lock.Contender, f breakFlags) (outcome string, err error) {
	line := lock.New(a.client, dir)
	switch {
	case bool(f.dry):
		return "would break", nil
	case f.force:
		forced, err := line.Break(ctx, c, f.wait)
		if forced {
			return "deleted", err
		}
		return "let go", withLatchAdvice(err)
	}
	if err := line.Revoke(ctx, c); err != nil {
		return "", withLatchAdvice(err)
	}
	gone, err := a.awaitGone(ctx, path.Join(dir, c.Node), f.wait)
	if err == nil && !gone {
		// With the name, a second try cannot hit whoever holds by then.
		err = codedError{fmt.Errorf("the holder was asked, and still holds after %v\nTo take it away, add --force --node %s", f.wait, c.Node), exitBusy}
	}
	return "let go", err
}

func withLatchAdvice(err error) error {
	if errors.Is(err, zkrecipes.ErrInvalidArgument) {
		return fmt.Errorf("%w\n--force --wait 0 deletes the node without asking", err)
	}
	return err
}

func (a *app) awaitGone(ctx context.Context, node string, atMost time.Duration) (bool, error) {
	watcher := zkrecipes.NewWatcher()
	defer watcher.Close()
	for deadline := time.After(atMost); ; watcher.Take() {
		results, err := a.client.Read(ctx, zkrecipes.DataQuery(node).Watched(watcher))
		if err != nil {
			return false, err
		}
		if err := results[0].Err; err != nil {
			return true, ignoring(err, zkrecipes.ErrNoNode)
		}
		select {
		case <-watcher.Ready():
		case <-deadline:
			return false, nil
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
}

func (a *app) permitsCommand() *cobra.Command {
	return a.command(spec{
		use: "permits PATH [N]", short: "Set a semaphore's limit, or print the one that was set", args: cobra.RangeArgs(1, 2),
		long: "It counts for all users, in place of their own --permits. A lower one takes no permit back.",
	}, func(ctx context.Context, dir string, args []string) error {
		if len(args) > 0 {
			permits, err := parseInteger(args[0])
			if err != nil {
				return err
			}
			return semaphore.New(a.client, dir, int(permits)).SetLimit(ctx, int(permits))
		}
		names, err := a.client.Children(ctx, dir)
		permits := numberIn(names, limitName)
		if err == nil && permits == 0 {
			err = codedError{fmt.Errorf("no limit was set for %s", dir), exitNoNode}
		}
		return a.number("permits", int64(permits), err)
	})
}
