package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/zkrecipes/zkrecipes/bench/internal/trial"
)

// peer names one side of a comparison.
type peer string

const (
	ours          peer = "ours"
	curator       peer = "curator"
	zkLock        peer = "zk.Lock"
	bare          peer = "bare"      // the least requests that could do the job, on the stock driver
	zookeeper     peer = "zookeeper" // the real server, where ours is the embedded one
	zkCli         peer = "zkCli"
	curatorLocked peer = "curator+lock" // a recipe that falls back on a lock
	etcd          peer = "etcd"
	kazoo         peer = "kazoo"
	zkShell       peer = "zk-shell"
)

var allPeers = []peer{ours, curator, curatorLocked, zkLock, etcd, bare, zookeeper, zkCli, kazoo, zkShell}

// suite is a set of workloads that -workloads can name.
type suite string

const (
	processes suite = "processes" // many sessions with one caller each, and what stalls them
	basics    suite = "basics"
	sweep     suite = "sweep"
	fleet     suite = "fleet"
	trees     suite = "trees"
)

type sides map[peer]trial.Side

// dimension is a set of the fields of a [trial.Shape].
type dimension int

const (
	sessions dimension = 1 << iota
	callers
	size
)

type workload struct {
	name        string
	suite       suite  // basics if empty
	about       string // what one unit of the rate is
	shape       trial.Shape
	grows       dimension     // what -scale multiplies
	fixed       bool          // a round does Size units of work, however long that takes
	class       string        // Curator's side, in curator/
	lockedClass string        // the side of curatorLocked
	delay       time.Duration // at which it runs if it has no targets
	lasts       time.Duration // the length of a round, whatever -duration says
	long        time.Duration // if set, it runs once, without warm-up, and may overrun by so much more
	sides       sides         // those written in Go
	targets     []target
}

var workloads []*workload

func register(more ...*workload) {
	for _, w := range more {
		w.suite = cmp.Or(w.suite, basics)
	}
	workloads = append(workloads, more...)
}

// position returns a workload's index, or -1.
func position(name string) int {
	return slices.IndexFunc(workloads, func(w *workload) bool { return w.name == name })
}

func (w *workload) has(p peer) bool { return w.sides[p] != nil || w.classOf(p) != "" }

func (w *workload) classOf(p peer) string {
	return map[peer]string{curator: w.class, curatorLocked: w.lockedClass}[p]
}

// delays returns those at which the workload has targets.
func (w *workload) delays() []time.Duration {
	if len(w.targets) == 0 {
		return []time.Duration{w.delay}
	}
	var delays []time.Duration
	for _, goal := range w.targets {
		delays = append(delays, goal.delay)
	}
	slices.Sort(delays)
	return slices.Compact(delays)
}

func (w *workload) countsRequests() bool {
	return slices.ContainsFunc(w.targets, func(goal target) bool { return goal.metric.name == trial.Requests })
}

// chooseWorkloads takes names of suites too, and adds the workloads that targets compare with.
func chooseWorkloads(patterns string) ([]*workload, error) {
	named, err := choose(workloads, patterns, func(w *workload) []string { return []string{w.name, string(w.suite)} })
	var chosen []*workload
	add := func(w *workload) {
		if !slices.Contains(chosen, w) {
			chosen = append(chosen, w)
		}
	}
	for _, w := range named {
		for _, goal := range w.targets {
			if goal.workload != "" {
				add(workloads[position(goal.workload)])
			}
		}
		add(w)
	}
	return chosen, err
}

func (w *workload) shapeAt(scale float64) trial.Shape {
	grow := func(d dimension, n int) int {
		if w.grows&d != 0 {
			n = int(math.Round(float64(n) * scale))
		}
		return max(n, 1)
	}
	return trial.Shape{
		Sessions: grow(sessions, w.shape.Sessions),
		Callers:  grow(callers, w.shape.Callers),
		Size:     grow(size, w.shape.Size),
	}
}

// choose returns the items that a list of patterns names, in the list's order.
func choose[T comparable](items []T, patterns string, names func(T) []string) ([]T, error) {
	var chosen []T
	for _, pattern := range splitList(patterns) {
		found := false
		matches := func(name string) bool {
			ok, _ := path.Match(strings.ToLower(pattern), strings.ToLower(name))
			return ok
		}
		for _, item := range items {
			if slices.ContainsFunc(names(item), matches) {
				found = true
				if !slices.Contains(chosen, item) {
					chosen = append(chosen, item)
				}
			}
		}
		if !found {
			return nil, fmt.Errorf("nothing is called %q; see -list", pattern)
		}
	}
	if len(chosen) == 0 {
		return nil, errors.New("the list is empty")
	}
	return chosen, nil
}
