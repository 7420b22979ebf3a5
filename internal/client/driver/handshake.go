package driver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	passwordSize       = 16
	maxConnectResponse = 128
	maxHandshakeReply  = 64 << 10
)

func (c *Conn) connectRequest() wire.ConnectRequest {
	request := wire.ConnectRequest{
		LastZxidSeen:  c.lastZxid, // a server that is behind our replies must refuse us
		TimeoutMillis: int32(c.timeout.Milliseconds()),
		SessionID:     c.granted.SessionID,
		Password:      c.granted.Password,
		ReadOnly:      wire.OptionalBool{Present: true},
	}
	if request.SessionID == 0 {
		request.Password = make([]byte, passwordSize)
	}
	return request
}

// openSession asks for a session. If ctx ends first, it takes that back.
func (l *Link) openSession(ctx context.Context, request wire.ConnectRequest) error {
	l.Resumed = request.SessionID != 0
	l.withdraw = func() { _ = l.Close() }
	if !l.Resumed {
		// The server reads this right behind the request, however late it wakes up.
		l.withdraw = sync.OnceFunc(l.closeSession)
	}
	if _, err := l.Conn.Write(framed(func(c *wire.Codec) { c.ConnectRequest(&request) })); err != nil {
		return err
	}
	stop := context.AfterFunc(ctx, l.withdraw)
	defer stop()

	frame, err := wire.ReadFrame(l.in, nil, maxConnectResponse)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return errSilent
	} else if err != nil {
		return fmt.Errorf("no ZooKeeper handshake: %w", err)
	}
	decoder := wire.Decoder(frame)
	decoder.ConnectResponse(&l.granted)
	l.SessionID, l.Timeout = l.granted.SessionID, time.Duration(l.granted.TimeoutMillis)*time.Millisecond
	switch {
	case decoder.Err() != nil:
		return fmt.Errorf("no ZooKeeper handshake: %w", decoder.Err())
	case l.SessionID != 0 && l.Timeout > 0:
		return nil
	case l.Resumed:
		return zkconn.ErrSessionExpired
	}
	return errors.New("granted no session")
}

func (l *Link) closeSession() { l.write(request(FirstXid, wire.Op{Code: wire.OpClose})) }

// discard closes a link that lost to another, and a session that it created.
func (l *Link) discard() {
	l.withdraw()
	// Closing with the reply unread would reset the connection, and could lose our request.
	_, _ = io.CopyN(io.Discard, l.in, maxHandshakeReply)
	_ = l.Close()
}

// prepare makes a link that has the session ready for requests, or closes it.
func (l *Link) prepare() error {
	err := l.authenticate()
	if err == nil && l.owner.lastReady.IsZero() {
		err = l.vetServer()
	}
	if err == nil && l.owner.newerEvent {
		// Before 3.9 an event has no zxid, so a server that is behind it takes us. A
		// waiter whom the event made a holder would miss what the last holder wrote.
		_, err = l.ask(FirstXid, wire.Op{Code: wire.OpSync, Path: "/"})
	}
	if err == nil {
		err = l.SetDeadline(time.Time{})
	}
	if err != nil {
		_ = l.Close()
		return err
	}
	l.ready = true
	l.noteBytes()
	return nil
}

// authenticate sends the credentials, which must precede every request.
func (l *Link) authenticate() error {
	config, deadline := &l.owner.config, time.Now().Add(l.owner.attemptLimit())
	if err := l.SetDeadline(deadline); err != nil {
		return err
	}
	if config.SASL != nil {
		ctx, cancel := context.WithDeadline(l.owner.alive, deadline)
		defer cancel()
		if err := l.logIn(ctx, config.SASL); err != nil {
			return err
		}
	}
	for _, credential := range config.Credentials {
		auth := wire.Op{Code: wire.OpAuth, Scheme: credential.Scheme, Data: credential.Secret}
		if _, err := l.ask(wire.XidAuth, auth); err != nil {
			return fmt.Errorf("credentials of scheme %q: %w", credential.Scheme, err)
		}
	}
	return nil
}

// ask sends a request of the handshake and returns its result.
func (l *Link) ask(xid int32, op wire.Op) (wire.Result, error) {
	result := wire.Result{Code: op.Code}
	if _, err := l.Conn.Write(request(xid, op)); err != nil {
		return result, err
	}
	header, body, err := l.readReply()
	if err != nil {
		return result, err
	}
	if header.Err != wire.OK {
		return result, handshakeError(header.Err)
	}
	body.Result(&result)
	return result, body.Err()
}

func (l *Link) readReply() (header wire.ReplyHeader, body wire.Codec, err error) {
	frame, err := wire.ReadFrame(l.in, nil, maxHandshakeReply)
	if err != nil {
		return header, body, err
	}
	body = wire.Decoder(frame)
	body.ReplyHeader(&header)
	return header, body, body.Err()
}

func handshakeError(code wire.ErrCode) error {
	if code.Transient() || code == wire.ErrThrottled {
		return fmt.Errorf("is too busy or lost its leader: it answered with code %d", code)
	}
	return FromCode(code)
}
