// Campaign runs every recipe from several processes on a real three-node
// ZooKeeper ensemble, breaks servers, links and clients, and checks what
// happened. Run it in this directory:
//
//	go run . -seed 1 -duration 2m
//	go run . -sabotage lease        # shows that the checkers can fail
//
// docs/campaign.md says what it does and checks.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/zkrecipes/zkrecipes/campaign/internal/check"
	"github.com/zkrecipes/zkrecipes/campaign/internal/history"
	"github.com/zkrecipes/zkrecipes/internal/testing/realzk"
)

type options struct {
	seed      uint64
	duration  time.Duration
	minFaults int
	faults    []fault
	settings  []setting
	sabotage  *sabotage
	keep      bool
}

func main() {
	var o options
	flag.Uint64Var(&o.seed, "seed", uint64(rand.Uint32()), "seed of the server settings, faults and workloads")
	flag.DurationVar(&o.duration, "duration", 2*time.Minute, "how long to start new faults, once each has struck")
	flag.IntVar(&o.minFaults, "min-faults", 0, "go on past the duration until this many faults have struck")
	flag.BoolVar(&o.keep, "keep", false, "keep the history and logs of a run that passes")
	flag.Func("faults", "`names` of the faults to use, separated by commas (default all): "+names(allFaults), func(list string) (err error) {
		o.faults, err = choose(allFaults, strings.Split(list, ",")...)
		return err
	})
	flag.Func("settings", "`names` of the servers' settings, separated by commas (default drawn from the seed): "+names(allSettings), func(list string) (err error) {
		o.settings, err = choose(allSettings, strings.Split(list, ",")...)
		return err
	})
	flag.Func("sabotage", "`name` of a defect to plant; the run passes if it is caught: "+names(sabotages), func(name string) error {
		chosen, err := choose(sabotages, name)
		if err == nil {
			o.sabotage = &chosen[0]
		}
		return err
	})
	realzk.AddVersionFlag()
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "campaign:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) (err error) {
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q", flag.Arg(0))
	case o.duration <= 0:
		return errors.New("-duration must be positive")
	case pauseSignal == nil:
		return fmt.Errorf("it runs on Linux and macOS, not on %s", runtime.GOOS)
	case o.faults == nil && o.sabotage != nil:
		o.faults = []fault{o.sabotage.exposedBy}
	case o.faults == nil:
		o.faults = allFaults
	}
	if o.settings == nil {
		o.settings = drawSettings(o.seed)
	}
	dir, err := os.MkdirTemp("", "campaign-")
	if err != nil {
		return err
	}
	fmt.Printf("Seed %d, for %v, on ZooKeeper %s with settings %s.\n", o.seed, o.duration, realzk.Version(), describeSettings(o.settings))
	s := &testbed{options: o, dir: dir}
	err = s.play(ctx)
	var evidence []check.Violation
	if o.sabotage != nil && len(s.struck) > 0 {
		// A write that is missing from the history would look like another's repeat.
		stopErr := s.tellAll(ctx, history.Stop)
		err = errors.Join(err, stopErr)
		if stopErr == nil {
			evidence = s.evidence()
		}
	}
	s.close()

	events := s.events()
	if len(evidence) > 0 {
		printViolations(evidence)
		fmt.Printf("Caught the sabotage %q.\n", o.sabotage.name)
		err = nil
	} else if o.sabotage != nil {
		err = errors.Join(fmt.Errorf("the sabotage %q was not caught", o.sabotage.name), err)
	} else {
		if err != nil {
			fmt.Println("The run failed. If it ended early, calls under way are missing from the history,")
			fmt.Println("which can break any rule but exclusion, tokens, guards, ids and what a client saw.")
		}
		began := time.Now()
		verdict := check.All(events)
		printSummary(events, verdict)
		fmt.Printf("The servers throttled at least %d requests.\n", s.throttled)
		fmt.Printf("Checking took %.1fs.\n", time.Since(began).Seconds())
		err = errors.Join(err, s.provesGuards(verdict))
		printViolations(verdict.Violations)
		if len(verdict.Violations) > 0 {
			err = errors.Join(err, fmt.Errorf("%d violations with seed %d", len(verdict.Violations), o.seed))
		}
	}
	if err == nil && !o.keep || len(events) == 0 && s.clients == nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	fmt.Println("The history and the logs are in", dir)
	return errors.Join(err, saveHistory(dir, events))
}

func names[T fmt.Stringer](all []T) string {
	var list []string
	for _, one := range all {
		list = append(list, one.String())
	}
	return strings.Join(list, ", ")
}

func choose[T fmt.Stringer](all []T, wanted ...string) (chosen []T, err error) {
	for _, name := range wanted {
		i := slices.IndexFunc(all, func(one T) bool { return strings.EqualFold(one.String(), strings.TrimSpace(name)) })
		if i < 0 {
			return nil, fmt.Errorf("%q is none of %s", name, names(all))
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}
