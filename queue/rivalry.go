package queue

import (
	"math/rand/v2"

	"github.com/zkrecipes/zkrecipes"
)

const (
	minReach = 64
	maxReach = 16_384
	// The reach doubles when a race is lost within so many claims of the last, and
	// halves after twice as many without one. So it settles where races are rare,
	// for any number of consumers.
	shortRun = 8

	minLookAhead = 4
)

// rivalry is what a scan knows of the other consumers.
type rivalry struct {
	reach  int  // how far to leap from a lost race; 0 while there are none
	run    int  // claims that succeeded since the reach last changed
	skip   int  // what is left of a leap, for the next listing
	blind  bool // nobody else seems to be at the candidates, so they need no probe
	probed bool // the last ones offered were seen free a moment before
}

// lookAhead returns probes of the candidates after those on offer. They ride
// behind the claim, and spare a consumer with rivals a lost race at each of their trails.
func (s *scan) lookAhead(offered int) []zkrecipes.Query {
	if s.reach == 0 {
		return nil
	}
	return s.probes(offered, max(offered, minLookAhead))
}

// won records that the items on offer were claimed, and takes the results of lookAhead.
func (s *scan) won(count int, ahead []zkrecipes.Result) {
	s.candidates, s.free = s.candidates[count:], 0
	s.sift(ahead)
	s.run++
	if s.run >= 2*shortRun {
		s.run, s.reach = 0, s.reach/2
	}
	if s.reach < minReach {
		s.reach = 0
	}
	s.blind = s.reach == 0
}

// lost records that one of the items on offer was taken. If that happened just
// now, a rival is at the same spot and would be again, so the scan leaps ahead.
func (s *scan) lost(count int) {
	s.free, s.blind = 0, false
	if !s.probed {
		return
	}
	if s.run == 0 {
		s.reach *= 4 // a crowd that starts together spreads out in a few steps
	} else if s.run < shortRun {
		s.reach *= 2
	}
	s.run, s.reach = 0, min(max(s.reach, minReach+8*count), maxReach)
	s.leap()
}

// leap stays in the lane, so that it passes no item for one of a lower priority.
func (s *scan) leap() {
	l, listed := s.candidates[0].lane, 0
	for listed < len(s.candidates) && s.candidates[listed].lane == l {
		listed++
	}
	within := listed
	for _, next := range s.segments {
		if within >= s.reach || next.lane != l {
			break
		}
		within += s.size(next)
	}
	skip := rand.IntN(min(s.reach, within))
	s.candidates, s.thorough = s.candidates[min(skip, listed):], false
	s.skip = max(skip-listed, 0)
	for s.skip > 0 && s.skip >= s.size(s.segments[0]) {
		s.skip -= s.size(s.segments[0])
		s.segments = s.segments[1:]
	}
}

// pass gives up the items on offer, which other consumers are sent to.
func (s *scan) pass(count int) {
	s.candidates, s.free, s.thorough = s.candidates[count:], 0, false
}
