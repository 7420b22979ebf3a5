package ensemble

import (
	"context"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
)

func TestMain(m *testing.M) { zktest.Main(m) }

// answering starts a server that gives one answer to any word, or none if it is empty.
func answering(t *testing.T, text string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		_, _ = io.ReadFull(conn, make([]byte, 4))
		_, _ = io.WriteString(conn, text)
		if text == "" {
			<-t.Context().Done()
		}
	}()
	return listener.Addr().String()
}

func TestEachServerGetsItsOwnAnswer(t *testing.T) {
	servers, err := Check(zktest.Context(t), strings.Join([]string{
		answering(t, "Zookeeper version: 3.9.2-abc, built on today\nLatency min/avg/max: 0/1.5/20\nConnections: 7\nZxid: 0x200000010\nMode: leader\n"),
		answering(t, "Zxid: 0x20000000d\nMode: follower\n"),
		answering(t, "Zxid: 0x100000099\nMode: observer\n"),
		answering(t, "This ZooKeeper instance is not currently serving requests\n"),
		answering(t, "srvr is not executed because it is not in the whitelist.\n"),
		answering(t, "HTTP/1.1 400 Bad Request\r\n"),
	}, ",")+"/app", Options{Timeout: zktest.Patience})
	require.NoError(t, err)
	require.Len(t, servers, 6)
	assert.Equal(t, Server{
		Address: servers[0].Address, RoundTrip: servers[0].RoundTrip,
		Role: "leader", Version: "3.9.2-abc", Zxid: 0x200000010, Latency: 1500 * time.Microsecond, MaxLatency: 20 * time.Millisecond, Connections: 7,
	}, servers[0])
	assert.Equal(t, []int64{3, 16, -1}, []int64{servers[1].Lag, servers[2].Lag, servers[3].Lag})
	assert.ErrorIs(t, servers[3].Err, ErrNotServing)
	assert.ErrorIs(t, servers[4].Err, ErrNotAllowed)
	assert.ErrorContains(t, servers[5].Err, "not ZooKeeper")
}

func TestASilentServerIsGivenUp(t *testing.T) {
	servers, err := Check(zktest.Context(t), answering(t, ""), Options{Timeout: 50 * time.Millisecond})
	require.NoError(t, err)
	assert.ErrorIs(t, servers[0].Err, context.DeadlineExceeded)
}

func TestARunningServerIsUnderstood(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	session, err := env.DirectClient().Session(ctx)
	require.NoError(t, err)
	servers, err := Check(ctx, env.Addr(), Options{Timeout: zktest.Patience})
	require.NoError(t, err)
	assert.True(t, servers[0].Serving(), servers[0].Err)
	assert.Positive(t, servers[0].Nodes)
	assert.Positive(t, servers[0].Connections)
	if env.Real() {
		clients, err := Clients(ctx, env.Addr(), Options{Timeout: zktest.Patience})
		require.NoError(t, err)
		assert.Regexp(t, `^127\.0\.0\.1:\d+$`, clients[session.ID()])
	}
}

func FuzzAnAnswerIsAServerOrAnError(f *testing.F) {
	f.Add("Latency min/avg/max: 0/1.5/20\nZxid: 0x1\nMode: leader\n")
	f.Fuzz(func(t *testing.T, text string) {
		server, err := parseServer(text)
		require.Equal(t, err == nil, server.Role != "")
	})
}
