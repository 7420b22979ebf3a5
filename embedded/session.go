package embedded

import (
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes/internal/server/store"
	"github.com/zkrecipes/zkrecipes/internal/wire"
)

const (
	passwordSize = 16
	serverID     = 1
)

type session struct {
	store.Session
	lastHeard time.Time
	conn      *conn
}

// firstSessionID has ZooKeeper's shape: the server's number, 40 bits of the
// clock, and room to count.
func firstSessionID(now time.Time) int64 {
	return serverID<<56 | now.UnixMilli()&(1<<40-1)<<16
}

func (s *Server) handshake(c *conn, frame []byte, now time.Time) {
	var request wire.ConnectRequest
	in := wire.Decoder(frame)
	in.ConnectRequest(&request)
	if in.Err() != nil {
		s.reject(c, "malformed handshake")
		return
	}
	if request.LastZxidSeen > s.tree.Zxid() {
		s.reject(c, "the client has seen a later zxid than this server")
		return
	}

	response := wire.ConnectResponse{Password: make([]byte, passwordSize)}
	response.ReadOnly.Present = request.ReadOnly.Present
	if sess := s.sessionFor(&request); sess != nil {
		asked := time.Duration(request.TimeoutMillis) * time.Millisecond
		s.attach(c, sess, min(max(asked, s.minTimeout), s.maxTimeout), now)
		response.SessionID, response.TimeoutMillis, response.Password = sess.ID, sess.TimeoutMillis, sess.Password
	}
	out := wire.Encoder(c.out)
	start := out.BeginFrame()
	out.ConnectResponse(&response)
	s.send(c, &out, start)
	if c.session == nil {
		s.finish(c)
	}
}

// sessionFor returns nil if the client's session has ended or its password is wrong.
func (s *Server) sessionFor(request *wire.ConnectRequest) *session {
	if request.SessionID == 0 {
		return s.openSession()
	}
	sess := s.sessions[request.SessionID]
	if sess == nil {
		return nil
	}
	// ZooKeeper does this before it looks at the password.
	if sess.conn != nil {
		s.drop(sess.conn)
	}
	if subtle.ConstantTimeCompare(request.Password, sess.Password) != 1 {
		return nil
	}
	return sess
}

func (s *Server) openSession() *session {
	s.lastSession++
	sess := &session{Session: store.Session{ID: s.lastSession, Password: make([]byte, passwordSize)}}
	rand.Read(sess.Password)
	s.sessions[sess.ID] = sess
	s.tree.OpenSession()
	s.logSession("session opened", sess)
	return sess
}

func (s *Server) attach(c *conn, sess *session, timeout time.Duration, now time.Time) {
	c.session, c.caller.Session = sess, sess.ID
	c.caller.Subject = verifiedSubject(c.encrypted)
	c.last.zxid = s.tree.Zxid()
	sess.conn, sess.lastHeard, sess.TimeoutMillis = c, now, int32(timeout.Milliseconds())
	_ = c.socket.SetDeadline(time.Time{})
	s.journal.sessionChanged(sess.ID)
	s.timers.runBy(s.expiry(sess))
}

func (s *Server) expiry(sess *session) time.Time {
	timeout := time.Duration(sess.TimeoutMillis) * time.Millisecond
	// Rounding a duration, unlike a time, keeps the monotonic clock.
	return s.started.Add((sess.lastHeard.Sub(s.started) + timeout + s.tick).Truncate(s.tick))
}

func (s *Server) expire(sess *session) {
	if sess.conn != nil {
		s.drop(sess.conn)
	}
	s.endSession(sess, "session expired")
}

func (s *Server) endSession(sess *session, message string) {
	delete(s.sessions, sess.ID)
	s.journal.sessionChanged(sess.ID)
	s.publish(s.tree.EndSession(sess.ID))
	s.logSession(message, sess)
}

func (s *Server) logSession(message string, sess *session) {
	if entry := s.log.Check(zap.InfoLevel, message); entry != nil {
		entry.Write(zap.String("session", fmt.Sprintf("%#x", sess.ID)))
	}
}
