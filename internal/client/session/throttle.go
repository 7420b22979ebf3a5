package session

import "time"

const shortestThrottlePause = 5 * time.Millisecond

// throttle spaces our requests out for a server that turns them away as too
// many. Reconnecting would only add to its load.
type throttle struct {
	pause time.Duration
	until time.Time
}

func (t *throttle) pausing() bool { return !t.until.IsZero() && time.Now().Before(t.until) }

// slowDown begins a pause, twice as long as the last if that did not help. It
// stays short enough for a lease to be renewed.
func (s *Session) slowDown() {
	t, longest := &s.throttle, s.holds.lease.sixteenths(1)
	if t.pausing() {
		return
	}
	if time.Since(t.until) > longest {
		t.pause = 0
	}
	t.pause = min(max(2*t.pause, shortestThrottlePause), longest)
	t.until = time.Now().Add(t.pause)
	s.after(t.pause, s.wakePump)
}
