package embedded

import "time"

// timers schedules what time alone brings about: expiry and sweeping.
type timers struct {
	timer     *time.Timer
	next      time.Time // zero while the timer is not set
	nextSweep time.Time
}

// runBy makes sure that the timers run no later than due.
func (c *timers) runBy(due time.Time) {
	if c.next.IsZero() || due.Before(c.next) {
		c.next = due
		c.timer.Reset(time.Until(due))
	}
}

func (s *Server) startTimers() {
	due := time.Now().Add(s.sweepInterval)
	s.timers = timers{timer: time.NewTimer(s.sweepInterval), next: due, nextSweep: due}
	s.running.Go(func() {
		defer s.timers.timer.Stop()
		for {
			select {
			case <-s.done:
				return
			case <-s.timers.timer.C:
				s.runTimers()
			}
		}
	})
}

func (s *Server) runTimers() {
	s.mu.Lock()
	defer s.unlock()
	now := time.Now()
	s.timers.next = time.Time{}
	if s.stopped {
		return
	}
	for _, sess := range s.sessions {
		if due := s.expiry(sess); due.After(now) {
			s.timers.runBy(due)
		} else {
			s.expire(sess)
		}
	}
	if !s.timers.nextSweep.After(now) {
		s.timers.nextSweep = now.Add(s.sweepInterval)
		s.sweep()
	}
	s.timers.runBy(s.timers.nextSweep)
}

// sweep repeats, since one deletion may empty the container above it.
func (s *Server) sweep() {
	for {
		changes := s.tree.Sweep(time.Now().UnixMilli())
		if len(changes) == 0 {
			return
		}
		s.publish(changes)
	}
}
