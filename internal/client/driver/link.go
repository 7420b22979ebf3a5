package driver

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// FirstXid is the lowest id for requests sent with [Link.Send]. The zk.Conn
// numbers its own from 1.
const FirstXid = 1 << 20

const (
	readBufferSize = 8 << 10
	keptFrameSize  = 32 << 10
)

// Link is one connection to one server. To the zk.Conn it is a net.Conn that
// carries only the zk.Conn's own traffic.
type Link struct {
	net.Conn

	// These are set before the handler hears of the link.
	Server    string // the address that was dialed
	SessionID int64
	Timeout   time.Duration // as negotiated
	Opened    time.Time     // when the handshake was sent
	Resumed   bool          // false if the handshake created the session

	owner          *Conn
	server         server
	socket         net.Conn // below TLS
	unbind         func() bool
	granted        wire.ConnectResponse
	withdraw       func() // takes back the request for a session
	greeted, ready bool

	in        *bufio.Reader
	frame     []byte
	forDriver []byte
	readLimit time.Time
	readErr   error

	mu      sync.Mutex
	pings   []time.Time
	traffic traffic
}

func newLink(owner *Conn, to server, socket net.Conn) *Link {
	l := &Link{Conn: secured(socket, owner.config.TLS, to), Server: to.address, owner: owner, server: to, socket: socket}
	l.in = bufio.NewReaderSize(timedReader{l}, readBufferSize)
	l.unbind = context.AfterFunc(owner.alive, func() { _ = socket.Close() })
	return l
}

// Send writes whole frames. A failure closes the link, which the reader reports.
func (l *Link) Send(frames []byte) {
	hasUpload := l.noteUploads(frames)
	if hasUpload {
		l.ping()
	}
	l.write(frames)
}

func (l *Link) write(data []byte) {
	if _, err := l.Conn.Write(data); err != nil {
		_ = l.Close()
	}
}

func (l *Link) ping() {
	l.mu.Lock()
	l.pings = append(l.pings, time.Now())
	l.mu.Unlock()
	l.write(request(wire.XidPing, wire.Op{Code: wire.OpPing}))
}

// Close drops the connection, without a TLS farewell, which could block. The session goes on.
func (l *Link) Close() error {
	l.unbind()
	return l.socket.Close()
}

// SetReadDeadline ignores the zk.Conn, which does not see most of the traffic.
func (l *Link) SetReadDeadline(time.Time) error { return nil }

// SetWriteDeadline does likewise. A stuck write ends when the reader gives up.
func (l *Link) SetWriteDeadline(time.Time) error { return nil }

// Write takes one frame from the zk.Conn. It never fails, because the zk.Conn
// can hang for good after a write error; the next Read fails instead.
func (l *Link) Write(frame []byte) (int, error) {
	if !l.greeted { // the handshake is done already
		l.greeted = true
		l.forDriver = framed(func(c *wire.Codec) { c.ConnectResponse(&l.granted) })
		l.askForMembers()
		return len(frame), nil
	}
	var header wire.RequestHeader
	decoder := wire.Decoder(frame[4:])
	decoder.RequestHeader(&header)
	if header.Op == wire.OpPing {
		l.ping()
		l.askForMembers()
	} else {
		l.write(frame)
	}
	return len(frame), nil
}

// Read hands our replies and events to the handler until a frame for the
// zk.Conn arrives.
func (l *Link) Read(p []byte) (int, error) {
	for len(l.forDriver) == 0 {
		l.readErr = l.dispatch()
		if l.readErr != nil {
			_ = l.Close()
			return 0, l.readErr
		}
	}
	n := copy(p, l.forDriver)
	l.forDriver = l.forDriver[n:]
	return n, nil
}

func (l *Link) dispatch() error {
	frame, err := wire.ReadFrame(l.in, l.frame, l.owner.config.MaxReply)
	var tooLarge error
	if size, ok := errors.AsType[*wire.FrameSizeError](err); ok {
		// Skipping it spares everyone else on the connection.
		tooLarge = zkconn.Because(zkconn.ErrTooLarge, "the reply has %d bytes and WithMaxReplySize allows %d", size.Size, size.Limit)
		frame, err = l.skipBody(size.Size)
	}
	if err != nil {
		return err
	}
	if cap(frame) <= keptFrameSize {
		l.frame = frame
	}

	var header wire.ReplyHeader
	body := wire.Decoder(frame)
	body.ReplyHeader(&header)
	if body.Err() != nil {
		return body.Err()
	}
	switch handler := l.owner.handler; {
	case header.Xid >= FirstXid:
		l.owner.lastZxid = max(l.owner.lastZxid, header.Zxid)
		l.owner.newerEvent = l.owner.newerEvent && header.Zxid <= 0 // an early refusal has none
		l.noteReply(header.Xid)
		handler.Reply(header, body.Bytes(), tooLarge)
	case header.Xid == xidMembers:
		if header.Err == wire.OK && tooLarge == nil {
			l.learnMembers(body.Bytes())
		}
	case header.Xid == wire.XidEvent:
		l.owner.newerEvent = true
		var event wire.Event
		body.Event(&event)
		if body.Err() == nil {
			handler.Event(event)
		}
	case header.Xid == wire.XidPing:
		sent, ok := l.takeOldestPing()
		if ok && header.Err == wire.OK {
			handler.Ponged(sent)
		}
	default:
		l.forDriver = framed(func(c *wire.Codec) { c.ReplyHeader(&header) })
	}
	return body.Err()
}

func (l *Link) skipBody(size int) (header []byte, err error) {
	header = make([]byte, wire.ReplyHeaderSize)
	_, err = io.ReadFull(l.in, header)
	if err == nil {
		_, err = l.in.Discard(size - len(header))
	}
	return header, err
}

func (l *Link) takeOldestPing() (sent time.Time, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.pings) == 0 {
		return sent, false
	}
	sent, l.pings = l.pings[0], l.pings[1:]
	return sent, true
}

func framed(encode func(*wire.Codec)) []byte {
	var c wire.Codec
	start := c.BeginFrame()
	encode(&c)
	c.EndFrame(start)
	return c.Bytes()
}

func request(xid int32, op wire.Op) []byte {
	return framed(func(c *wire.Codec) {
		c.RequestHeader(&wire.RequestHeader{Xid: xid, Op: op.Code})
		c.Op(&op)
	})
}
