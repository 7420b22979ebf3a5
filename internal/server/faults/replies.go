package faults

import (
	"net"
	"slices"
	"time"

	"github.com/zkrecipes/zkrecipes/internal/wire"
)

// replyStream follows the server's frames. Only a header is kept back until it
// is whole: the rest passes as it comes, or a long reply would meet no back-pressure.
type replyStream struct {
	restOfFrame   int64
	partial       []byte
	pastHandshake bool
	pacer         pacer // deliverDelayed's
}

type delayedWrite struct {
	due   time.Time
	bytes []byte
	last  bool // the connection is cut behind it
}

func (c *conn) Write(p []byte) (int, error) {
	c.writing <- struct{}{}
	defer func() { <-c.writing }()
	if c.isClosed() {
		return 0, net.ErrClosed
	}
	s, stream := &c.replies, p
	if len(s.partial) > 0 {
		s.partial = append(s.partial, p...)
		stream = s.partial
	}

	c.link.mu.Lock()
	size, last := c.scanReplies(stream)
	c.link.mu.Unlock()

	if size > 0 || len(s.partial) == 0 {
		s.partial = append([]byte(nil), stream[size:]...)
	}
	if err := c.sendInPieces(stream[:size], last); err != nil {
		return 0, err
	}
	return len(p), nil
}

// sendInPieces cuts the connection behind out if last is set.
func (c *conn) sendInPieces(out []byte, last bool) error {
	for more := len(out) > 0 || last; more; {
		if !c.awaitRoom() {
			return net.ErrClosed
		}
		size := c.link.currentBandwidth().piece(len(out))
		more = size < len(out)
		if err := c.send(out[:size], last && !more); err != nil {
			return err
		}
		out = out[size:]
	}
	return nil
}

func (c *conn) send(out []byte, last bool) error {
	l := c.link
	l.mu.Lock()
	if l.dropReplies {
		out, c.damaged = nil, true
	} else if l.delay > 0 || l.bandwidth > 0 || len(c.delayed) > 0 {
		c.delay(delayedWrite{time.Now().Add(l.delay), slices.Clone(out), last})
		out, last = nil, false
	}
	l.mu.Unlock()

	var err error
	if len(out) > 0 {
		_, err = c.Conn.Write(out)
	}
	if last {
		c.cut()
	}
	return c.visibleError(err)
}

// visibleError returns what the server learns of a failed write: nothing, if a
// blackhole hides the client's close.
func (c *conn) visibleError(err error) error {
	if err == nil {
		return nil
	}
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	c.damaged = c.damaged || c.link.dropRequests
	if c.link.dropRequests && !c.isClosed() {
		return nil
	}
	return err
}

// scanReplies returns how many bytes of the stream may go out, and whether a
// reply to lose follows them. The caller holds link.mu.
func (c *conn) scanReplies(stream []byte) (size int, last bool) {
	if c.opaque {
		return len(stream), false
	}
	s := &c.replies
	for {
		passing := min(s.restOfFrame, int64(len(stream)-size))
		size += int(passing)
		s.restOfFrame -= passing
		next := stream[size:]
		frameSize := prefixSize + declaredSize(next)
		needed := frameSize
		if s.pastHandshake {
			needed = min(frameSize, prefixSize+wire.ReplyHeaderSize)
		}
		if int64(len(next)) < needed {
			return size, false
		}
		lose := c.noteReply(next[prefixSize:needed])
		if lose {
			return size, true
		}
		s.restOfFrame = frameSize
	}
}

// noteReply counts a reply and reports whether it is one to lose.
func (c *conn) noteReply(body []byte) (lose bool) {
	in := wire.Decoder(body)
	if !c.replies.pastHandshake {
		c.replies.pastHandshake = true
		var granted wire.ConnectResponse
		in.ConnectResponse(&granted)
		if granted.SessionID != 0 {
			c.link.sessionID, c.link.password = granted.SessionID, granted.Password
		}
		return false
	}
	var header wire.ReplyHeader
	in.ReplyHeader(&header)
	if header.Xid == wire.XidEvent && !c.link.dropReplies {
		c.link.events++
	}
	return slices.ContainsFunc(c.trapped, func(d trappedRequest) bool {
		return d.trap.kind == loseReply && d.xid == header.Xid
	})
}

// delay queues a write. The caller holds link.mu.
func (c *conn) delay(write delayedWrite) {
	c.delayed = append(c.delayed, write)
	c.delayedBytes += len(write.bytes)
	if len(c.delayed) == 1 {
		go c.deliverDelayed(write)
	}
}

// deliverDelayed runs while the queue has writes. The one being delivered stays
// in it, so that later ones cannot overtake.
func (c *conn) deliverDelayed(write delayedWrite) {
	for {
		c.sleepUntil(write.due)
		c.pace(&c.replies.pacer, c.link.currentBandwidth(), len(write.bytes))
		_, err := c.Conn.Write(write.bytes)
		err = c.visibleError(err)
		if write.last || err != nil {
			c.cut()
			return
		}

		c.link.mu.Lock()
		c.delayed[0] = delayedWrite{}
		c.delayed = c.delayed[1:]
		c.delayedBytes -= len(write.bytes)
		drained, closing := len(c.delayed) == 0, c.serverClosed
		if !drained {
			write = c.delayed[0]
		}
		c.link.mu.Unlock()
		select {
		case c.delivered <- struct{}{}:
		default:
		}
		if drained {
			if closing {
				_ = c.Close()
			}
			return
		}
	}
}
