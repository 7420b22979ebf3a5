package main

import (
	"cmp"
	"fmt"
	"time"

	"github.com/zkrecipes/zkrecipes/bench/internal/trial"
)

// network is the time added to each round trip for servers that are a network away.
const network = 2 * time.Millisecond

// metric is one figure of a result.
type metric struct {
	name         string
	lessIsBetter bool
	of           func(trial.Result) float64
}

var (
	rate = metric{"rate", false, trial.Result.Rate}
	p50  = metric{"p50 in ms", true, func(r trial.Result) float64 { return 1000 * r.P50.Seconds() }}
	p99  = metric{"p99 in ms", true, func(r trial.Result) float64 { return 1000 * r.P99.Seconds() }}

	requests = cost(trial.Requests)
)

// cost is a figure that a side notes under a name, and of which less is better.
func cost(name string) metric {
	return metric{name, true, func(r trial.Result) float64 { return r.Figures[name] }}
}

// lead returns how many times as good as the baseline a value is.
func (m metric) lead(value, baseline float64) float64 {
	if m.lessIsBetter {
		return baseline / value
	}
	return value / baseline
}

// target demands that ours be at least factor times as good as a baseline: the
// best of some peers, ours on another workload, or a fixed bound.
type target struct {
	metric   metric
	factor   float64
	peers    []peer
	workload string
	bound    float64
	delay    time.Duration // at which the target applies
}

func atLeast(factor float64, p peer, m metric) target {
	return target{metric: m, factor: factor, peers: []peer{p}}
}

// beats compares our rate with that of the fastest of the peers.
func beats(factor float64, peers ...peer) target {
	return target{metric: rate, factor: factor, peers: peers}
}

// keepsUp compares our rate with our own on an easier workload.
func keepsUp(factor float64, easier string) target { return keepsUpIn(rate, factor, easier) }

func keepsUpIn(m metric, factor float64, easier string) target {
	return target{metric: m, factor: factor, peers: []peer{ours}, workload: easier}
}

// reaches demands a value that is no worse than the bound.
func reaches(bound float64, m metric) target { return target{metric: m, factor: 1, bound: bound} }

func (t target) at(delay time.Duration) target {
	t.delay = delay
	return t
}

func (t target) String() string {
	switch {
	case t.bound > 0 && t.metric.lessIsBetter:
		return fmt.Sprintf("%s at most %.0f", t.metric.name, t.bound)
	case t.bound > 0:
		return fmt.Sprintf("%s at least %.0f", t.metric.name, t.bound)
	case len(t.peers) > 1:
		return fmt.Sprintf("%s %.3g× as good as the best of %s", t.metric.name, t.factor, joinPeers(t.peers))
	}
	return fmt.Sprintf("%s %.3g× as good as %s", t.metric.name, t.factor, cmp.Or(t.workload, joinPeers(t.peers)))
}

// ratio returns how many times as good as the baseline ours was. There is none
// unless ours and every peer have a result: the one without might be the best.
func (t target) ratio(all outcomes, workload string) (float64, bool) {
	value, ok := all.find(workload, ours).median(t.metric)
	if !ok {
		return 0, false
	}
	if t.bound > 0 {
		return t.metric.lead(value, t.bound), true
	}
	var least float64
	for i, p := range t.peers {
		baseline, ok := all.find(cmp.Or(t.workload, workload), p).median(t.metric)
		if !ok {
			return 0, false
		}
		if lead := t.metric.lead(value, baseline); i == 0 || lead < least {
			least = lead
		}
	}
	return least, true
}

// judge returns what was measured and the verdict.
func (t target) judge(all outcomes, workload string) (measured, verdict string) {
	own := all.find(workload, ours)
	if own.err != nil {
		return "failed", "MISSED"
	}
	ratio, ok := t.ratio(all, workload)
	if !ok {
		return "", "not measured"
	}
	measured = formatRatio(ratio)
	if t.bound > 0 {
		value, _ := own.median(t.metric)
		measured = formatNumber(value)
	}
	if ratio >= t.factor {
		return measured, "met"
	}
	return measured, "MISSED"
}
