package session

import "time"

// lease is how long the session is sure to live, judged without a server.
//
// A reply proves little. A follower that is cut off from its leader keeps
// answering, and it reports a session's activity only now and then, so the
// leader may expire a session that has just been served. But when a write
// passes the quorum, that same server was in touch with the leader, and has by
// then reported whatever it answered a quarter of the timeout earlier. So a
// write vouches for such an earlier request, and the session lives for a whole
// timeout from when that request was sent.
type lease struct {
	timeout   time.Duration
	vouched   time.Time // when the newest request that is vouched for was sent
	lastWrite time.Time // when a write last passed the quorum
	contacts  []contact // answered on this connection and not yet vouched for, oldest first
}

type contact struct {
	sent     time.Time
	reported time.Time // a write sent from now on vouches for it
}

// sixteenths returns that share of the session timeout.
func (l *lease) sixteenths(n time.Duration) time.Duration { return l.timeout * n / 16 }

// connected starts a connection. Its handshake went to the leader directly,
// and one that created the session passed the quorum itself.
func (l *lease) connected(handshakeSent time.Time, timeout time.Duration, resumed bool) {
	if !resumed {
		l.vouched, l.lastWrite = handshakeSent, handshakeSent
	} else if timeout > l.timeout {
		// What was vouched for under the shorter timeout must not stretch.
		l.vouched = l.vouched.Add(l.timeout - timeout)
	}
	l.timeout = timeout
	l.contacts = []contact{{sent: handshakeSent, reported: handshakeSent}}
}

func (l *lease) answered(sent, now time.Time, passedQuorum bool) {
	if passedQuorum {
		l.lastWrite = now
		for len(l.contacts) > 0 && !l.contacts[0].reported.After(sent) {
			l.vouched, l.contacts = later(l.vouched, l.contacts[0].sent), l.contacts[1:]
		}
	}
	for len(l.contacts) > 1 && now.Sub(l.contacts[0].sent) > l.timeout {
		l.contacts = l.contacts[1:]
	}
	// A sample of a busy connection's replies is enough.
	next := contact{sent: sent, reported: now.Add(l.sixteenths(4))}
	if n := len(l.contacts); n == 0 || next.reported.Sub(l.contacts[n-1].reported) > l.timeout/64 {
		l.contacts = append(l.contacts, next)
	}
}

// rewind makes all that is known older by time that the monotonic clock missed.
func (l *lease) rewind(missed time.Duration) {
	l.vouched, l.lastWrite, l.contacts = l.vouched.Add(-missed), l.lastWrite.Add(-missed), nil
}

// end leaves a margin for late timers and drifting clocks.
func (l *lease) end() time.Time { return l.vouched.Add(l.sixteenths(15)) }

// canGrant reports whether a new hold would outlive a blip of a quarter of the timeout.
func (l *lease) canGrant(now time.Time) bool { return l.end().Sub(now) >= l.sixteenths(5) }

// nextProbe is a quarter of the timeout after the last write, or sooner if the
// lease runs short and a probe would have something to vouch for.
func (l *lease) nextProbe() time.Time {
	regular := l.lastWrite.Add(l.sixteenths(4))
	if len(l.contacts) == 0 {
		return regular
	}
	return earlier(regular, later(l.vouched.Add(l.sixteenths(9)), l.contacts[0].reported))
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
