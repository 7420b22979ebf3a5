package embedded

import (
	"crypto/tls"
	"encoding/binary"
	"net"
	"net/netip"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes/internal/server/tree"
	"github.com/zkrecipes/zkrecipes/internal/wire"
)

const (
	prefixSize   = 4
	maxHandshake = 1 << 10

	// Buffers start small and grow with use. Larger than keptBuffer, they are let go.
	firstBuffer = 1 << 10
	keptBuffer  = 64 << 10

	// peerTimeout bounds the wait for a handshake, and for a last reply to be taken.
	peerTimeout = 10 * time.Second
)

type connState uint8

const (
	open      connState = iota
	finishing           // sending its last output
	dropped
)

// conn is one connection. One goroutine reads, applies and answers its requests.
// Another writes whatever comes later or from others, so that a slow client
// blocks nobody who sends it an event.
type conn struct {
	socket      net.Conn
	encrypted   *tls.Conn // beneath socket; nil without TLS
	established time.Time

	// Guarded by Server.mu.
	state      connState
	session    *session // nil before the handshake and once the conn is no longer open
	caller     tree.Caller
	out, spare []byte
	insert     *insert
	paused     bool // the reader waits for the backlog to be sent
	sending    bool // a goroutine is writing to the socket
	released   int  // how much of out may be sent
	syncing    int  // how much more may once the save in progress ends
	listed     bool // in Server.unflushed
	lastChange int64
	writable   sync.Cond
	drained    sync.Cond
	traffic    traffic
	unanswered []unansweredRequest
	last       lastRequest
}

func newConn(socket net.Conn, encrypted *tls.Conn, mu *sync.Mutex) *conn {
	c := &conn{socket: socket, encrypted: encrypted, established: time.Now()}
	c.writable.L, c.drained.L = mu, mu
	if from, err := netip.ParseAddrPort(socket.RemoteAddr().String()); err == nil {
		c.caller.Addr = from.Addr().Unmap().WithZone("")
	}
	_ = socket.SetDeadline(c.established.Add(peerTimeout))
	return c
}

// finish closes a connection once its output has been sent.
func (s *Server) finish(c *conn) {
	if c.state == open {
		s.detach(c)
		c.state = finishing
		_ = c.socket.SetWriteDeadline(time.Now().Add(peerTimeout))
		c.writable.Signal()
	}
}

// drop closes a connection at once. No request that it still holds is applied.
func (s *Server) drop(c *conn) {
	if c.state != dropped {
		s.detach(c)
		delete(s.conns, c)
		c.state, c.out, c.insert = dropped, nil, nil
		_ = c.socket.Close()
		c.writable.Signal()
		c.drained.Signal()
	}
}

func (s *Server) reject(c *conn, reason string) {
	s.log.Warn("closing a connection: "+reason, zap.Stringer("client", c.socket.RemoteAddr()))
	s.drop(c)
}

func (s *Server) detach(c *conn) {
	s.watches.Forget(c)
	if c.session != nil {
		c.session.conn, c.session = nil, nil
	}
}

// readRequests grows its buffer only as bytes arrive, whatever a prefix claims.
func (s *Server) readRequests(c *conn) {
	buf := make([]byte, 0, firstBuffer)
	for more := true; more; {
		n, err := c.socket.Read(buf[len(buf):cap(buf)])
		buf = buf[:len(buf)+n]
		arrived := time.Now()
		s.logFailedTLS(c, err)

		s.mu.Lock()
		rest := s.serveFrames(c, buf, arrived)
		if err != nil {
			s.finish(c)
		}
		s.answer(c)
		more = c.state == open
		s.unlock()
		buf = nextBuffer(buf, rest)
	}
}

// nextBuffer returns a buffer that starts with rest and has room to read into.
func nextBuffer(buf, rest []byte) []byte {
	size := cap(buf)
	switch {
	case len(rest) == size, len(buf) == size && size < keptBuffer:
		size *= 2
	case size > keptBuffer && len(rest) < keptBuffer && len(rest) < len(buf):
		size = keptBuffer
	case len(rest) == len(buf):
		return buf
	default:
		return append(buf[:0], rest...)
	}
	return append(make([]byte, 0, size), rest...)
}

// serveFrames handles the complete frames at the front of a stream.
func (s *Server) serveFrames(c *conn, stream []byte, arrived time.Time) (rest []byte) {
	now := time.Now()
	for c.state == open && len(stream) >= prefixSize {
		size := int64(binary.BigEndian.Uint32(stream))
		switch {
		case c.backlogged():
			s.flush()
			c.paused = true
			c.drained.Wait()
			c.paused = false
			now = time.Now()
		case c.session == nil && size > maxHandshake:
			s.answerWord(c, string(stream[:prefixSize]))
		case size > wire.MaxFrame:
			s.reject(c, "request over 1 MiB")
		case prefixSize+size > int64(len(stream)):
			return stream
		default:
			s.serveFrame(c, stream[prefixSize:prefixSize+size], now)
			c.unanswered = append(c.unanswered, unansweredRequest{arrived, len(c.out)})
			stream = stream[prefixSize+size:]
		}
	}
	return stream
}

func (s *Server) countReceived(c *conn) {
	s.traffic.received++
	c.traffic.received++
}

func (s *Server) serveFrame(c *conn, frame []byte, now time.Time) {
	s.countReceived(c)
	if c.session == nil {
		s.handshake(c, frame, now)
		return
	}
	c.session.lastHeard = now
	s.serveRequest(c, frame, now.UnixMilli())
}
