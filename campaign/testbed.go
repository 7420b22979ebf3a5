package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/zkrecipes/zkrecipes/campaign/internal/check"
	"github.com/zkrecipes/zkrecipes/campaign/internal/history"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/realzk"
)

// testbed is the servers, the clients and the links between them.
type testbed struct {
	options
	dir       string
	ensemble  *realzk.Ensemble
	clients   []*client
	struck    []history.Event
	throttled int // the most refusals that the servers have counted; a restart clears its own
}

func (s *testbed) open(ctx context.Context) error {
	program, err := buildClient(ctx, s.dir, s.sabotage)
	if err != nil {
		return err
	}
	s.ensemble, err = realzk.StartProxiedEnsemble(ctx, serverConfig(s.settings))
	if err != nil {
		return err
	}
	args := []string{fmt.Sprint("-seed=", s.seed)}
	if s.sabotage != nil {
		args = append(args, s.sabotage.clientArgs...)
	}
	for i := range history.Processes {
		s.clients = append(s.clients, &client{index: i})
		if err := s.clients[i].start(program, s.dir, args, s.ensemble.Addrs()); err != nil {
			return err
		}
	}
	return s.tellAll(ctx, history.Calm)
}

// play deals the faults like cards, and always finishes the first round, so that
// even a short run on a slow machine has each kind.
func (s *testbed) play(ctx context.Context) error {
	if err := s.open(ctx); err != nil {
		return err
	}
	shuffler := rand.New(rand.NewPCG(s.seed, 0))
	for began := time.Now(); ; {
		for _, i := range shuffler.Perm(len(s.faults)) {
			if time.Since(began) >= s.duration && len(s.struck) >= max(len(s.faults), s.minFaults) {
				return s.finish(ctx)
			}
			// However many numbers a fault draws, the next ones stay the same.
			if err := s.inject(ctx, s.faults[i], rand.New(rand.NewPCG(shuffler.Uint64(), 0))); err != nil {
				return fmt.Errorf("fault %d, %v: %w", len(s.struck), s.faults[i], err)
			}
			// Evidence from the middle of a run may not last, so a few faults come first.
			if s.sabotage != nil && len(s.struck) >= 3 && len(s.evidence()) > 0 {
				return nil
			}
		}
	}
}

func (s *testbed) inject(ctx context.Context, f fault, random *rand.Rand) error {
	leader, err := s.ensemble.Leader(ctx)
	if err != nil {
		return err
	}
	s.throttled = max(s.throttled, sumFigure(ctx, s.ensemble.Addrs(), "zk_throttled_ops"))
	b := &injection{testbed: s, random: random, leader: leader}
	b.scatter()
	if err := s.tellAll(ctx, history.Storm); err != nil {
		return err
	}
	// The long holds begin, and the fault falls anywhere between two probes.
	b.wait(ctx, beat, beat+timeout/4)

	record := history.Event{Process: -1, Kind: history.Fault, Key: f.name, Start: history.Now()}
	err = f.inject(b, ctx)
	s.ensemble.Network.Heal()
	for _, c := range s.clients {
		c.eachLink((*faults.Link).Disarm)
		c.eachLink((*faults.Link).Heal)
	}
	if err == nil {
		err = s.ensemble.Revive(ctx)
	}
	record.End = history.Now()
	s.struck = append(s.struck, record)
	if err == nil {
		err = s.tellAll(ctx, history.Calm)
	}
	if err == nil {
		fmt.Printf("%4d  %-16s %4.1fs, then progress in %.1fs\n",
			len(s.struck), f, (record.End - record.Start).Seconds(), (history.Now() - record.End).Seconds())
	}
	return err
}

// sumFigure adds up a line of mntr over the servers that give it.
func sumFigure(ctx context.Context, servers []string, name string) (sum int) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for _, server := range servers {
		figure, _ := realzk.Figure(ctx, server, name)
		sum += figure
	}
	return sum
}

func (s *testbed) finish(ctx context.Context) error {
	for _, command := range []history.Command{history.Stop, history.Drain, history.Leave} {
		if err := s.tellAll(ctx, command); err != nil {
			return err
		}
	}
	// Closing the sessions would sweep up after the recipes, so look before that too.
	if err := awaitNoLeftovers(ctx, s.ensemble.Addrs(), true); err != nil {
		return err
	}
	if err := s.tellAll(ctx, history.Close); err != nil {
		return err
	}
	return awaitNoLeftovers(ctx, s.ensemble.Addrs(), false)
}

func (s *testbed) tellAll(ctx context.Context, command history.Command) error {
	failures := make([]error, len(s.clients))
	var telling sync.WaitGroup
	for i, c := range s.clients {
		telling.Go(func() { failures[i] = c.tell(ctx, command) })
	}
	telling.Wait()
	return errors.Join(failures...)
}

func (s *testbed) events() []history.Event {
	events := slices.Clone(s.struck)
	for _, c := range s.clients {
		c.mu.Lock()
		events = append(events, c.events...)
		c.mu.Unlock()
	}
	return events
}

// evidence returns the violations of the rule that the sabotage should break.
func (s *testbed) evidence() []check.Violation {
	return slices.DeleteFunc(check.All(s.events()).Violations, func(v check.Violation) bool { return v.Rule != s.sabotage.breaks })
}

// provesGuards fails a run in which the pauses tried nothing. A few may well
// meet a process that holds no lock.
func (s *testbed) provesGuards(verdict check.Verdict) error {
	pauses := slices.DeleteFunc(slices.Clone(s.struck), func(e history.Event) bool { return e.Key != pause.name })
	if len(pauses) >= 10 && verdict.StalledWrites == 0 {
		return fmt.Errorf("in %d pauses no stale guarded write was refused", len(pauses))
	}
	return nil
}

// liveMismatch finds a digest mismatch in a server that serves. One that replays its log
// over a snapshot taken during writes reports some too, until it has caught up.
var liveMismatch = regexp.MustCompile(`(?m)^\[CommitProc.*Digests are not matching`)

func (s *testbed) close() {
	for _, c := range s.clients {
		c.close()
	}
	if s.ensemble != nil {
		for i, server := range s.ensemble.Servers {
			// It excuses no violation, but says where to look first.
			if log, _ := os.ReadFile(server.LogPath()); liveMismatch.Match(log) {
				fmt.Printf("Server %d logged a digest mismatch: ZooKeeper's own data may have diverged.\n", i)
			}
			_ = os.Rename(server.LogPath(), filepath.Join(s.dir, fmt.Sprintf("server-%d.log", i)))
		}
		s.ensemble.Close()
	}
}
