package partition

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/zkrecipes/zkrecipes/internal/recipe/record"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

var planHeader = record.Header{Recipe: "partition", Format: 1}

// plan says which name each part is meant for.
type plan struct {
	record.Header
	Parts  int              `json:"parts"`
	Shares map[string]share `json:"members"`
}

// share is one name's entry in the plan.
type share struct {
	Parts []int         `json:"parts"`
	Grace time.Duration `json:"graceNanos,omitzero"`
	// Until is set while the member is away: the server's time at which its grace ends.
	Until time.Time `json:"until,omitzero"`
}

func decodePlan(path string, data []byte) (plan, error) {
	p, err := record.Decode[plan](planHeader, path, data)
	if err == nil && (p.Parts < 1 || p.Parts > MaxParts) {
		err = zkconn.Because(ErrMismatch, "%q is damaged: it has %d parts", path, p.Parts)
	}
	return p, err
}

// needsClock reports whether next depends on the time.
func (p plan) needsClock(live map[string]time.Duration) bool {
	for name, s := range p.Shares {
		if _, present := live[name]; !present && s.Grace > 0 {
			return true
		}
	}
	return false
}

// missesDeparture reports whether the plan counts on a member that has gone.
func (p plan) missesDeparture(live map[string]time.Duration) bool {
	for name, s := range p.Shares {
		if _, present := live[name]; !present && s.Until.IsZero() {
			return true
		}
	}
	return false
}

// next returns the plan for the live members, which come with their grace periods
// and are at least one. A member that is away keeps its parts and gets no more.
// Parts that an edit has doubled, dropped or invented are put right.
func (p plan) next(live map[string]time.Duration, now time.Time) plan {
	shares := make(map[string]share, len(live))
	for name, grace := range live {
		shares[name] = share{Grace: grace}
	}
	taken := make([]bool, p.Parts)
	available := p.Parts
	for _, name := range slices.Sorted(maps.Keys(p.Shares)) {
		old := p.Shares[name]
		kept, present := shares[name]
		if !present {
			kept = share{Grace: old.Grace, Until: now.Add(old.Grace)}
			if !old.Until.IsZero() && old.Until.Before(kept.Until) {
				kept.Until = old.Until
			}
			if !kept.Until.After(now) || len(old.Parts) == 0 {
				continue
			}
		}
		for _, index := range old.Parts {
			if 0 <= index && index < p.Parts && !taken[index] {
				taken[index] = true
				kept.Parts = append(kept.Parts, index)
			}
		}
		if !present {
			available -= len(kept.Parts)
		}
		shares[name] = kept
	}
	var free []int
	for index := range taken {
		if !taken[index] {
			free = append(free, index)
		}
	}
	balance(shares, slices.Collect(maps.Keys(live)), available, free)
	return plan{Header: planHeader, Parts: p.Parts, Shares: shares}
}

// balance spreads total parts, of which some are free, over the names. The larger
// quotas go to those who have most, so the fewest parts move.
func balance(shares map[string]share, names []string, total int, free []int) {
	slices.SortFunc(names, func(a, b string) int {
		return cmp.Or(len(shares[b].Parts)-len(shares[a].Parts), cmp.Compare(a, b))
	})
	quota := func(rank int) int { return (total + len(names) - 1 - rank) / len(names) }
	for rank, name := range names {
		parts := shares[name].Parts
		free = append(free, parts[min(quota(rank), len(parts)):]...)
	}
	for rank, name := range names {
		s := shares[name]
		keep := min(quota(rank), len(s.Parts))
		gain := quota(rank) - keep
		s.Parts = slices.Concat(s.Parts[:keep], free[:gain])
		slices.Sort(s.Parts)
		shares[name], free = s, free[gain:]
	}
}

func (p plan) equal(other plan) bool {
	return maps.EqualFunc(p.Shares, other.Shares, func(a, b share) bool {
		return a.Grace == b.Grace && a.Until.Equal(b.Until) && slices.Equal(a.Parts, b.Parts)
	})
}

// graceEnds receives when the first grace period ends, and is nil if nobody is away.
func (p plan) graceEnds(now time.Time) <-chan time.Time {
	var ends []time.Time
	for _, s := range p.Shares {
		if !s.Until.IsZero() {
			ends = append(ends, s.Until)
		}
	}
	if len(ends) == 0 {
		return nil
	}
	return time.After(slices.MinFunc(ends, time.Time.Compare).Sub(now))
}
