package faults

import (
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/zkrecipes/zkrecipes/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const testSession = 42

// rig is a client and a server that acknowledges everything, joined by a link.
type rig struct {
	client, server   net.Conn
	applied, replies chan int32 // xids; each closes when its side sees the end
}

func frame(encode func(*wire.Codec)) []byte {
	var out wire.Codec
	start := out.BeginFrame()
	encode(&out)
	out.EndFrame(start)
	return out.Bytes()
}

func readXids(c net.Conn, each func(xid int32)) {
	for {
		body, err := wire.ReadFrame(c, nil, wire.MaxFrame)
		if err != nil {
			return
		}
		var xid int32
		in := wire.Decoder(body)
		in.Int32(&xid)
		each(xid)
	}
}

// dial sends a handshake, which both sides record as xid 0.
func dial(t *testing.T, link *Link) *rig {
	client, server := net.Pipe()
	r := &rig{client, link.Wrap(server), make(chan int32, 16), make(chan int32, 16)}
	t.Cleanup(link.Cut)
	go func() {
		defer close(r.applied)
		defer r.server.Close()
		readXids(r.server, func(xid int32) {
			r.applied <- xid
			reply := frame(func(out *wire.Codec) {
				if xid == 0 {
					out.ConnectResponse(&wire.ConnectResponse{SessionID: testSession, Password: []byte("pw")})
				} else {
					out.ReplyHeader(&wire.ReplyHeader{Xid: xid})
				}
			})
			for i := range reply { // frames need not arrive whole
				_, _ = r.server.Write(reply[i : i+1])
			}
		})
	}()
	go func() {
		defer close(r.replies)
		readXids(client, func(xid int32) { r.replies <- xid })
	}()
	_, _ = client.Write(frame(func(out *wire.Codec) { out.ConnectRequest(&wire.ConnectRequest{}) }))
	synctest.Wait()
	return r
}

// create pipelines one transaction for each path, numbered from 1.
func (r *rig) create(paths ...string) {
	var stream []byte
	for i, path := range paths {
		stream = append(stream, frame(func(out *wire.Codec) {
			out.RequestHeader(&wire.RequestHeader{Xid: int32(i + 1), Op: wire.OpMulti})
			out.MultiOp(&wire.Op{Code: wire.OpCreate, Path: "/zookeeper/receipt/b"})
			out.MultiOp(&wire.Op{Code: wire.OpCreate, Path: path})
			out.EndMulti()
		})...)
	}
	_, _ = r.client.Write(stream)
}

const end = -100

// seen returns what has arrived since the last call.
func seen(xids chan int32) (got []int32) {
	synctest.Wait()
	for {
		select {
		case xid, open := <-xids:
			if !open {
				return append(got, end)
			}
			got = append(got, xid)
		default:
			return got
		}
	}
}

func inBubble(t *testing.T, test func(*testing.T, *Link)) {
	synctest.Test(t, func(t *testing.T) { test(t, new(Link)) })
}

func TestHealthyLinkPassesAndCounts(t *testing.T) {
	inBubble(t, func(t *testing.T, link *Link) {
		r := dial(t, link)
		r.create("/a", "/b")
		require.Equal(t, []int32{0, 1, 2}, seen(r.replies))
		_, err := r.server.Write(frame(func(out *wire.Codec) { out.ReplyHeader(&wire.ReplyHeader{Xid: wire.XidEvent}) }))
		require.NoError(t, err)

		id, password := link.Credentials()
		require.EqualValues(t, testSession, id)
		require.Equal(t, "pw", string(password))
		require.Equal(t, []int{1, 2, 1}, []int{link.Connections(), link.Requests(), link.Events()})
	})
}

func TestLostReplyWasApplied(t *testing.T) {
	for _, delay := range []time.Duration{0, time.Second} {
		inBubble(t, func(t *testing.T, link *Link) {
			link.SetDelay(delay)
			r := dial(t, link)
			lost := link.LoseReply(Creates("/b"))
			r.create("/a", "/b")
			<-lost
			require.Equal(t, []int32{0, 1, 2, end}, seen(r.applied))
			require.Equal(t, []int32{0, 1, end}, seen(r.replies))
		})
	}
}

func TestCutBeforeSparesTheServer(t *testing.T) {
	inBubble(t, func(t *testing.T, link *Link) {
		r := dial(t, link)
		cut := link.CutBefore(Creates("/b"))
		r.create("/a", "/b", "/c")
		<-cut
		require.Equal(t, []int32{0, 1, end}, seen(r.applied))
	})
}

func TestHoldKeepsOrderAndCatchesARequestOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, link *Link) {
		r := dial(t, link)
		first, second := link.Hold(Creates("/b")), link.Hold(Creates("/b"))
		r.create("/a", "/b", "/c", "/b")
		<-first.Arrived()
		require.Equal(t, []int32{0, 1}, seen(r.applied))
		first.Release()
		require.Equal(t, []int32{2, 3}, seen(r.applied))
		second.Release()
		require.Equal(t, []int32{4}, seen(r.applied))
	})
}

