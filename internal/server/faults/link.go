// Package faults breaks the network between a ZooKeeper client and its server
// at chosen points of the protocol. The embedded server applies a [Link] to its
// own connections; a [Proxy] puts one in front of any other server.
package faults

import (
	"net"
	"slices"
	"sync"
	"time"
)

// Link is one client's network path, across all its reconnects. The zero value
// is a healthy link. It is safe for concurrent use and works under
// testing/synctest.
type Link struct {
	mu           sync.Mutex // also guards the shared state of each conn
	conns        map[*conn]struct{}
	traps        []*trap
	dropRequests bool
	dropReplies  bool
	refusing     bool
	pauses       []chan struct{}
	delay        time.Duration
	bandwidth    bandwidth
	sessionID    int64
	password     []byte
	requests     int
	events       int
}

// Wrap puts the server's end of a connection under the link's control.
func (l *Link) Wrap(serverSide net.Conn) net.Conn {
	c := newConn(l, serverSide)
	l.mu.Lock()
	if l.conns == nil {
		l.conns = make(map[*conn]struct{})
	}
	l.conns[c] = struct{}{}
	refused := l.refusing
	l.mu.Unlock()
	if refused {
		c.cut()
	}
	return c
}

// Cut closes the link's connections. The session survives, and the client may
// reconnect at once.
func (l *Link) Cut() { l.change(func() {}, everyConn) }

// Refuse cuts the link and closes new connections at once, until Heal.
func (l *Link) Refuse() { l.change(func() { l.refusing = true }, everyConn) }

// RefuseNew is Refuse without the cut. Called before LoseReply or CutBefore, it
// keeps the client away from the moment that they strike.
func (l *Link) RefuseNew() { l.change(func() { l.refusing = true }, noConn) }

// Blackhole silently drops everything in both directions, also on new
// connections, until Heal. Neither side learns that the other has closed.
func (l *Link) Blackhole() {
	l.change(func() { l.dropRequests, l.dropReplies = true, true }, noConn)
}

// BlackholeRequests is Blackhole for what the client sends only.
func (l *Link) BlackholeRequests() { l.change(func() { l.dropRequests = true }, noConn) }

// BlackholeReplies is Blackhole for what the server sends only.
func (l *Link) BlackholeReplies() { l.change(func() { l.dropReplies = true }, noConn) }

// Heal ends blackholes and refusals. A connection that lost anything is cut,
// since TCP never delivers a stream with a gap. Armed faults, the delay and
// the bandwidth stay.
func (l *Link) Heal() {
	l.change(
		func() { l.dropRequests, l.dropReplies, l.refusing = false, false, false },
		func(c *conn) bool { return c.damaged },
	)
}

// SetDelay adds d to every round trip. Pipelined requests share the wait, as
// they do on a long wire.
func (l *Link) SetDelay(d time.Duration) { l.change(func() { l.delay = d }, noConn) }

// PauseHandshakes makes new connections wait until resume is called, whatever
// else is done to the link meanwhile.
func (l *Link) PauseHandshakes() (resume func()) {
	pause := make(chan struct{})
	l.change(func() { l.pauses = append(l.pauses, pause) }, noConn)
	return sync.OnceFunc(func() {
		l.change(func() { l.pauses = without(l.pauses, pause) }, noConn)
		close(pause)
	})
}

func everyConn(*conn) bool { return true }
func noConn(*conn) bool    { return false }

// change applies an update and cuts the connections that are chosen.
func (l *Link) change(update func(), cuts func(*conn) bool) {
	var selected []*conn
	l.mu.Lock()
	update()
	for c := range l.conns {
		if cuts(c) {
			selected = append(selected, c)
		}
	}
	l.mu.Unlock()
	for _, c := range selected {
		c.cut()
	}
}

func without[T comparable](list []T, unwanted T) []T {
	return slices.DeleteFunc(list, func(v T) bool { return v == unwanted })
}

// SessionID returns the session that the server last granted over the link, or
// zero before the first.
func (l *Link) SessionID() int64 {
	id, _ := l.Credentials()
	return id
}

// Credentials returns SessionID and the password that resumes that session.
func (l *Link) Credentials() (sessionID int64, password []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.sessionID, slices.Clone(l.password)
}

// Connections counts the connections that neither side has closed.
func (l *Link) Connections() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	live := 0
	for c := range l.conns {
		if !c.clientClosed && !c.serverClosed {
			live++
		}
	}
	return live
}

// Requests counts the requests passed to the server, handshakes and pings
// aside. A transaction counts once.
func (l *Link) Requests() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.requests
}

// Events counts the watch events passed to the client.
func (l *Link) Events() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.events
}
