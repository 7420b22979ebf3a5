package embedded

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

func (s *Server) backlog() (size int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		size += len(c.out)
	}
	return size
}

func withBigNode(p *peer) *peer {
	p.must(create("/big", zkconn.Persistent))
	p.must(set("/big", make([]byte, 1_000_000)))
	return p
}

func TestFrameLimitIsExact(t *testing.T) {
	p := connect(t, start(t))
	overhead := len(requestFrame(1, wire.OpSetData, opBody(set("/", nil)))) - prefixSize
	data := bytes.Repeat([]byte{7}, wire.MaxFrame-overhead)
	p.must(set("/", data))
	require.Equal(t, data, p.must(get("/")).Data)
	p.send(wire.OpSetData, opBody(set("/", append(data, 0))))
	require.Empty(t, p.readToEnd())
}

func TestRequestMayArriveByteByByte(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *Server) {
		p := connect(t, srv)
		for _, b := range requestFrame(7, wire.OpSetData, opBody(set("/", make([]byte, 3*firstBuffer)))) {
			p.write([]byte{b})
			synctest.Wait()
		}
		header, _ := p.receive()
		require.Equal(t, wire.ReplyHeader{Xid: 7, Zxid: 2}, header)
	})
}

func TestMalformedBodyIsRefusedAndTheConnectionStays(t *testing.T) {
	srv := start(t)
	p := connect(t, srv)
	truncated := func(c *wire.Codec) { c.Int32(new(int32(1 << 30))) }
	for _, code := range []wire.OpCode{wire.OpGetData, wire.OpCreate, wire.OpMulti, wire.OpMultiRead, wire.OpSetWatches} {
		outcome, _ := p.call(code, truncated)
		require.Equal(t, wire.ErrMarshalling, outcome, code)
	}
	for _, code := range []wire.OpCode{wire.OpMulti, wire.OpMultiRead} {
		outcome, _ := p.call(code, multiBody(create("/a", zkconn.Persistent), get("/a")))
		require.Equal(t, wire.ErrMarshalling, outcome, code)
	}
	outcome, _ := p.call(wire.OpReconfig, truncated)
	require.Equal(t, wire.ErrReconfigDisabled, outcome)
	require.False(t, p.has("/a"))
}

func TestHopelessRequestIsAnsweredAndEndsTheConnection(t *testing.T) {
	srv := start(t)
	for code, want := range map[wire.OpCode]wire.ErrCode{
		999: wire.ErrUnimplemented, wire.OpAuth: wire.ErrAuthFailed, wire.OpSASL: wire.ErrAuthFailed,
	} {
		p := connect(t, srv)
		outcome, _ := p.call(code, opBody(wire.Op{Code: wire.OpAuth, Scheme: "host"}))
		require.Equal(t, want, outcome)
		require.Empty(t, p.readToEnd())
	}
}

func TestClientThatNeverShakesHandsIsDropped(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *Server) {
		began := time.Now()
		silent, halting := dial(t, srv), dial(t, srv)
		halting.write([]byte{0, 0, 0, 44, 0})
		require.Empty(t, silent.readToEnd())
		require.Empty(t, halting.readToEnd())
		require.Equal(t, peerTimeout, time.Since(began))
		require.Equal(t, Stats{Nodes: 4}, srv.Stats())
	})
}

func TestClientThatStopsReadingIsPausedAndLosesNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *Server) {
		slow := withBigNode(connect(t, srv))
		for range 100 {
			slow.send(wire.OpGetData, opBody(get("/big")))
		}
		synctest.Wait()
		require.Less(t, srv.backlog(), 2*pauseBacklog)
		require.True(t, connect(t, srv).has("/big"))
		for i := range int32(100) {
			header, _ := slow.receive()
			require.Equal(t, slow.xid-99+i, header.Xid)
		}
	})
}

func TestWatcherThatStopsReadingIsDropped(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *Server) {
		slow, writer := connect(t, srv), connect(t, srv)
		path := "/" + strings.Repeat("n", 100_000)
		writer.must(create(path, zkconn.Persistent))
		slow.must(watchAll("/"))
		for range maxBacklog/len(path) + 20 {
			writer.must(set(path, nil))
		}
		stats := srv.Stats()
		require.Equal(t, 1, stats.Connections)
		require.Zero(t, stats.Watches)
		require.Equal(t, 2, stats.Sessions)
	})
}

