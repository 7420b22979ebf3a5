package zkrecipes_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/lock"
)

func TestASilentServerCostsAMoment(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		n.mock("127.0.0.2:2181", staySilent)
		for _, servers := range []string{threeServers, "zk.test"} {
			for range 100 {
				client, err := n.tryConnect(300*time.Millisecond, servers)
				require.NoError(t, err)
				require.NoError(t, client.Close())
			}
			assert.Contains(t, n.takeDialed(), "127.0.0.2:2181")
		}
	})
}

func TestOverlappingAttemptsLeaveOneSession(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		for _, link := range n.links {
			link.SetDelay(time.Second)
		}
		client := n.connect(threeServers)
		require.Len(t, n.takeDialed(), 3)
		require.NoError(t, client.Sync(t.Context()))
		assert.EqualValues(t, 1, n.server.Stats().Sessions)
		assert.EqualValues(t, 1, n.server.Stats().Connections)
	})
}

func TestAServerThatWakesLateKeepsNoSession(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		thawed := make(chan struct{})
		var granted atomic.Bool
		// It serves all that it was sent, although its replies have nowhere to go.
		n.mock("127.0.0.2:2181", func(conn net.Conn) {
			requests, _ := io.ReadAll(conn)
			<-thawed
			server, err := n.server.Dial(t.Context(), "", "")
			if !assert.NoError(t, err) {
				return
			}
			defer server.Close()
			_, _ = server.Write(requests)
			_ = server.SetReadDeadline(time.Now().Add(time.Second / 2))
			if replies, _ := io.ReadAll(server); len(replies) > 0 {
				granted.Store(true)
			}
		})
		for range 50 {
			require.NoError(t, n.connect(threeServers).Close())
		}
		close(thawed)
		time.Sleep(time.Second)
		require.True(t, granted.Load())
		assert.Zero(t, n.server.Stats().Sessions)
	})
}

func TestASessionIsResumedOnceWhenEveryServerIsSlow(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		client := n.connect(threeServers)
		session, err := client.Session(t.Context())
		require.NoError(t, err)
		for _, link := range n.links {
			link.SetDelay(700 * time.Millisecond)
			link.Cut()
		}
		time.Sleep(3 * time.Second)
		require.Equal(t, zkrecipes.Connected, client.State())
		assert.LessOrEqual(t, len(n.takeDialed()), 1+3)

		time.Sleep(time.Minute)
		assert.Empty(t, n.takeDialed(), "no other attempt takes the session away")
		assert.NoError(t, session.Context().Err())
	})
}

func TestNoHoldIsLostWhenOneAddressOfANameFreezes(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		var holds []*lock.Hold
		for i := range 100 {
			hold, err := lock.New(n.connect("zk.test"), fmt.Sprint("/lock", i)).Acquire(t.Context())
			require.NoError(t, err)
			holds = append(holds, hold)
		}
		require.Contains(t, n.takeDialed(), "127.0.0.2:2181")
		n.links["127.0.0.2:2181"].Blackhole()
		time.Sleep(time.Minute)
		for _, hold := range holds {
			require.NoError(t, hold.Context().Err())
		}
		assert.NotContains(t, n.takeDialed(), "127.0.0.2:2181", "a client remembers which server failed it")
	})
}

func TestASilentServerDelaysAResumeByAMoment(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		n.resolveTo("127.0.0.1")
		var clients []*zkrecipes.Client
		for range 20 {
			clients = append(clients, n.connect("zk.test"))
		}
		n.resolveTo("127.0.0.1", "127.0.0.2", "127.0.0.3")
		n.mock("127.0.0.2:2181", staySilent)
		n.links["127.0.0.1:2181"].Refuse()
		time.Sleep(300 * time.Millisecond)
		for _, client := range clients {
			require.Equal(t, zkrecipes.Connected, client.State())
		}
		assert.Contains(t, n.takeDialed(), "127.0.0.2:2181")
	})
}

