package faults

import (
	"encoding/binary"
	"net"
	"sync"
	"time"
)

const prefixSize = 4

// conn is the server's view of a connection: Read yields the client's requests
// and Write takes the replies. It has no goroutine unless replies are delayed
// or limited.
type conn struct {
	net.Conn
	link   *Link
	closed chan struct{} // closed once the server's calls must fail
	stop   func()        // closes closed
	gone   chan struct{} // closed once the connection is cut

	// Each direction admits one caller at a time. These are channels because
	// they are held across I/O, where a mutex would stall a synctest bubble.
	reading, writing chan struct{}
	requests         requestStream
	replies          replyStream
	delivered        chan struct{} // signals that a delayed write has left the queue

	// Guarded by link.mu.
	opaque       bool // not ZooKeeper's framing: TLS, a four-letter word, an oversized request
	damaged      bool // lost bytes or a close to a blackhole
	clientClosed bool
	serverClosed bool
	trapped      []trappedRequest
	delayed      []delayedWrite
	delayedBytes int
}

// trappedRequest is one whose trap ends the connection.
type trappedRequest struct {
	xid  int32
	trap *trap
}

func newConn(link *Link, serverSide net.Conn) *conn {
	closed := make(chan struct{})
	return &conn{
		Conn:      serverSide,
		link:      link,
		closed:    closed,
		stop:      sync.OnceFunc(func() { close(closed) }),
		gone:      make(chan struct{}),
		reading:   make(chan struct{}, 1),
		delivered: make(chan struct{}, 1),
		writing:   make(chan struct{}, 1),
	}
}

// Close is the server's close. It travels like a reply: behind those that are
// delayed, and not at all through a blackhole.
func (c *conn) Close() error {
	c.link.mu.Lock()
	c.serverClosed = true
	hidden := c.link.dropReplies && !c.clientClosed
	c.damaged = c.damaged || hidden
	inFlight := len(c.delayed) > 0
	c.link.mu.Unlock()

	c.stop()
	switch {
	case hidden:
		_ = c.SetDeadline(time.Unix(1, 0)) // wakes the server's own calls
	case inFlight:
		_ = c.SetReadDeadline(time.Unix(1, 0))
	default:
		c.cut()
	}
	return nil
}

// cut closes the connection for both sides.
func (c *conn) cut() {
	c.stop()
	_ = c.Conn.Close()
	c.link.mu.Lock()
	if _, open := c.link.conns[c]; open {
		delete(c.link.conns, c)
		close(c.gone)
	}
	trapped := c.trapped
	c.trapped = nil
	c.link.mu.Unlock()
	for _, request := range trapped {
		close(request.trap.fired)
	}
}

func (c *conn) isClosed() bool {
	select {
	case <-c.closed:
		return true
	default:
		return false
	}
}

// await reports whether the signal came before the connection closed.
func (c *conn) await(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	case <-c.closed:
		return false
	}
}

// sleepUntil ends early if the connection is cut. A goroutine that slept on
// would outlive its test, which a synctest bubble takes for a deadlock.
func (c *conn) sleepUntil(due time.Time) {
	if wait := time.Until(due); wait > 0 {
		select {
		case <-time.After(wait):
		case <-c.gone:
		}
	}
}

// declaredSize returns the body size that the front of a stream announces.
func declaredSize(stream []byte) int64 {
	if len(stream) < prefixSize {
		return 0
	}
	return int64(binary.BigEndian.Uint32(stream))
}

// firstFrame returns the frame at the front of a stream, prefix included, or
// nil if it is incomplete.
func firstFrame(stream []byte) []byte {
	if size := prefixSize + declaredSize(stream); size <= int64(len(stream)) {
		return stream[:size]
	}
	return nil
}
