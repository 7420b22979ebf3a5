package session

import (
	"errors"
	"time"
)

// suspendPoll is how soon after the machine resumes a holder finds out.
const suspendPoll = 250 * time.Millisecond

var errSuspended = errors.New("the machine was suspended, or its clock stepped forward")

// suspendedFor is how far the wall clock has run ahead of the monotonic one,
// which stops, with all timers, while the machine is suspended. It needs no mutex.
func (s *Session) suspendedFor(now time.Time) time.Duration {
	return s.config.WallClock(now).Sub(s.opened.Round(0)) - now.Sub(s.opened)
}

// noticeSuspend shortens the lease by a suspend. It drops the connection, whose
// requests in flight would otherwise vouch with times from before.
func (s *Session) noticeSuspend(now time.Time) {
	h := &s.holds
	total := s.suspendedFor(now)
	missed := total - h.suspended
	if missed <= h.lease.timeout/32 {
		h.suspended = min(h.suspended, total)
		return
	}
	h.suspended = total
	h.lease.rewind(missed)
	s.publishLease()
	s.disconnect(errSuspended)
}

// leaseEnd is the end of the lease, for guards, which other sessions may send.
type leaseEnd struct {
	at        time.Time
	suspended time.Duration // what it allows for
}

// leaseStands needs no mutex. It looks at the clocks because a process that was
// paused gets here before its timers fire.
func (s *Session) leaseStands() bool {
	end, now := s.holds.leaseEnd.Load(), time.Now()
	return now.Add(max(s.suspendedFor(now)-end.suspended, 0)).Before(end.at)
}