func TestEnormousReplyEndsTheConnection(t *testing.T) {
	srv := start(t)
	p := withBigNode(connect(t, srv))
	reads := make([]wire.Op, 50_000)
	for i := range reads {
		reads[i] = get("/big")
	}
	p.send(wire.OpMultiRead, multiBody(reads...))
	require.Empty(t, p.readToEnd())
	require.True(t, connect(t, srv).has("/big"))
}

// FuzzRequests sends any bytes after a handshake. The server must survive, and
// be left with nothing of the client once its session has ended.
func FuzzRequests(f *testing.F) {
	for seed := range uint64(20) {
		d := newDice(seed, "")
		stream := requestFrame(1, wire.OpSetWatches2, func(c *wire.Codec) {
			c.SetWatches(wire.OpSetWatches2, &wire.SetWatches{Exist: d.paths(), Recursive: d.paths()})
		})
		for range 8 {
			op := d.op()
			stream = append(stream, requestFrame(1, op.Code, opBody(op))...)
		}
		stream = append(stream, requestFrame(1, wire.OpMulti, multiBody(d.transaction()...))...)
		f.Add(append(stream, requestFrame(1, wire.OpMultiRead, multiBody(d.reads()...))...))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		inBubble(t, func(t *testing.T, srv *Server) {
			p := connect(t, srv)
			p.write(stream)
			_, err := io.Copy(io.Discard, p.conn)
			require.NoError(t, err)
			time.Sleep(testTimeout + time.Second)
			stats := srv.Stats()
			require.Equal(t, Stats{Nodes: stats.Nodes, EventsSent: stats.EventsSent}, stats)
			require.True(t, connect(t, srv).has("/zookeeper/config"))
		})
	})
}

func bigReads(count int) (reads []wire.Op) {
	for range count {
		reads = append(reads, get("/big"))
	}
	return reads
}

func TestReplyLongerThanTheBacklogArrivesWholeAndInOrder(t *testing.T) {
	for _, opts := range [][]Option{nil, {WithDataDir(t.TempDir())}} {
		inBubble(t, func(t *testing.T, srv *Server) {
			p, writer := withBigNode(connect(t, srv)), connect(t, srv)
			big := p.must(watching(get("/big"))).Data
			reads := append(bigReads(maxBacklog/len(big)+2), get("/missing"), wire.Op{Code: wire.OpGetChildren, Path: "/zookeeper"})
			p.send(wire.OpGetData, opBody(get("/")))
			p.send(wire.OpMultiRead, multiBody(reads...))
			p.send(wire.OpGetData, opBody(get("/big")))
			synctest.Wait()
			writer.must(set("/big", []byte("new")))

			header, _ := p.receive()
			require.Equal(t, p.xid-2, header.Xid)
			_, in := p.receive()
			require.Empty(t, p.events)
			var result wire.Result
			for range len(reads) - 2 {
				in.MultiResult(&result)
				require.True(t, bytes.Equal(big, result.Data))
			}
			in.MultiResult(&result)
			require.Equal(t, wire.ErrNoNode, result.Err)
			in.MultiResult(&result)
			require.ElementsMatch(t, []string{"config", "quota"}, result.Children)
			require.False(t, in.MultiResult(&result))
			require.NoError(t, in.Err())

			header, _ = p.receive()
			require.Equal(t, p.xid, header.Xid)
			require.Len(t, p.takeEvents(), 1)
		}, opts...)
	}
}

// Its pings wait behind requests that the server has put off.
func TestClientThatIsStillReadingKeepsItsSession(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *Server) {
		withBigNode(connect(t, srv))
		link := srv.NewLink()
		p := dialLink(t, link).open(time.Second)
		link.SetBandwidth(200_000)
		for _, read := range bigReads(6) {
			p.send(wire.OpGetData, opBody(read))
		}
		stop := make(chan struct{})
		defer close(stop)
		go func() {
			for {
				select {
				case <-time.After(300 * time.Millisecond):
					_, _ = p.conn.Write(requestFrame(wire.XidPing, wire.OpPing, opBody(wire.Op{Code: wire.OpPing})))
				case <-stop:
					return
				}
			}
		}()
		for last := int32(0); last != p.xid; {
			header, _ := p.receive()
			last = header.Xid
		}
	})
}
