package faults

import (
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/internal/wire"
)

const (
	testRate = 100_000
	testSize = 1_000_000
)

func limitedPipe(t *testing.T, delay time.Duration) (link *Link, client, server net.Conn) {
	link = new(Link)
	link.SetBandwidth(testRate)
	link.SetDelay(delay)
	t.Cleanup(link.Cut)
	client, server = net.Pipe()
	return link, client, link.Wrap(server)
}

// writeLargeFrame reports how long the write took.
func writeLargeFrame(c net.Conn) <-chan time.Duration {
	took := make(chan time.Duration, 1)
	go func() {
		start := time.Now()
		_, _ = c.Write(frame(func(out *wire.Codec) { out.Buffer(new(make([]byte, testSize-2*prefixSize))) }))
		took <- time.Since(start)
	}()
	return took
}

func TestBandwidthHoldsBackTheClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, client, server := limitedPipe(t, 0)
		start, took := time.Now(), writeLargeFrame(client)
		_, err := io.ReadFull(server, make([]byte, testSize))
		require.NoError(t, err)
		require.Equal(t, 10*time.Second, time.Since(start))
		require.Greater(t, <-took, 9*time.Second)
	})
}

func TestBandwidthHoldsBackTheServerWhileItsReplyTrickles(t *testing.T) {
	for _, delay := range []time.Duration{0, time.Second} {
		synctest.Test(t, func(t *testing.T) {
			_, client, server := limitedPipe(t, delay)
			start, took := time.Now(), writeLargeFrame(server)
			for second := range time.Duration(10) {
				_, err := io.ReadFull(client, make([]byte, testRate))
				require.NoError(t, err)
				require.Equal(t, delay+(second+1)*time.Second, time.Since(start))
			}
			require.Greater(t, <-took, 9*time.Second)
		})
	}
}

func TestLiftingTheBandwidthOrCuttingFreesAWaitingServer(t *testing.T) {
	for _, free := range []func(*Link){(*Link).Cut, func(l *Link) { l.SetBandwidth(0) }} {
		synctest.Test(t, func(t *testing.T) {
			link, client, server := limitedPipe(t, 0)
			took := writeLargeFrame(server)
			go func() { _, _ = io.Copy(io.Discard, client) }()
			time.Sleep(time.Second)
			free(link)
			require.Less(t, <-took, 1100*time.Millisecond)
		})
	}
}

// A lower bound on time is one that no load can break.
func TestProxyKeepsToTheBandwidth(t *testing.T) {
	backend, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer backend.Close()
	proxy, err := NewProxy(backend.Addr().String())
	require.NoError(t, err)
	defer proxy.Close()
	proxy.SetBandwidth(10 * testSize)
	client, err := net.Dial("tcp", proxy.Addr())
	require.NoError(t, err)
	defer client.Close()
	server, err := backend.Accept()
	require.NoError(t, err)
	defer server.Close()

	for from, to := range map[net.Conn]net.Conn{client: server, server: client} {
		start := time.Now()
		writeLargeFrame(from)
		_, err = io.ReadFull(to, make([]byte, testSize))
		require.NoError(t, err)
		require.Greater(t, time.Since(start), 90*time.Millisecond)
	}
}
