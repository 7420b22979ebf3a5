package faults

import (
	"errors"
	"net"
	"os"
	"slices"

	"github.com/zkrecipes/zkrecipes/internal/wire"
)

const readChunk = 4096

// requestStream is what the client has sent and the server has not yet read.
type requestStream struct {
	storage       []byte
	pending       []byte // a window on storage
	admitted      int    // how much of pending the server may have
	pastHandshake bool
	pacer         pacer

	// At most one of these stands before the first frame that is not admitted.
	trap  *trap
	pause <-chan struct{}

	wasHeld bool // that frame has fired its trap already
}

func (c *conn) Read(p []byte) (int, error) {
	c.reading <- struct{}{}
	defer func() { <-c.reading }()
	s := &c.requests
	for !c.isClosed() {
		c.admitRequests()
		switch {
		case s.admitted > 0:
			n := copy(p, s.pending[:s.admitted])
			s.pending, s.admitted = s.pending[n:], s.admitted-n
			return n, nil
		case s.pause != nil:
			c.await(s.pause)
			s.pause = nil
		case s.trap != nil:
			c.applyTrap(s.trap)
			s.trap, s.wasHeld = nil, true
		default:
			if err := c.receive(); err != nil {
				return 0, err
			}
		}
	}
	return 0, net.ErrClosed
}

func (c *conn) applyTrap(t *trap) {
	if t.kind == cutBefore {
		c.cut()
	} else {
		c.await(t.released)
	}
}

// admitRequests passes or drops complete frames, up to the first that must wait.
func (c *conn) admitRequests() {
	s, l := &c.requests, c.link
	if s.admitted == len(s.pending) {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.dropRequests {
		s.pending, c.damaged = s.pending[:s.admitted], true
		return
	}
	for s.trap == nil && s.pause == nil {
		rest := s.pending[s.admitted:]
		c.opaque = c.opaque || declaredSize(rest) > wire.MaxFrame
		if c.opaque {
			s.admitted = len(s.pending)
			return
		}
		frame := firstFrame(rest)
		if frame == nil {
			return
		}
		admitted := c.admit(frame[prefixSize:])
		if !admitted {
			return
		}
		s.admitted += len(frame)
	}
}

// admit reports whether a request may pass now. The caller holds link.mu.
func (c *conn) admit(body []byte) bool {
	s, l := &c.requests, c.link
	if !s.pastHandshake {
		s.pastHandshake = len(l.pauses) == 0
		if !s.pastHandshake {
			s.pause = l.pauses[0]
		}
		return s.pastHandshake
	}
	var header wire.RequestHeader
	in := wire.Decoder(body)
	in.RequestHeader(&header)
	if s.wasHeld {
		s.wasHeld = false
	} else if _, open := l.conns[c]; !open {
		return false // a trap taken now would be spent on a dead connection
	} else if t := l.takeTrap(body); t != nil {
		if t.kind == hold {
			close(t.fired)
		} else {
			c.trapped = append(c.trapped, trappedRequest{header.Xid, t})
		}
		if t.kind != loseReply {
			s.trap = t
			return false
		}
	}
	if header.Op != wire.OpPing {
		l.requests++
	}
	return true
}

// receive adds the client's next bytes to the stream.
func (c *conn) receive() error {
	s := &c.requests
	if cap(s.pending)-len(s.pending) < readChunk {
		s.storage = slices.Grow(append(s.storage[:0], s.pending...), readChunk)
		s.pending = s.storage
	}
	room := s.pending[len(s.pending):cap(s.pending)]
	n, err := c.Conn.Read(room[:c.link.currentBandwidth().piece(len(room))])
	c.pace(&s.pacer, c.link.currentBandwidth(), n)
	s.pending = s.pending[:len(s.pending)+n]
	switch {
	case n > 0 || err == nil:
		return nil
	case c.isClosed():
		return net.ErrClosed
	case errors.Is(err, os.ErrDeadlineExceeded):
		return err
	}

	c.link.mu.Lock()
	c.clientClosed = true
	hidden := c.link.dropRequests
	c.damaged = c.damaged || hidden
	c.link.mu.Unlock()
	if hidden {
		<-c.closed
	}
	return err
}
