package session

import (
	"cmp"
	"time"
)

const (
	shortestThrottlePause = 5 * time.Millisecond
	leastThrottleWindow   = 2
	// From this many requests on, the window is lifted.
	mostThrottleWindow = 512
)

// throttle holds our requests back for a server that turns them away as too
// many. Reconnecting would only add to its load. A pause alone would not do: the
// calls pile up in it, and their burst is throttled again.
type throttle struct {
	pause    time.Duration
	until    time.Time
	window   int // of requests in flight, or 0 for any number
	answered int // since the window last changed
}

func (t *throttle) pausing() bool { return !t.until.IsZero() && time.Now().Before(t.until) }

func (t *throttle) admits(inFlight int) bool { return t.window == 0 || inFlight < t.window }

// served widens the window by one for each window's worth of answers.
func (t *throttle) served() {
	if t.window == 0 {
		return
	}
	t.answered++
	if t.answered >= t.window {
		t.window, t.answered = (t.window+1)%mostThrottleWindow, 0
	}
}

// slowDown halves the window and begins a pause. If the window can shrink no
// more, the pause doubles, but stays short enough for a lease to be renewed.
func (s *Session) slowDown(sent time.Time) {
	t, longest := &s.throttle, s.holds.lease.sixteenths(1)
	if t.pausing() {
		return
	}
	// A request from before the last pause says nothing of the present window.
	if !sent.Before(t.until) {
		if t.window != leastThrottleWindow || time.Since(t.until) > longest {
			t.pause = 0
		}
		t.pause = min(max(2*t.pause, shortestThrottlePause), longest)
		t.window, t.answered = max(cmp.Or(t.window, min(len(s.pipe.pending), mostThrottleWindow))/2, leastThrottleWindow), 0
	}
	t.until = time.Now().Add(t.pause)
	s.after(t.pause, s.wakePump)
}

// hasRoomForReads lets one read through in any case, or writes could keep them all out.
func (s *Session) hasRoomForReads() bool {
	budget := &s.reads.budget
	return budget.hasRoom() && (budget.inFlight.weight == 0 || s.throttle.admits(len(s.pipe.pending)))
}
