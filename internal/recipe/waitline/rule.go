package waitline

import (
	"iter"

	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Rule is a recipe's pure decision on one contender. It sees those ahead, nearest first.
type Rule func(ahead iter.Seq[*Entry]) Decision

// Decision says whom to wait for. The zero value grants.
type Decision struct {
	// Blocker is the contender that has to leave first.
	Blocker *Entry
	// OrAnyOther says that it is enough for any contender ahead to leave.
	OrAnyOther bool
}

// Nearest returns the first contender that matches, or nil. A nil match takes any.
func Nearest(ahead iter.Seq[*Entry], match func(Marker) bool) *Entry {
	for other := range ahead {
		if match == nil || match(other.Marker) {
			return other
		}
	}
	return nil
}

// decide applies the line's rule to the contender at place.
func (l *Line) decide(line listing, place int) (Decision, error) {
	if line.storedLimit > 0 && !l.isSemaphore() {
		return Decision{}, zkconn.Because(ErrMismatch, "it is a semaphore's, with the limit %q", limitName(line.storedLimit))
	}
	before := line.entries[:place]
	for i := range before {
		other := &before[i]
		if !l.agrees(line, other) && !other.vacated() {
			if err := l.mismatch(other); err != nil {
				return Decision{}, err
			}
		}
	}
	ahead := nearestFirst(before)
	switch {
	case l.isSemaphore():
		return l.RuleForLimit(line.limitOf(l.Marker))(ahead), nil
	case l.Rule != nil:
		return l.Rule(ahead), nil
	}
	return Decision{Blocker: Nearest(ahead, nil)}, nil
}

// agrees reports whether the other contender follows the same rule as ours.
func (l *Line) agrees(line listing, other *Entry) bool {
	return other.Marker == l.Marker || line.storedLimit > 0 && other.Marker.Permits() > 0
}

// nearestFirst leaves out this session's released nodes, whose deletes are on their way.
func nearestFirst(before []Entry) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for i := len(before) - 1; i >= 0; i-- {
			if other := &before[i]; !other.vacated() && !yield(other) {
				return
			}
		}
	}
}

// mismatch returns an error if this line cannot safely wait behind a contender
// with another marker. Curator sorts plain names first whatever their number, so
// it and a plain contender could wait for each other.
func (l *Line) mismatch(other *Entry) error {
	mine, theirs := l.Marker.Permits(), other.Marker.Permits()
	switch {
	case mine > 0 && theirs > 0:
		return zkconn.Because(ErrMismatch, "this semaphore has %d permits, but one ahead of it has %d", mine, theirs)
	case mine > 0 || theirs > 0:
		return zkconn.Because(ErrMismatch, "a semaphore cannot share a path with another recipe, and %q is ahead", other.name)
	case l.Marker == Plain:
		return zkconn.Because(ErrMismatch, "%q is ahead and named differently; give every contender the Interop() option, "+
			"or LatchInterop() to share with a LeaderLatch", other.name)
	}
	return nil
}
