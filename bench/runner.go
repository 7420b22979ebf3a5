package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes/bench/internal/trial"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/realzk"
)

// runner owns the server and gives each side its turns.
type runner struct {
	options
	peers   []peer
	through string   // what the sides connect to
	janitor *zk.Conn // makes and removes each trial's path
	harness harness
	closers []func()
}

func newRunner(ctx context.Context, o options, peers []peer) (*runner, error) {
	r := &runner{options: o, peers: peers}
	if err := r.connect(ctx); err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *runner) connect(ctx context.Context) (err error) {
	addrs := splitList(r.servers)
	if r.ensemble {
		ensemble, err := realzk.StartEnsemble(ctx, realzk.Config{})
		if err != nil {
			return err
		}
		addrs, r.closers = ensemble.Addrs(), append(r.closers, ensemble.Close)
	} else if len(addrs) == 0 {
		server, err := realzk.Start(ctx, realzk.Config{})
		if err != nil {
			return err
		}
		addrs, r.closers = []string{server.Addr()}, append(r.closers, server.Close)
	}
	addrs = zk.FormatServers(addrs)
	if r.janitor, err = realzk.DialStock(ctx, strings.Join(addrs, ",")); err != nil {
		return err
	}
	r.closers = append(r.closers, r.janitor.Close, r.harness.close, closeOwnServers)
	if r.delay > 0 {
		for i, addr := range addrs {
			proxy, err := faults.NewProxy(addr)
			if err != nil {
				return err
			}
			proxy.SetDelay(r.delay)
			addrs[i], r.closers = proxy.Addr(), append(r.closers, proxy.Close)
		}
	}
	r.through = strings.Join(addrs, ",")
	return nil
}

func (r *runner) close() {
	for _, closeOne := range slices.Backward(r.closers) {
		closeOne()
	}
}

// runAll returns what it has measured even when it is interrupted.
func (r *runner) runAll(ctx context.Context, chosen []*workload) (outcomes, error) {
	// A slow workload makes too few requests to get either JVM's code compiled,
	// so the busiest one goes first, untimed.
	r.warmUp(ctx, lockMany, 1)

	var all outcomes
	for _, w := range chosen {
		turns := r.warmUp(ctx, w, r.scale)
		for round := range r.rounds {
			for i := range turns {
				r.timeRound(ctx, w, turns[(i+round)%len(turns)]) // nobody always goes first
			}
		}
		if ctx.Err() != nil {
			break
		}
		all = append(all, turns...)
	}
	return all, context.Cause(ctx)
}

// warmUp runs each side of a workload and returns their outcomes, with no rounds yet.
func (r *runner) warmUp(ctx context.Context, w *workload, scale float64) (turns outcomes) {
	if w.fixed {
		scale /= 10 // a whole round may take a peer minutes
	}
	for _, p := range r.peers {
		if !w.has(p) {
			continue
		}
		o := &outcome{workload: w.name, peer: p}
		for start := time.Now(); o.err == nil && time.Since(start) < r.warmup; {
			_, o.err = r.runTrial(ctx, w, p, w.shapeAt(scale), r.warmup)
		}
		if r.warmup > 0 {
			o.log("warmed up")
		}
		turns = append(turns, o)
	}
	return turns
}

func (r *runner) timeRound(ctx context.Context, w *workload, o *outcome) {
	if o.err != nil {
		return
	}
	result, err := r.runTrial(ctx, w, o.peer, w.shapeAt(r.scale), r.duration)
	o.rounds, o.err = append(o.rounds, result), err
	o.log(formatRate(result.Rate()) + "/s")
}

func (o *outcome) log(progress string) {
	if o.err != nil {
		progress = "failed: " + o.err.Error()
	}
	fmt.Fprintf(os.Stderr, "%-20s %-10s %s\n", o.workload, o.peer, progress)
}

func (r *runner) runTrial(ctx context.Context, w *workload, p peer, shape trial.Shape, duration time.Duration) (trial.Result, error) {
	if err := ctx.Err(); err != nil {
		return trial.Result{}, err
	}
	spec := trial.Spec{Shape: shape, Servers: r.through, Path: "/bench-" + rand.Text()[:8], Duration: duration}
	if _, err := r.janitor.Create(spec.Path, nil, zk.FlagPersistent, trial.OpenACL); err != nil {
		return trial.Result{}, fmt.Errorf("create %s: %w", spec.Path, err)
	}
	defer func() {
		if err := realzk.RemoveTree(r.janitor, spec.Path); err != nil {
			fmt.Fprintf(os.Stderr, "could not remove %s: %v\n", spec.Path, err)
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, duration+r.timeout)
	defer cancel()
	debug.FreeOSMemory() // so that no side pays for another's garbage
	if p == curator {
		return r.harness.run(ctx, w.class, spec)
	}
	return trial.Run(ctx, spec, w.sides[p])
}
