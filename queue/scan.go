package queue

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/zkrecipes/zkrecipes/internal/recipe/seglog"
)

const (
	// A consumer works on for so many times as long as its pass took to find an
	// item, and then looks at the head again, for the items that came back or that
	// it leapt over. So looking takes the same share of its time in any crowd.
	passShare   = 16
	minPassLife = 50 * time.Millisecond
	maxPassLife = 3 * time.Second
)

// scan is a pass over the queue from its head, in search of unclaimed items. It
// holds about one segment's listing at a time, however long the queue is.
type scan struct {
	store     *store
	mover     mover
	outdated  atomic.Bool // the next search must begin at the head
	outranked atomic.Bool // the same, if the pass has gone beyond the plain lane
	hint      item        // where another consumer has sent this one

	lanes []*lane // the plain one first
	views map[*lane]*seglog.View
	sizes map[segment]int // as last seen; a sealed segment only shrinks

	segments   []segment // not listed yet
	candidates []item    // may be free
	free       int       // how many of the first candidates count as free
	passed     int       // claimed items that the pass met before its first find
	began      time.Time
	life       time.Duration // zero until the first search ends
	thorough   bool          // it has passed over nothing that was free
	claimed    []item        // those that the pass has met
	audited    time.Time
	rivalry
}

type segment struct {
	lane   *lane
	number int64
}

// next offers up to wanted items. None means that a whole pass found nothing:
// a new one, unless a watch has covered the time since the last began.
func (s *scan) next(ctx context.Context, wanted int, watched bool) ([]item, error) {
	if s.goesOn() {
		free, err := s.search(ctx, wanted)
		if len(free) > 0 || err != nil || s.thorough && watched && !s.mover.hasWork() {
			return free, err
		}
	}
	if err := s.begin(ctx, watched); err != nil {
		s.outdated.Store(true)
		return nil, err
	}
	if hint := s.hint; s.views[hint.lane] != nil && s.views[hint.lane].Exists() {
		s.resume([]item{hint}, true)
		s.segments, s.hint, s.thorough = nil, item{}, false
	}
	return s.search(ctx, wanted)
}

// goesOn also lets a pass go on whose caller ran out of time before it found
// anything, or short calls would never get past a long stretch of claimed items.
func (s *scan) goesOn() bool {
	outdated, outranked := s.outdated.Swap(false), s.outranked.Swap(false)
	if outdated || outranked && s.lanes[len(s.lanes)-1].priority < 0 {
		return false
	}
	age := time.Since(s.began)
	if s.mover.hasWork() {
		return age < minPassLife // so a stream of due items is moved in batches
	}
	return age < s.life || s.life == 0 && age < maxPassLife
}

// begin starts a pass, after moving some due items into its way.
func (s *scan) begin(ctx context.Context, watched bool) error {
	if err := s.audit(ctx); err != nil {
		return err
	}
	planned := s.mover.hasWork()
	began := time.Now()
	if !planned {
		if err := s.look(ctx); err != nil {
			return err
		}
	}
	patience := max(s.life, minPassLife)
	if watched {
		patience = time.Millisecond // the other idle consumers count on this one
	}
	changed, err := s.mover.move(ctx, patience)
	if err == nil && (planned || changed) {
		began = time.Now()
		err = s.look(ctx)
	}
	if err != nil {
		return err
	}
	sizes := map[segment]int{}
	s.segments = nil
	for _, l := range slices.SortedFunc(slices.Values(s.lanes), compareLanes) {
		for _, number := range s.views[l].Segments {
			next := segment{l, number}
			s.segments = append(s.segments, next)
			if size, known := s.sizes[next]; known {
				sizes[next] = size
			}
		}
	}
	s.sizes, s.candidates, s.free, s.skip = sizes, nil, 0, 0
	s.began, s.life, s.thorough, s.blind = began, 0, true, false
	return nil
}

// look reads the directories of all lanes, in one request unless one is new.
func (s *scan) look(ctx context.Context) error {
	for {
		logs := make([]*seglog.Log, len(s.lanes))
		for i, l := range s.lanes {
			logs[i] = l.log
		}
		views, stats, err := seglog.Identify(ctx, logs, s.mover.queries()...)
		if err != nil {
			return err
		}
		s.mover.observe(views[0], stats)
		if found := s.store.lanesIn(views[0]); !slices.Equal(found, s.lanes) {
			s.lanes = found
			continue
		}
		s.views = map[*lane]*seglog.View{}
		for i, l := range s.lanes {
			s.views[l] = &views[i]
		}
		return nil
	}
}

// search goes on with the pass. An error leaves it where it was.
func (s *scan) search(ctx context.Context, wanted int) (free []item, err error) {
	first, width := s.life == 0, max(wanted, minProbe)
	if first {
		width, s.passed = width+s.passed, 0
	}
	s.probed = !s.blind
	for err == nil {
		if s.blind {
			s.free = len(s.candidates)
		}
		switch {
		case s.free >= wanted || s.free == len(s.candidates) && len(s.segments) == 0:
			if first {
				s.life = min(max(passShare*time.Since(s.began), minPassLife), maxPassLife)
			}
			return s.candidates[:min(s.free, wanted)], nil
		case s.free == len(s.candidates):
			err = s.list(ctx)
		default:
			var dropped int
			dropped, err = s.probe(ctx, min(width, maxProbe))
			if first {
				s.passed += dropped
			}
			width = min(4*width, maxProbe)
		}
	}
	s.thorough = false // the next call may come much later
	return nil, err
}

// hasMore reports whether the pass has anything left to look at.
func (s *scan) hasMore() bool { return len(s.candidates) > 0 || len(s.segments) > 0 }

// resume continues a pass that found nothing with the items that have turned up since.
func (s *scan) resume(items []item, surelyFree bool) {
	s.candidates, s.free, s.blind = items, 0, surelyFree
	s.began, s.life = time.Now(), max(s.life, minPassLife)
}

// extend adds plain items that have turned up behind all that the pass knows of.
func (s *scan) extend(items []item) {
	if len(s.segments) > 0 {
		return
	}
	for _, next := range items {
		if n := len(s.candidates); n == 0 || s.candidates[n-1].lane == next.lane && s.candidates[n-1].position < next.position {
			s.candidates = append(s.candidates, next)
		}
	}
}
