package embedded

import (
	"bufio"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	testTimeout = 30 * time.Second
	longWait    = 2 * time.Minute
)

var openACL = zk.WorldACL(zk.PermAll)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func start(t testing.TB, opts ...Option) *Server {
	t.Helper()
	srv, err := Start(opts...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = srv.Close() })
	return srv
}

// inBubble runs a test against a server on a simulated clock.
func inBubble(t *testing.T, test func(*testing.T, *Server), opts ...Option) {
	synctest.Test(t, func(t *testing.T) { test(t, start(t, append(opts, WithoutListener())...)) })
}

// peer is a client that does nothing of its own accord, not even ping.
type peer struct {
	t          testing.TB
	conn       net.Conn
	in         *bufio.Reader
	session    wire.ConnectResponse
	xid        int32
	zxid       int64 // of the last reply
	events     []wire.Event
	eventZxids []int64 // of all events so far
}

func newPeer(t testing.TB, conn net.Conn) *peer {
	t.Cleanup(func() { _ = conn.Close() })
	return &peer{t: t, conn: conn, in: bufio.NewReaderSize(conn, 32<<10)}
}

func dial(t testing.TB, srv *Server) *peer {
	t.Helper()
	conn, err := srv.Dial(t.Context(), "", "")
	require.NoError(t, err)
	return newPeer(t, conn)
}

func dialTCP(t testing.TB, addr string) *peer {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	return newPeer(t, conn)
}

func connect(t testing.TB, srv *Server) *peer { return dial(t, srv).open(testTimeout) }

func (p *peer) open(timeout time.Duration) *peer {
	p.t.Helper()
	p.handshake(wire.ConnectRequest{TimeoutMillis: int32(timeout.Milliseconds())})
	require.NotZero(p.t, p.session.SessionID)
	return p
}

// resume leaves the session's id zero if the server refuses it.
func (p *peer) resume(old *peer) *peer {
	p.t.Helper()
	p.handshake(wire.ConnectRequest{
		LastZxidSeen: old.zxid, TimeoutMillis: old.session.TimeoutMillis,
		SessionID: old.session.SessionID, Password: old.session.Password,
	})
	p.zxid = old.zxid
	return p
}

func (p *peer) handshake(request wire.ConnectRequest) {
	p.t.Helper()
	p.write(frame(func(c *wire.Codec) { c.ConnectRequest(&request) }))
	in := wire.Decoder(p.readFrame())
	in.ConnectResponse(&p.session)
	require.NoError(p.t, in.Err())
}

func frame(body func(*wire.Codec)) []byte {
	var out wire.Codec
	start := out.BeginFrame()
	body(&out)
	out.EndFrame(start)
	return out.Bytes()
}

func requestFrame(xid int32, code wire.OpCode, body func(*wire.Codec)) []byte {
	return frame(func(c *wire.Codec) {
		c.RequestHeader(&wire.RequestHeader{Xid: xid, Op: code})
		body(c)
	})
}

func opBody(op wire.Op) func(*wire.Codec) { return func(c *wire.Codec) { c.Op(&op) } }

func multiBody(ops ...wire.Op) func(*wire.Codec) {
	return func(c *wire.Codec) {
		for i := range ops {
			c.MultiOp(&ops[i])
		}
		c.EndMulti()
	}
}

func (p *peer) write(bytes []byte) {
	p.t.Helper()
	_, err := p.conn.Write(bytes)
	require.NoError(p.t, err)
}

func (p *peer) readFrame() []byte {
	p.t.Helper()
	_ = p.conn.SetReadDeadline(time.Now().Add(longWait))
	body, err := wire.ReadFrame(p.in, nil, 2*maxBacklog)
	require.NoError(p.t, err)
	return body
}

func (p *peer) send(code wire.OpCode, body func(*wire.Codec)) {
	p.t.Helper()
	p.xid++
	p.write(requestFrame(p.xid, code, body))
}

// receive returns the next reply and keeps the events that precede it.
func (p *peer) receive() (wire.ReplyHeader, *wire.Codec) {
	p.t.Helper()
	for {
		var header wire.ReplyHeader
		in := wire.Decoder(p.readFrame())
		in.ReplyHeader(&header)
		if header.Xid != wire.XidEvent {
			p.zxid = max(p.zxid, header.Zxid)
			return header, &in
		}
		var event wire.Event
		in.Event(&event)
		p.events, p.eventZxids = append(p.events, event), append(p.eventZxids, header.Zxid)
	}
}

