package embedded

import (
	"context"
	"net"
	"time"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes/internal/server/faults"
)

// Link is one client's network path to the server, which a test can break while
// other clients carry on. Connect the client to the link's Addr, or through its
// Dial. A link lasts across reconnects and restarts, until the server is closed.
type Link struct {
	faults     faults.Link
	server     *Server
	listenAddr string
	bound      string // guarded by the server's mutex; empty until Addr has opened a port
}

// NewLink returns a healthy link.
func (s *Server) NewLink() *Link {
	l := &Link{server: s, listenAddr: anyLoopbackPort}
	s.mu.Lock()
	defer s.unlock()
	s.links = append(s.links, l)
	return l
}

// Addr returns the link's own host:port, on loopback. With [WithoutListener] it
// is a placeholder. If the system has no port to give, it logs why and returns
// an empty address, which no client accepts; a later call tries again.
func (l *Link) Addr() string {
	s := l.server
	s.mu.Lock()
	defer s.unlock()
	if l.bound != "" {
		return l.bound
	}
	if s.socketless || s.closed {
		return socketlessAddr
	}
	var err error
	l.bound, err = s.listen(l.listenAddr, l.faults.Wrap)
	if err != nil {
		s.log.Error("cannot open a port for a link", zap.Error(err))
	}
	return l.bound
}

// Dial is [Server.Dial] over the link.
func (l *Link) Dial(ctx context.Context, _, _ string) (net.Conn, error) {
	return l.server.dial(ctx, l.faults.Wrap)
}

// Cut closes the link's connections. The session survives, and the client may
// reconnect at once.
func (l *Link) Cut() { l.faults.Cut() }

// Refuse cuts the link and closes new connections at once, until Heal.
func (l *Link) Refuse() { l.faults.Refuse() }

// Blackhole silently drops everything in both directions until Heal. Neither
// side learns that the other has closed.
func (l *Link) Blackhole() { l.faults.Blackhole() }

// Heal ends a refusal or a blackhole. A connection that lost bytes is cut.
func (l *Link) Heal() { l.faults.Heal() }

// SetDelay adds d to every round trip.
func (l *Link) SetDelay(d time.Duration) { l.faults.SetDelay(d) }

// SetBandwidth limits each direction to so many bytes a second. A sender that is
// faster has to wait, as on TCP. Zero or less lifts the limit.
func (l *Link) SetBandwidth(bytesPerSecond int) { l.faults.SetBandwidth(bytesPerSecond) }

// LoseReply lets the server apply the next matching request, then cuts the
// connection in place of the reply. The channel closes once that has happened.
func (l *Link) LoseReply(match Match) <-chan struct{} { return l.faults.LoseReply(match.orAny()) }

// CutBefore cuts the connection in place of the next matching request, which
// the server never sees. The channel closes once that has happened.
func (l *Link) CutBefore(match Match) <-chan struct{} { return l.faults.CutBefore(match.orAny()) }

// Hold pauses the next matching request, and all behind it, until it is
// released. That includes pings, so a long hold makes the client reconnect,
// which discards the request.
func (l *Link) Hold(match Match) *Held { return &Held{l.faults.Hold(match.orAny())} }

// Held is a request that [Link.Hold] pauses.
type Held struct{ held *faults.Held }

// Arrived returns a channel that closes when the request has been caught.
func (h *Held) Arrived() <-chan struct{} { return h.held.Arrived() }

// Release lets the request go, or withdraws the hold if none has arrived.
func (h *Held) Release() { h.held.Release() }

// Requests counts the requests that have reached the server over the link,
// handshakes and pings aside. A transaction or a batch of reads counts once.
func (l *Link) Requests() int { return l.faults.Requests() }

// Events counts the watch events that the server has sent over the link.
func (l *Link) Events() int { return l.faults.Events() }

// SessionID returns the session that was last granted over the link, or zero.
func (l *Link) SessionID() int64 { return l.faults.SessionID() }

// Expire ends the session that was last granted over the link.
func (l *Link) Expire() { l.server.Expire(l.SessionID()) }
