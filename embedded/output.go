package embedded

import (
	"bufio"
	"io"
	"slices"
	"time"
)

const (
	// With pauseBacklog bytes unsent, a client's requests wait. Events and
	// single replies cannot wait, and past maxBacklog they end the connection.
	pauseBacklog = 1 << 20
	maxBacklog   = 64 << 20
)

// insert is the bulk of a long reply, which belongs at an offset of a
// connection's output and does not count towards maxBacklog.
type insert struct {
	offset int
	pieces [][]byte
}

// backlogged reports whether the connection's requests must wait.
func (c *conn) backlogged() bool { return len(c.out) >= pauseBacklog || c.insert != nil }

// queue replaces a connection's output with a longer one.
func (s *Server) queue(c *conn, out []byte) {
	if c.state == dropped {
		return
	}
	if len(out) > maxBacklog {
		s.reject(c, "too much unsent output")
		return
	}
	c.out = out
	if !c.listed {
		c.listed = true
		s.unflushed = append(s.unflushed, c)
	}
}

// release lets the first size bytes of a connection's output be sent.
func (s *Server) release(c *conn, size int) {
	c.released, c.syncing = size, 0
	s.recordAnswers(c)
	if !c.sending {
		c.writable.Signal()
	}
}

// answer sends short replies from the reader, which saves waking the writer.
// Long ones could keep the reader from the client's pings.
func (s *Server) answer(c *conn) {
	if c.sending || len(c.out) > keptBuffer || c.insert != nil {
		return
	}
	c.sending = true // keeps flush from waking the writer
	s.flush()
	s.sendReleased(c)
	if c.released > 0 || c.state != open {
		c.writable.Signal()
	}
}

func (s *Server) writeOutput(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c.state != dropped {
		switch {
		case c.released > 0 && !c.sending:
			s.sendReleased(c)
		case c.state == finishing && len(c.out) == 0 && !c.sending:
			s.drop(c)
		default:
			c.writable.Wait()
		}
	}
}

// sendReleased gives up the lock while it writes.
func (s *Server) sendReleased(c *conn) {
	c.sending = true
	defer func() { c.sending = false }()
	if c.released == 0 || c.state == dropped {
		return
	}
	out, long := c.takeReleased()
	c.drained.Signal()

	s.mu.Unlock()
	var err error
	if long == nil {
		_, err = socketWriter{s, c}.Write(out)
	} else {
		err = long.write(socketWriter{s, c}, out)
	}
	s.mu.Lock()

	if err != nil {
		s.drop(c)
	} else if cap(out) <= keptBuffer {
		c.spare = out
	}
}

// takeReleased removes the output that may be sent, with its insert if it has one.
func (c *conn) takeReleased() (out []byte, long *insert) {
	out = c.out[:c.released]
	c.out, c.spare, c.released = append(c.spare[:0], c.out[c.released:]...), nil, 0
	for i := range c.unanswered {
		c.unanswered[i].end -= len(out)
	}
	switch {
	case c.insert == nil:
	case c.insert.offset < len(out):
		long, c.insert = c.insert, nil
	default:
		c.insert.offset -= len(out)
	}
	return out, long
}

// write sends out with the insert in its place.
func (long *insert) write(to io.Writer, out []byte) error {
	buffered := bufio.NewWriterSize(to, keptBuffer) // Flush reports the first error
	_, _ = buffered.Write(out[:long.offset])
	for _, piece := range long.pieces {
		_, _ = buffered.Write(piece)
	}
	_, _ = buffered.Write(out[long.offset:])
	return buffered.Flush()
}

// socketWriter keeps a session alive while its client takes long output. A
// client that asks for much and then pings would otherwise expire: its ping
// waits behind requests that the server has paused until that output is taken.
type socketWriter struct {
	server *Server
	conn   *conn
}

func (w socketWriter) Write(p []byte) (int, error) {
	c := w.conn
	if len(p) < keptBuffer {
		return c.socket.Write(p)
	}
	for piece := range slices.Chunk(p, keptBuffer) {
		if _, err := c.socket.Write(piece); err != nil {
			return 0, err
		}
		w.server.mu.Lock()
		if c.paused && c.session != nil {
			c.session.lastHeard = time.Now()
		}
		w.server.mu.Unlock()
	}
	return len(p), nil
}