func (p *peer) call(code wire.OpCode, body func(*wire.Codec)) (wire.ErrCode, *wire.Codec) {
	p.t.Helper()
	p.send(code, body)
	header, in := p.receive()
	if code != wire.OpPing {
		require.Equal(p.t, p.xid, header.Xid)
	}
	return header.Err, in
}

// do puts the outcome in the result's Err.
func (p *peer) do(op wire.Op) wire.Result {
	p.t.Helper()
	outcome, in := p.call(op.Code, opBody(op))
	result := wire.Result{Code: op.Code, Err: outcome}
	if outcome == wire.OK {
		in.Result(&result)
	}
	require.NoError(p.t, in.Err())
	require.Empty(p.t, in.Bytes(), "after the reply to %+v", op)
	return result
}

func (p *peer) must(op wire.Op) wire.Result {
	p.t.Helper()
	result := p.do(op)
	require.Equal(p.t, wire.OK, result.Err, "%v %s", op.Code, op.Path)
	return result
}

func (p *peer) multi(code wire.OpCode, ops ...wire.Op) (results []wire.Result) {
	p.t.Helper()
	outcome, in := p.call(code, multiBody(ops...))
	require.Equal(p.t, wire.OK, outcome)
	for result := (wire.Result{}); in.MultiResult(&result); result = (wire.Result{}) {
		results = append(results, result)
	}
	require.NoError(p.t, in.Err())
	return results
}

// takeEvents returns the events of everything that the server has done so far.
func (p *peer) takeEvents() []wire.Event {
	p.t.Helper()
	p.must(wire.Op{Code: wire.OpPing})
	events := p.events
	p.events = nil
	return events
}

// readToEnd fails unless the server hangs up.
func (p *peer) readToEnd() []byte {
	p.t.Helper()
	_ = p.conn.SetReadDeadline(time.Now().Add(longWait))
	rest, err := io.ReadAll(p.in)
	require.False(p.t, errors.Is(err, os.ErrDeadlineExceeded), "the connection is still open")
	return rest
}

// requireSilence lets a second pass, so it belongs in a bubble.
func (p *peer) requireSilence() {
	p.t.Helper()
	require.NoError(p.t, p.conn.SetReadDeadline(time.Now().Add(time.Second)))
	_, err := p.in.Peek(1)
	require.ErrorIs(p.t, err, os.ErrDeadlineExceeded)
}

func (p *peer) has(path string) bool { return p.do(exists(path)).Err == wire.OK }

func (p *peer) children(path string) []string {
	return slices.Sorted(slices.Values(p.must(list(path)).Children))
}

func create(path string, mode zkconn.Mode) wire.Op {
	op := wire.Op{Code: wire.OpCreate2, Path: path, Mode: mode, ACL: openACL}
	if mode == zkconn.Container {
		op.Code = wire.OpCreateContainer
	} else if mode.HasTTL() {
		op.Code, op.TTLMillis = wire.OpCreateTTL, time.Hour.Milliseconds()
	}
	return op
}

func set(path string, data []byte) wire.Op {
	return wire.Op{Code: wire.OpSetData, Path: path, Data: data, Version: wire.AnyVersion}
}

func remove(path string) wire.Op {
	return wire.Op{Code: wire.OpDelete, Path: path, Version: wire.AnyVersion}
}

func get(path string) wire.Op    { return wire.Op{Code: wire.OpGetData, Path: path} }
func exists(path string) wire.Op { return wire.Op{Code: wire.OpExists, Path: path} }
func list(path string) wire.Op   { return wire.Op{Code: wire.OpGetChildren2, Path: path} }

func watchAll(path string) wire.Op {
	return wire.Op{Code: wire.OpAddWatch, Path: path, WatchKind: wire.WatchRecursive}
}

func login(secret string) wire.Op {
	return wire.Op{Code: wire.OpAuth, Scheme: "digest", Data: []byte(secret)}
}

func watching(op wire.Op) wire.Op {
	op.Watch = true
	return op
}

func event(what zkconn.EventType, path string) wire.Event {
	return wire.Event{Type: what, State: wire.StateConnected, Path: path}
}
