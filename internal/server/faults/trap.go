package faults

import (
	"slices"
	"sync"
)

type trapKind int

const (
	loseReply trapKind = iota
	cutBefore
	hold
)

// A trap is a fault that waits for its request. It fires once, and a request
// fires only the oldest trap that matches it.
type trap struct {
	kind     trapKind
	match    Match
	fired    chan struct{}
	released chan struct{} // hold only
}

// LoseReply lets the server handle the next matching request, then cuts the
// connection in place of the answer, be that a success or an error. The channel
// closes once the connection is gone.
func (l *Link) LoseReply(match Match) <-chan struct{} { return l.arm(loseReply, match).fired }

// CutBefore cuts the connection in place of the next matching request, which
// the server never sees. The channel closes once the connection is gone.
func (l *Link) CutBefore(match Match) <-chan struct{} { return l.arm(cutBefore, match).fired }

// Hold pauses the next matching request, and all behind it on its connection,
// until Release. That includes pings, so a long hold makes the client reconnect.
// A cut discards what is held.
func (l *Link) Hold(match Match) *Held {
	t := l.arm(hold, match)
	return &Held{arrived: t.fired, release: sync.OnceFunc(func() {
		l.change(func() { l.traps = without(l.traps, t) }, noConn)
		close(t.released)
	})}
}

// Disarm withdraws each LoseReply, CutBefore and Hold that has not met its
// request yet. Their channels never close.
func (l *Link) Disarm() { l.change(func() { l.traps = nil }, noConn) }

// Held is a request that [Link.Hold] pauses.
type Held struct {
	arrived <-chan struct{}
	release func()
}

// Arrived closes when the request has been caught.
func (h *Held) Arrived() <-chan struct{} { return h.arrived }

// Release lets the request go, or withdraws the hold if none has arrived.
func (h *Held) Release() { h.release() }

func (l *Link) arm(kind trapKind, match Match) *trap {
	t := &trap{kind: kind, match: match, fired: make(chan struct{}), released: make(chan struct{})}
	l.change(func() { l.traps = append(l.traps, t) }, noConn)
	return t
}

// takeTrap removes and returns the trap that a request fires, if any. The
// caller holds l.mu.
func (l *Link) takeTrap(body []byte) *trap {
	if len(l.traps) == 0 {
		return nil
	}
	request := decodeRequest(body)
	for i, t := range l.traps {
		if t.match(request) {
			l.traps = slices.Delete(l.traps, i, i+1)
			return t
		}
	}
	return nil
}
