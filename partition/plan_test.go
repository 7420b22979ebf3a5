package partition

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestPlansAreWholeBalancedAndMoveTheFewestParts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := plan{Parts: rapid.IntRange(1, 40).Draw(t, "parts")}
		members := rapid.MapOfN(rapid.StringMatching("[a-h]"), rapid.Just(time.Duration(0)), 1, 8)
		for _, live := range rapid.SliceOfN(members, 1, 6).Draw(t, "members") {
			next := p.next(live, time.Time{})
			var all, loads []int
			stayed, couldStay, couldKeepExtra := 0, 0, 0
			for name := range live {
				old, parts := p.Shares[name].Parts, next.Shares[name].Parts
				all, loads = append(all, parts...), append(loads, len(parts))
				stayed += len(slices.DeleteFunc(slices.Clone(old), func(index int) bool { return !slices.Contains(parts, index) }))
				couldStay += min(len(old), p.Parts/len(live))
				if len(old) > p.Parts/len(live) {
					couldKeepExtra++
				}
			}
			require.Len(t, all, p.Parts)
			require.Len(t, slices.Compact(slices.Sorted(slices.Values(all))), p.Parts)
			require.LessOrEqual(t, slices.Max(loads)-slices.Min(loads), 1)
			require.Equal(t, couldStay+min(couldKeepExtra, p.Parts%len(live)), stayed)
			require.True(t, next.next(live, time.Time{}).equal(next), "a plan is stable")
			p = next
		}
	})
}

func FuzzAnyStoredPlanIsRefusedOrRepaired(f *testing.F) {
	f.Add(`{"recipe":"partition","format":1,"parts":3,"members":{"x":{"parts":[1,1,7],"graceNanos":5},"y":{"parts":[9],"graceNanos":5}}}`, "member-1-3-0-a-0000000001")
	f.Fuzz(func(t *testing.T, data, node string) {
		p, err := decodePlan("/plan", []byte(data))
		if err != nil {
			return
		}
		live := map[string]time.Duration{"z": 0}
		maps.Copy(live, rosterOf([]string{node}).live(p.Parts))
		total := 0
		for _, s := range p.next(live, time.Unix(1, 0)).Shares {
			total += len(s.Parts)
		}
		require.Equal(t, p.Parts, total)
	})
}
