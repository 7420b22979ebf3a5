package queue

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/seglog"
)

const (
	minProbe = 8
	maxProbe = 512
	// Before a long call into directories that it has not seen, the client spends a
	// round trip on their sizes. Probes are small, so they go as short calls side by side.
	shortCall = 8
	// Small segments are listed together, up to about so many items or segments.
	listedItems    = 256
	listedSegments = 128
)

func (s *scan) size(of segment) int {
	if size, known := s.sizes[of]; known {
		return size
	}
	return seglog.SegmentSize
}

// list adds the next segment's items to the candidates, or those of several
// small ones. It also asks how large the following ones are.
func (s *scan) list(ctx context.Context) error {
	var queries []zkrecipes.Query
	window := s.segments[:min(len(s.segments), listedSegments)]
	listed := 0
	for items := 0; listed < len(window) && items < listedItems; listed++ {
		queries = append(queries, zkrecipes.ChildrenQuery(window[listed].path()))
		items += s.size(window[listed])
	}
	var unknown []segment
	for _, next := range window[listed:] {
		if _, known := s.sizes[next]; !known {
			unknown, queries = append(unknown, next), append(queries, zkrecipes.DataQuery(next.path()))
		}
	}
	results, err := s.store.items.Read(ctx, queries...)
	if err != nil {
		return err
	}
	for i, next := range unknown {
		s.sizes[next] = int(results[listed+i].Stat.NumChildren)
	}
	s.segments = s.segments[listed:]
	usedUp := map[*lane][]int64{}
	for i, next := range window[:listed] {
		names := results[i].Children
		s.sizes[next] = len(names)
		if all := s.views[next.lane].Segments; results[i].Err == nil && len(names) == 0 && next.number != all[len(all)-1] {
			usedUp[next.lane] = append(usedUp[next.lane], next.number)
		}
		positions := seglog.Positions(next.number, names)
		for _, position := range positions[min(s.skip, len(positions)):] {
			s.candidates = append(s.candidates, item{next.lane, position})
		}
		s.skip = 0
	}
	for l, numbers := range usedUp {
		if err := s.views[l].Drop(ctx, numbers...); err != nil {
			return err
		}
	}
	return nil
}

func (s segment) path() string { return s.lane.log.SegmentPath(s.number) }

// probe looks at more candidates, after those that count as free.
func (s *scan) probe(ctx context.Context, width int) (dropped int, err error) {
	queries := s.probes(s.free, width)
	first, last := s.candidates[s.free], s.candidates[s.free+len(queries)-1]
	perCall := len(queries)
	if first.lane != last.lane || last.position.Segment()-first.position.Segment() > 1 {
		perCall = shortCall
	}
	results := make([]zkrecipes.Result, len(queries))
	var calls errgroup.Group
	for start := 0; start < len(queries); start += perCall {
		calls.Go(func() error {
			found, err := s.store.items.Read(ctx, queries[start:min(start+perCall, len(queries))]...)
			copy(results[start:], found)
			return err
		})
	}
	if err := calls.Wait(); err != nil {
		return 0, err
	}
	return s.sift(results), nil
}

func (s *scan) probes(from, width int) (queries []zkrecipes.Query) {
	for _, candidate := range s.candidates[from:min(from+width, len(s.candidates))] {
		queries = append(queries, zkrecipes.ChildrenQuery(candidate.node()))
	}
	return queries
}

// sift takes the results of probes from s.free on, and drops the candidates that are taken.
func (s *scan) sift(results []zkrecipes.Result) (dropped int) {
	end := s.free + len(results)
	for i, candidate := range s.candidates[s.free:end] {
		if slices.Contains(results[i].Children, claimName) {
			s.claimed = append(s.claimed, candidate)
		} else if exists(results[i]) {
			s.candidates[s.free] = candidate
			s.free++
		}
	}
	s.candidates = slices.Delete(s.candidates, s.free, end)
	return end - s.free
}
