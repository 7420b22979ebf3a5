// Package memconn is a buffered network connection in memory. It blocks only in
// ways that testing/synctest counts as durable.
package memconn

import (
	"bytes"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// window is how many unread bytes make a writer wait.
const window = 256 << 10

// Pipe returns the two ends of a connection. As with TCP, what was written
// before a Close can still be read at the other end. Concurrent writes never
// interleave: each is taken whole or not at all.
func Pipe() (net.Conn, net.Conn) {
	there, back := newStream(), newStream()
	return &conn{in: back, out: there}, &conn{in: there, out: back}
}

type conn struct{ in, out *stream }

// stream carries bytes in one direction.
type stream struct {
	mu             sync.Mutex
	changed        sync.Cond
	unread         bytes.Buffer
	reader, writer end
}

type end struct {
	closed   bool
	deadline time.Time
	alarm    *time.Timer
}

func newStream() *stream {
	s := &stream{}
	s.changed.L = &s.mu
	return s
}

func (e *end) err() error {
	switch {
	case e.closed:
		return net.ErrClosed
	case !e.deadline.IsZero() && !time.Now().Before(e.deadline):
		return os.ErrDeadlineExceeded
	}
	return nil
}

func (c *conn) Read(p []byte) (int, error) {
	s := c.in
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		switch err := s.reader.err(); {
		case err != nil:
			return 0, err
		case s.unread.Len() > 0 || len(p) == 0:
			s.changed.Broadcast()
			return s.unread.Read(p)
		case s.writer.closed:
			return 0, io.EOF
		case s.unread.Cap() > window:
			s.unread = bytes.Buffer{}
		}
		s.changed.Wait()
	}
}

func (c *conn) Write(p []byte) (int, error) {
	s := c.out
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		switch err := s.writer.err(); {
		case err != nil:
			return 0, err
		case s.reader.closed:
			return 0, io.ErrClosedPipe
		case s.unread.Len() < window:
			s.changed.Broadcast()
			return s.unread.Write(p)
		}
		s.changed.Wait()
	}
}

func (c *conn) Close() error {
	c.in.close(&c.in.reader)
	c.out.close(&c.out.writer)
	return nil
}

func (s *stream) close(e *end) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e.closed = true
	if e.alarm != nil {
		e.alarm.Stop()
	}
	s.changed.Broadcast()
}

func (c *conn) SetReadDeadline(t time.Time) error  { return c.in.setDeadline(&c.in.reader, t) }
func (c *conn) SetWriteDeadline(t time.Time) error { return c.out.setDeadline(&c.out.writer, t) }

func (c *conn) SetDeadline(t time.Time) error {
	if err := c.SetReadDeadline(t); err != nil {
		return err
	}
	return c.SetWriteDeadline(t)
}

func (s *stream) setDeadline(e *end, t time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.closed {
		return net.ErrClosed
	}
	e.deadline = t
	switch {
	case t.IsZero():
		if e.alarm != nil {
			e.alarm.Stop()
		}
	case e.alarm == nil:
		e.alarm = time.AfterFunc(time.Until(t), s.wake)
	default:
		e.alarm.Reset(time.Until(t))
	}
	return nil
}

func (s *stream) wake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changed.Broadcast()
}

// Both ends claim to be on loopback, which is what an ip ACL then sees.
func (c *conn) LocalAddr() net.Addr  { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }
func (c *conn) RemoteAddr() net.Addr { return c.LocalAddr() }
