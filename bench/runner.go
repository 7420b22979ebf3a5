package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes/bench/internal/trial"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/realzk"
)

// runner owns the server and gives each side its turns.
type runner struct {
	options
	peers     []peer
	started   time.Time
	records   []record
	addrs     []string
	etcdAddrs []string
	proxies   map[hop]*faults.Proxy
	admin     *zk.Conn // makes and removes each trial's path
	harness   harness
	closers   []func()
}

func newRunner(ctx context.Context, o options, peers []peer) (*runner, error) {
	r := &runner{options: o, peers: peers, started: time.Now(), proxies: map[hop]*faults.Proxy{}}
	if err := r.connect(ctx); err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *runner) close() {
	for _, closeOne := range slices.Backward(r.closers) {
		closeOne()
	}
}

// runAll saves each round as it ends, so an interrupted run loses one at most.
func (r *runner) runAll(ctx context.Context, chosen []*workload) error {
	// A slow workload makes too few requests to get the servers' code compiled.
	if err := errors.Join(r.warmJVMs(ctx, zkLock), r.warmJVMs(ctx, ours)); err != nil {
		return err
	}
	for _, w := range chosen {
		delays := w.delays()
		if r.delay != nil {
			delays = []time.Duration{*r.delay}
		}
		for _, delay := range delays {
			if err := r.runWorkload(ctx, w, setting{r.describeServers(), delay, r.scale}); err != nil {
				return err
			}
		}
	}
	return nil
}

// warmJVMs runs the busiest workload, untimed.
func (r *runner) warmJVMs(ctx context.Context, p peer) error {
	if r.jvmWarmup == 0 {
		return nil
	}
	_, err := r.runTrial(ctx, lockMany, p, setting{Scale: 1}, r.jvmWarmup)
	return err
}

// runWorkload warms up each side and lets them take turns. One that fails drops out.
func (r *runner) runWorkload(ctx context.Context, w *workload, s setting) error {
	present := slices.DeleteFunc(slices.Clone(r.peers), func(p peer) bool { return !w.has(p) })
	const warmUp = -1
	first, rounds := warmUp, r.rounds
	if w.long > 0 {
		rounds = 1
	}
	if w.long > 0 || r.warmup == 0 {
		first = 0
	}
	failed := map[peer]bool{}
	for round := first; round < rounds; round++ {
		for i := range present {
			p := present[(i+round-first)%len(present)] // nobody always goes first
			if failed[p] {
				continue
			}
			result, err := r.takeTurn(ctx, w, p, s, round == warmUp)
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			failed[p] = err != nil
			if round == warmUp && err == nil {
				continue
			}
			if err := r.save(record{Run: r.started, Setting: s, Workload: w.name, Peer: p, Result: result}, err); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *runner) takeTurn(ctx context.Context, w *workload, p peer, s setting, warming bool) (trial.Result, error) {
	// Curator's JVM is cold at first, and again after a failure has ended it.
	if w.classOf(p) != "" && r.harness.java == nil {
		if err := r.harness.start(ctx); err != nil {
			return trial.Result{}, err
		}
		if err := r.warmJVMs(ctx, curator); err != nil {
			return trial.Result{}, err
		}
	}
	if warming {
		return trial.Result{}, r.warmUp(ctx, w, p, s)
	}
	duration := r.duration
	if w.lasts > 0 {
		duration = time.Duration(float64(w.lasts) * min(s.Scale, 1))
	}
	return r.runTrial(ctx, w, p, s, duration)
}

func (r *runner) warmUp(ctx context.Context, w *workload, p peer, s setting) (err error) {
	if w.fixed {
		s.Scale /= 10 // a whole round may take a peer minutes
	}
	for start := time.Now(); err == nil && time.Since(start) < r.warmup; {
		_, err = r.runTrial(ctx, w, p, s, r.warmup)
	}
	return err
}

func (r *runner) save(round record, failure error) error {
	progress := formatNumber(round.Result.Rate()) + "/s"
	if failure != nil {
		round.Error = failure.Error()
		progress = "failed: " + round.Error
	}
	fmt.Fprintf(os.Stderr, "%6v %-24s +%-5v %-13s %s\n", time.Since(r.started).Round(time.Second), round.Workload, round.Setting.Delay, round.Peer, progress)
	r.records = append(r.records, round)
	if r.results == "" {
		return nil
	}
	return appendRecord(r.results, round)
}

func (r *runner) runTrial(ctx context.Context, w *workload, p peer, s setting, duration time.Duration) (trial.Result, error) {
	servers, err := r.route(ctx, p, s.Delay)
	if err != nil {
		return trial.Result{}, err
	}
	spec := trial.Spec{Shape: w.shapeAt(s.Scale), Servers: servers, Delay: s.Delay, Path: "/bench-" + rand.Text()[:8], Duration: duration}
	if w.countsRequests() && p == ours {
		spec.CountRequests = r.countRequests
	}
	if _, err := r.admin.Create(spec.Path, nil, zk.FlagPersistent, trial.OpenACL); err != nil {
		return trial.Result{}, fmt.Errorf("create %s: %w", spec.Path, err)
	}
	defer func() {
		if err := realzk.RemoveTree(r.admin, spec.Path); err != nil {
			fmt.Fprintf(os.Stderr, "could not remove %s: %v\n", spec.Path, err)
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, duration+r.timeout+w.long)
	defer cancel()
	debug.FreeOSMemory() // so that no side pays for another's garbage
	if class := w.classOf(p); class != "" {
		return r.harness.run(ctx, class, spec)
	}
	return trial.Run(ctx, spec, w.sides[p])
}
