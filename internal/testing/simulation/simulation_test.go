package simulation

import (
	"flag"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

var (
	seeds    = flag.Uint64("seeds", 3, "run so many seeds")
	from     = flag.Uint64("from", 1, "the first of those seeds")
	replay   = flag.Uint64("seed", 0, "run only this seed, and print its faults if it fails")
	selected = flag.String("workloads", strings.Join(Workloads(), ","), "run only these")
	until    = flag.String("until", "", "stop at the first seed that breaks this rule")
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestNoSeedBreaksARule(t *testing.T) {
	names := strings.Split(*selected, ",")
	require.Subset(t, Workloads(), names, "unknown workload")
	first, count := *from, *seeds
	if *replay != 0 {
		first, count = *replay, 1
	}
	totals := map[string]int{}
	for seed := first; seed < first+count; seed++ {
		result := Run(t, seed, names)
		for what, n := range result.Counts {
			totals[what] += n
		}
		for _, violation := range result.Violations {
			t.Errorf("seed %d: %v", seed, violation)
		}
		if len(result.Violations) > 0 && *replay != 0 {
			t.Log(strings.Join(result.Trace, "\n"))
		}
		if slices.ContainsFunc(result.Violations, func(v Violation) bool { return v.Rule == Rule(*until) }) {
			return
		}
	}
	if testing.Verbose() {
		for _, what := range slices.Sorted(maps.Keys(totals)) {
			t.Logf("%7d %s", totals[what], what)
		}
	}
}
