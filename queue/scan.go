package queue

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/seglog"
)

const (
	// passLife is how long a consumer works on before it looks at the head again,
	// where it finds the items that came back or that it leapt over.
	passLife = 50 * time.Millisecond

	minProbe = 8
	maxProbe = 512
	minLeap  = 64
	maxLeap  = 512
)

// scan is a pass over the queue from its head, in search of unclaimed items. It
// holds one segment's listing at a time, however long the queue is.
type scan struct {
	log      *seglog.Log
	outdated atomic.Bool // the next search must begin at the head

	segments    []int64           // not listed yet
	candidates  []seglog.Position // may be free
	expires     time.Time
	thorough    bool // it has passed over nothing that was free
	uncontended bool // nobody else seems to be at the candidates, so they need no probe
	probed      bool // the last ones offered were seen free a moment before
}

// next offers up to wanted items. None means that a whole pass found nothing:
// a new one, unless a watch has covered the time since the last began.
func (s *scan) next(ctx context.Context, wanted int, watched bool) (free []seglog.Position, err error) {
	if !s.outdated.Swap(false) && time.Now().Before(s.expires) {
		if free, err = s.advance(ctx, wanted); len(free) > 0 || err != nil || s.thorough && watched {
			return free, err
		}
	}
	s.candidates, s.expires, s.thorough, s.uncontended = nil, time.Time{}, true, false
	if s.segments, err = s.log.Segments(ctx); err != nil {
		return nil, err
	}
	if free, err = s.advance(ctx, wanted); err == nil {
		s.expires = time.Now().Add(passLife)
	}
	return free, err
}

func (s *scan) advance(ctx context.Context, wanted int) ([]seglog.Position, error) {
	s.probed = !s.uncontended
	for free, width := 0, max(wanted, minProbe); ; {
		if s.uncontended {
			free = len(s.candidates)
		}
		var err error
		switch {
		case free >= wanted || free == len(s.candidates) && len(s.segments) == 0:
			return s.candidates[:min(free, wanted)], nil
		case free == len(s.candidates):
			err = s.listSegment(ctx)
		default:
			free, err = s.probe(ctx, free, width)
			width = min(2*width, maxProbe)
		}
		if err != nil {
			s.outdated.Store(true)
			return nil, err
		}
	}
}

func (s *scan) listSegment(ctx context.Context) error {
	segment := s.segments[0]
	s.segments = s.segments[1:]
	entries, err := s.log.Entries(ctx, segment)
	if sealed := len(s.segments) > 0; err == nil && sealed && len(entries) == 0 {
		return s.log.Drop(ctx, segment)
	}
	s.candidates = append(s.candidates, entries...)
	return err
}

// probe looks at more candidates, after those known to be free, and drops the
// taken ones. It returns how many are known to be free now.
func (s *scan) probe(ctx context.Context, free, width int) (int, error) {
	end := min(free+width, len(s.candidates))
	queries := make([]zkrecipes.Query, 0, width)
	for _, position := range s.candidates[free:end] {
		queries = append(queries, zkrecipes.ChildrenQuery(s.log.Path(position)))
	}
	results, err := s.log.Read(ctx, queries...)
	if err != nil {
		return 0, err
	}
	for i, position := range s.candidates[free:end] {
		if results[i].Err == nil && !slices.Contains(results[i].Children, claimName) {
			s.candidates[free] = position
			free++
		}
	}
	s.candidates = slices.Delete(s.candidates, free, end)
	return free, nil
}

// won records that the items on offer were claimed.
func (s *scan) won(count int) { s.candidates, s.uncontended = s.candidates[count:], true }

// lost records that one of the items on offer was taken. If that happened just
// now, a rival is at the same spot and would be again, so the scan leaps ahead.
func (s *scan) lost(count int) {
	if s.uncontended = false; s.probed {
		reach := min(minLeap+8*count, maxLeap, len(s.candidates))
		s.candidates, s.thorough = s.candidates[rand.IntN(reach):], false
	}
}

// resume continues a pass that found nothing with the items that have turned up since.
func (s *scan) resume(items []seglog.Position, surelyFree bool) {
	s.candidates, s.uncontended, s.expires = items, surelyFree, time.Now().Add(passLife)
}