func TestKnownAddressesOutlastTheNameServer(t *testing.T) {
	for name, lookUp := range map[string]func(context.Context, string) ([]string, error){
		"failing": func(context.Context, string) ([]string, error) { return nil, &net.DNSError{IsTemporary: true} },
		"silent": func(ctx context.Context, _ string) ([]string, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		},
	} {
		simulate(t, func(t *testing.T, n *network) {
			client := n.connect("zk.test")
			n.resolveWith(lookUp)
			for _, link := range n.links {
				link.Expire()
			}
			time.Sleep(time.Second)
			assert.Equal(t, zkrecipes.Connected, client.State(), name)
		})
	}
}

func TestAFailureSaysWhatEachServerDid(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		n.mock("127.0.0.1:2181", staySilent)
		n.mock("127.0.0.2:2181", func(conn net.Conn) {
			word := make([]byte, 4)
			_, _ = io.ReadFull(conn, word)
			if string(word) == "srvr" {
				_, _ = io.WriteString(conn, "This ZooKeeper instance is not currently serving requests\n")
			}
		})
		n.mock("127.0.0.3:2181", func(net.Conn) {})
		n.resolveWith(func(_ context.Context, host string) ([]string, error) {
			if host == "gone.test" {
				return nil, &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
			}
			return []string{"127.0.0.1", "127.0.0.2"}, nil
		})
		_, err := n.tryConnect(3*time.Second, "zk.test,127.0.0.3,127.0.0.4,gone.test")
		require.ErrorIs(t, err, context.DeadlineExceeded)
		failure, ok := errors.AsType[*zkrecipes.ServersError](err)
		require.True(t, ok)
		require.Len(t, failure.Servers, 5)
		for i, want := range []string{
			"zk.test:2181 at 127.0.0.1:2181: accepts the connection, but does not answer",
			"zk.test:2181 at 127.0.0.2:2181: is up, but serves no requests: it has no quorum",
			"127.0.0.3:2181: closed the connection",
			"127.0.0.4:2181: connection refused",
			"gone.test:2181: lookup gone.test: no such host",
		} {
			assert.Contains(t, failure.Servers[i].String(), want)
			assert.ErrorContains(t, err, want)
		}
		assert.ErrorIs(t, failure.Servers[3].Err, syscall.ECONNREFUSED)
	})
}

// The listener is never served: the kernel accepts for it, as for a frozen process.
func TestConnectOverSocketsPassesAFrozenServer(t *testing.T) {
	t.Parallel()
	frozen, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer frozen.Close()
	servers := frozen.Addr().String() + "," + zktest.New(t).Addr()
	var connects sync.WaitGroup
	for range 20 {
		connects.Go(func() {
			// Waiting the frozen server out would take half the session timeout.
			client, err := zkrecipes.Connect(zktest.Context(t), servers, zkrecipes.WithSessionTimeout(time.Hour))
			if assert.NoError(t, err) {
				client.Close()
			}
		})
	}
	connects.Wait()
}

func TestATrackingClientFollowsAReconfiguration(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		// Nobody may write the real list, so the relay reads this one in its place.
		const list = "/stand-in-members"
		operator := n.connect("127.0.0.3")
		_, err := operator.Create(t.Context(), list, []byte("server.1=127.0.0.1:2888:3888:participant;0.0.0.0:2181\nversion=1"))
		require.NoError(t, err)
		n.mock(firstOne, func(conn net.Conn) {
			n.relay(conn, func(request []byte) bool {
				copy(request, bytes.ReplaceAll(request, []byte("/zookeeper/config"), []byte(list)))
				return true
			})
		})
		tracking, plain := n.connect(firstOne, zkrecipes.WithServerTracking()), n.connect(firstOne)
		session, err := tracking.Session(t.Context())
		require.NoError(t, err)

		_, err = operator.Set(t.Context(), list, []byte("server.2=127.0.0.2:2888:3888:participant;0.0.0.0:2181\nversion=2"), zkrecipes.AnyVersion)
		require.NoError(t, err)
		time.Sleep(6 * time.Second)
		n.mock(firstOne, func(net.Conn) {})
		n.server.Restart()
		time.Sleep(time.Minute)
		assert.Equal(t, zkrecipes.Connected, tracking.State())
		assert.NoError(t, session.Context().Err())
		assert.NotEqual(t, zkrecipes.Connected, plain.State())
	})
}