func TestBlackholeHidesBytesAndCloses(t *testing.T) {
	inBubble(t, func(t *testing.T, link *Link) {
		serverLeaves, clientLeaves, idle := dial(t, link), dial(t, link), dial(t, link)
		link.Blackhole()
		late := dial(t, link)
		serverLeaves.create("/a")
		require.Equal(t, []int32{0}, seen(serverLeaves.applied))
		require.NoError(t, serverLeaves.server.Close())
		require.NoError(t, clientLeaves.client.Close())
		require.Equal(t, []int32{0}, seen(serverLeaves.replies))
		require.Equal(t, []int32{0}, seen(clientLeaves.applied))
		require.Empty(t, seen(late.applied))

		link.Heal()
		require.Equal(t, []int32{end}, seen(serverLeaves.replies))
		require.Equal(t, []int32{end}, seen(clientLeaves.applied))
		require.Equal(t, []int32{end}, seen(late.replies))
		idle.create("/a")
		require.Equal(t, []int32{0, 1}, seen(idle.replies))
	})
}

func TestOneWayBlackhole(t *testing.T) {
	inBubble(t, func(t *testing.T, link *Link) {
		r := dial(t, link)
		link.BlackholeReplies()
		r.create("/a")
		require.Equal(t, []int32{0, 1}, seen(r.applied))
		require.Equal(t, []int32{0}, seen(r.replies))
	})
}

func TestRefuseLastsUntilHeal(t *testing.T) {
	inBubble(t, func(t *testing.T, link *Link) {
		r := dial(t, link)
		link.Refuse()
		require.Equal(t, []int32{0, end}, seen(r.replies))
		require.Equal(t, []int32{end}, seen(dial(t, link).replies))
		link.Heal()
		require.Equal(t, []int32{0}, seen(dial(t, link).replies))
	})
}

func TestPausedHandshakeResumes(t *testing.T) {
	inBubble(t, func(t *testing.T, link *Link) {
		resume := link.PauseHandshakes()
		r := dial(t, link)
		require.Empty(t, seen(r.applied))
		resume()
		require.Equal(t, []int32{0}, seen(r.replies))
	})
}

func TestPipelinedRequestsShareTheDelayAndCloseFollows(t *testing.T) {
	inBubble(t, func(t *testing.T, link *Link) {
		r := dial(t, link)
		link.SetDelay(time.Second)
		r.create("/a", "/b", "/c")
		time.Sleep(time.Second - time.Nanosecond)
		require.NoError(t, r.server.Close())
		require.Equal(t, []int32{0}, seen(r.replies))
		time.Sleep(time.Nanosecond)
		require.Equal(t, []int32{1, 2, 3, end}, seen(r.replies))
	})
}

func TestProxyPassesFourLetterWords(t *testing.T) {
	backend, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer backend.Close()
	go func() {
		if c, err := backend.Accept(); err == nil {
			_, _ = io.CopyN(c, c, 4)
			_ = c.Close()
		}
	}()
	proxy, err := NewProxy(backend.Addr().String())
	require.NoError(t, err)
	defer proxy.Close()

	c, err := net.Dial("tcp", proxy.Addr())
	require.NoError(t, err)
	defer c.Close()
	_, err = io.WriteString(c, "ruok")
	require.NoError(t, err)
	echo, err := io.ReadAll(c)
	require.NoError(t, err)
	require.Equal(t, "ruok", string(echo))
}
