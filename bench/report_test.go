package main

import (
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/bench/internal/trial"
)

func roundsOf(latency time.Duration, rates ...int64) (rounds []trial.Result) {
	for _, perSecond := range rates {
		rounds = append(rounds, trial.Result{Count: perSecond, Elapsed: time.Second, P50: latency, P99: latency})
	}
	return rounds
}

func TestVerdictsCompareMediansAndIgnoreFailedSides(t *testing.T) {
	all := outcomes{
		{workload: "w", peer: ours, rounds: roundsOf(4*time.Second, 9000, 100, 400)},
		{workload: "w", peer: curator, rounds: roundsOf(2*time.Second, 100, 300)},
		{workload: "w", peer: zkLock, rounds: roundsOf(time.Second, 1), err: errors.New("too many holders")},
		{workload: "small", peer: ours, rounds: roundsOf(time.Second, 800)},
	}
	w := &workload{name: "w", targets: []target{
		atLeast(2, curator, rate), atLeast(1, curator, p99), beats(1, curator, zkLock), keepsUp(0.8, "small"),
		reaches(8000, p50), reaches(500, rate), reaches(10, requests), beats(9, curator).at(network),
	}}
	require.Equal(t, `| Workload | Target | Measured | Verdict |
| --- | --- | --- | --- |
| w | rate 2× as good as curator | 2.00× | met |
| w | p99 in ms 1× as good as curator | 0.50× | MISSED |
| w | rate 1× as good as the best of curator, zk.Lock |  | not measured |
| w | rate 0.8× as good as small | 0.50× | MISSED |
| w | p50 in ms at most 8000 | 4000 | met |
| w | rate at least 500 | 400 | MISSED |
| w | requests each at most 10 |  | not measured |
`, section{setting{Scale: 1}, all}.verdicts([]*workload{w}).markdown())
}

func TestSavedRunsAddUpAndTheLastOfAWorkloadCounts(t *testing.T) {
	file := filepath.Join(t.TempDir(), "results.jsonl")
	save := func(run int64, delay time.Duration, workload string, p peer, perSecond int64) {
		require.NoError(t, appendRecord(file, record{
			Run: time.Unix(run, 0), Setting: setting{"One", delay, 1}, Workload: workload, Peer: p, Result: roundsOf(time.Second, perSecond)[0],
		}))
	}
	save(1, 0, "a", ours, 100)
	save(1, 0, "a", curator, 1)
	save(1, 0, "b", ours, 600)
	save(1, 0, "b", curator, 200)
	save(1, 0, "b", zkLock, 300)
	save(2, network, "b", ours, 40)
	save(2, network, "b", curator, 10)
	save(3, 0, "a", ours, 200)
	records, err := readRecords(file)
	require.NoError(t, err)
	sections := sectionsOf(records)
	require.Equal(t, []lead{{"b +2ms", curator, 4}, {"b", zkLock, 2}}, chartedLeads(sections))
	require.Equal(t, roundsOf(time.Second, 200), sections[1].find("a", ours).rounds)
	ratio, _ := beats(1, curator, zkLock).ratio(sections[1].outcomes, "b")
	require.InDelta(t, 2, ratio, 0)
}

func TestWorkloadsNameWhatExists(t *testing.T) {
	for _, w := range workloads {
		for _, p := range allPeers {
			if class := w.classOf(p); class != "" {
				require.FileExists(t, filepath.Join("curator", class+".java"))
			}
		}
		for _, goal := range w.targets {
			if goal.workload != "" {
				require.Contains(t, workloads[position(goal.workload)].delays(), goal.delay)
			}
			for _, p := range goal.peers {
				require.True(t, w.has(p), "%s has no side %s", w.name, p)
			}
		}
	}
}

func TestTheChartShowsTheLeadOverTheFastestPeer(t *testing.T) {
	all := outcomes{
		{workload: "w", peer: ours, rounds: roundsOf(time.Second, 1000)},
		{workload: "w", peer: curator, rounds: roundsOf(time.Second, 10)},
		{workload: "w", peer: zkLock, rounds: roundsOf(time.Second, 100)},
		{workload: "w", peer: bare, rounds: roundsOf(time.Second, 2000)},
	}
	leads := section{outcomes: all}.leads()
	require.Equal(t, []lead{{"w", zkLock, 10}}, leads)
	require.Contains(t, chart(leads), `x="230.0" y="56" width="210.0"`)
}
