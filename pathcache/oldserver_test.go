package pathcache_test

import (
	"fmt"
	"math"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/internal/wire"
)

// A server without persistent watches is refused before any cache can depend on it.
func TestAServerOlderThan36IsRefused(t *testing.T) {
	for _, answersSync := range []bool{true, false} {
		t.Run(fmt.Sprint("answersSync=", answersSync), func(t *testing.T) {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			require.NoError(t, err)
			var server sync.WaitGroup
			defer server.Wait()
			defer listener.Close()
			server.Go(func() {
				for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
					serveAs35(conn, answersSync)
				}
			})
			_, err = zkrecipes.Connect(zktest.Context(t), listener.Addr().String())
			require.ErrorIs(t, err, zkrecipes.ErrUnsupported)
			require.ErrorContains(t, err, "ZooKeeper 3.6 or later is required")
		})
	}
}

// serveAs35 refuses a request that it does not know and hangs up. The refusal
// bypasses the request pipeline, so it can overtake the answer to a sync.
func serveAs35(conn net.Conn, answersSync bool) {
	defer conn.Close()
	send := func(encode func(*wire.Codec)) {
		out := wire.Encoder(nil)
		start := out.BeginFrame()
		encode(&out)
		out.EndFrame(start)
		_, _ = conn.Write(out.Bytes())
	}
	if _, err := wire.ReadFrame(conn, nil, math.MaxUint16); err != nil {
		return
	}
	send(func(c *wire.Codec) {
		c.ConnectResponse(&wire.ConnectResponse{TimeoutMillis: 10_000, SessionID: 1, Password: make([]byte, 16)})
	})
	for {
		frame, err := wire.ReadFrame(conn, nil, math.MaxUint16)
		if err != nil {
			return
		}
		var request wire.RequestHeader
		in := wire.Decoder(frame)
		in.RequestHeader(&request)
		if request.Op != wire.OpSync {
			send(func(c *wire.Codec) { c.ReplyHeader(&wire.ReplyHeader{Xid: request.Xid, Err: wire.ErrUnimplemented}) })
			return
		}
		if answersSync {
			send(func(c *wire.Codec) {
				c.ReplyHeader(&wire.ReplyHeader{Xid: request.Xid})
				c.Result(&wire.Result{Code: wire.OpSync, Path: "/"})
			})
		}
	}
}
