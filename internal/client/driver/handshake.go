package driver

import (
	"errors"
	"fmt"
	"time"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	maxConnectResponse = 128
	maxHandshakeReply  = 4 << 10
)

// greet runs the whole handshake on behalf of the zk.Conn, so that credentials
// precede every request and one deadline covers it all.
func (l *Link) greet(connectRequest []byte) {
	err := l.handshake(connectRequest)
	if l.ready = err == nil; l.ready {
		return
	}
	_ = l.Close()
	c := l.owner
	if err = explainRefusal(err); c.hopeless(l.Server, err) {
		err = zkconn.Because(zkconn.ErrAuthFailed, "%w", err)
	}
	if errors.Is(err, zkconn.ErrSessionExpired) || zkconn.ClassOf(err) == zkconn.Fatal {
		c.kill()
		c.handler.Ended(fmt.Errorf("%s: %w", l.Server, err))
		return
	}
	c.failed(l.Server, err)
}

func (l *Link) handshake(connectRequest []byte) error {
	if err := l.SetDeadline(l.handshakeDeadline); err != nil {
		return err
	}
	if err := l.shakeHandsTLS(); err != nil {
		return err
	}
	if err := l.openSession(connectRequest); err != nil {
		return err
	}
	if login := l.owner.config.SASL; login != nil {
		if err := l.logIn(*login); err != nil {
			return err
		}
	}
	for _, credential := range l.owner.config.Credentials {
		auth := wire.Op{Code: wire.OpAuth, Scheme: credential.Scheme, Data: credential.Secret}
		if _, err := l.ask(wire.XidAuth, auth); err != nil {
			return fmt.Errorf("credentials of scheme %q: %w", credential.Scheme, err)
		}
	}
	if l.owner.lastReady.IsZero() {
		if err := l.vetServer(); err != nil {
			return err
		}
	}
	return l.SetDeadline(time.Time{})
}

func (l *Link) openSession(connectRequest []byte) error {
	var request wire.ConnectRequest
	decoder := wire.Decoder(connectRequest)
	decoder.ConnectRequest(&request)
	// The zk.Conn has seen none of our replies, and a server that is behind them must refuse us.
	request.LastZxidSeen = l.owner.lastZxid
	request.ReadOnly.Present = true

	l.Opened, l.Resumed = time.Now(), request.SessionID != 0
	if _, err := l.Conn.Write(framed(func(c *wire.Codec) { c.ConnectRequest(&request) })); err != nil {
		return err
	}
	frame, err := wire.ReadFrame(l.in, nil, maxConnectResponse)
	if err != nil {
		return fmt.Errorf("no ZooKeeper handshake: %w", err)
	}
	var response wire.ConnectResponse
	decoder = wire.Decoder(frame)
	if decoder.ConnectResponse(&response); decoder.Err() != nil {
		return fmt.Errorf("no ZooKeeper handshake: %w", decoder.Err())
	}
	if response.SessionID == 0 || response.TimeoutMillis <= 0 {
		if !l.Resumed {
			return errors.New("the server granted no session")
		}
		return zkconn.ErrSessionExpired
	}
	l.SessionID, l.Timeout = response.SessionID, time.Duration(response.TimeoutMillis)*time.Millisecond
	l.owner.timeout = l.Timeout
	// Even if the rest fails, the zk.Conn learns of the session and resumes it.
	l.forDriver = framed(func(c *wire.Codec) { c.ConnectResponse(&response) })
	return nil
}

// vetServer refuses a server that is too old, and keeps a new session from
// reading older state than its predecessor saw.
func (l *Link) vetServer() error {
	_, err := l.ask(FirstXid, wire.Op{Code: wire.OpSync, Path: "/"}, wire.Op{Code: wire.OpGetEphemerals, Path: "/"})
	if errors.Is(err, zkconn.ErrUnsupported) {
		return zkconn.Because(err, "ZooKeeper 3.6 or later is required")
	}
	return err
}

// ask sends requests together and returns the result of the last.
func (l *Link) ask(xid int32, ops ...wire.Op) (wire.Result, error) {
	var frames []byte
	for _, op := range ops {
		frames = append(frames, framed(func(c *wire.Codec) {
			c.RequestHeader(&wire.RequestHeader{Xid: xid, Op: op.Code})
			c.Op(&op)
		})...)
	}
	if _, err := l.Conn.Write(frames); err != nil {
		return wire.Result{}, err
	}
	var result wire.Result
	for _, op := range ops {
		frame, err := wire.ReadFrame(l.in, nil, maxHandshakeReply)
		if err != nil {
			return result, err
		}
		var header wire.ReplyHeader
		reply := wire.Decoder(frame)
		if reply.ReplyHeader(&header); header.Err.Transient() {
			return result, zkconn.ErrConnectionLost
		} else if header.Err != wire.OK {
			return result, FromCode(header.Err)
		}
		result = wire.Result{Code: op.Code}
		if reply.Result(&result); reply.Err() != nil {
			return result, reply.Err()
		}
	}
	return result, nil
}
