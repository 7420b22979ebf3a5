package zkrecipes_test

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/embedded"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
)

// record collects the client's states, the present one first.
func record(f fixture) (states chan zkrecipes.State, stop context.CancelFunc) {
	ctx, stop := context.WithCancel(f.ctx)
	states = make(chan zkrecipes.State, 100)
	go func() {
		for state := range f.States(ctx) {
			states <- state
		}
	}()
	zktest.Eventually(f.t, func() bool { return len(states) > 0 })
	return states, stop
}

func TestStatesAreObservable(t *testing.T) {
	core, logs := observer.New(zap.DebugLevel)
	f := setUp(t, zkrecipes.WithLogger(zap.New(core)), zkrecipes.WithDigest("app", "hunter2"))
	states, stop := record(f)
	defer stop()
	expect := func(want ...zkrecipes.State) {
		t.Helper()
		for _, state := range want {
			require.Equal(t, state, zktest.Receive(t, states))
		}
	}
	expect(zkrecipes.Connected)
	f.Cut()
	expect(zkrecipes.Suspended, zkrecipes.Connected)
	f.Expire()
	expect(zkrecipes.Suspended, zkrecipes.Expired, zkrecipes.Connected)
	require.NoError(t, f.Close())
	expect(zkrecipes.Closed)

	require.NotZero(t, logs.FilterMessage("session ended").Len())
	for _, entry := range logs.All() {
		for _, value := range entry.ContextMap() {
			text, _ := value.(string)
			require.NotContains(t, text, "hunter2")
		}
	}
}

func TestNamesAreResolvedOnEveryDial(t *testing.T) {
	t.Parallel()
	env := zktest.New(t)
	server, _, _ := strings.Cut(strings.TrimSuffix(env.Addr(), env.Root), ",")
	var address atomic.Value
	move := func() *faults.Proxy {
		proxy, err := faults.NewProxy(server)
		require.NoError(t, err)
		address.Store(proxy.Addr())
		return proxy
	}
	first := move()
	client, err := zkrecipes.Connect(zktest.Context(t), "gone, zk, lost", zkrecipes.WithDialer(
		func(ctx context.Context, network, name string) (net.Conn, error) {
			if name != "zk:2181" {
				return nil, &net.DNSError{Err: "no such host", Name: name, IsNotFound: true}
			}
			return new(net.Dialer).DialContext(ctx, network, address.Load().(string))
		}))
	require.NoError(t, err)
	second := move()
	defer second.Close()
	defer client.Close()
	first.Close()
	require.NoError(t, client.Sync(zktest.Context(t)))
	require.Equal(t, first.SessionID(), second.SessionID())
}

func TestConnectSkipsWhatIsNotZooKeeperAndSaysWhy(t *testing.T) {
	t.Parallel()
	env := zktest.New(t)
	impostor := func(answer string) string {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		t.Cleanup(func() { listener.Close() })
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				_, _ = io.WriteString(conn, answer)
				_, _ = io.Copy(io.Discard, conn)
				conn.Close()
			}
		}()
		return listener.Addr().String()
	}
	web, hung := impostor("HTTP/1.1 400 Bad Request\r\n"), impostor("")
	client, err := zkrecipes.Connect(zktest.Context(t), web+","+hung+","+env.Addr(), zkrecipes.WithSessionTimeout(2*time.Second))
	require.NoError(t, err)
	require.NoError(t, client.Close())

	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_, err = zkrecipes.Connect(ctx, web)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.ErrorContains(t, err, "no ZooKeeper handshake")
}

func TestBadOptionsAreRefused(t *testing.T) {
	for _, option := range []zkrecipes.Option{
		zkrecipes.WithSessionTimeout(30), zkrecipes.WithDigest("a:b", ""), zkrecipes.WithACL(), zkrecipes.WithDialer(nil),
		zkrecipes.WithResolver(nil), zkrecipes.WithSASLMechanism(nil),
		zkrecipes.WithMaxReplySize(1), zkrecipes.WithRetryPolicy(zkrecipes.RetryPolicy{MinDelay: time.Second, MaxDelay: 1}),
	} {
		_, err := zkrecipes.Connect(t.Context(), "127.0.0.1:1", option)
		require.ErrorIs(t, err, zkrecipes.ErrInvalidArgument)
	}
}

func TestNothingLeaksOverCutsAndReloads(t *testing.T) {
	env := zktest.New(t)
	f := on(t, env)
	for range 20 {
		f.Cut()
		require.NoError(t, f.Sync(f.ctx))
		zktest.EventuallyEqual(t, 1, f.Connections)
	}
	require.NoError(t, f.Close())
	zktest.EventuallyEqual(t, 0, f.Connections)

	baseline := goleak.IgnoreCurrent()
	for range 20 {
		client := env.DirectClient()
		_ = client.States(f.ctx)
		_, err := client.Create(f.ctx, "/e", nil, zkrecipes.WithMode(zkrecipes.Ephemeral))
		require.NoError(t, err)
		require.NoError(t, client.Close())
	}
	goleak.VerifyNone(t, baseline)
	require.Zero(t, env.Ephemerals())
	if !env.Real() {
		require.EqualValues(t, 1, env.Server.Stats().Sessions, "only the operator's")
	}
}

func TestAWriteNeverRunsUnderAnotherSession(t *testing.T) {
	f := setUp(t)
	session, err := f.Session(f.ctx)
	require.NoError(t, err)
	f.goAway()
	pinned := zktest.Go(func() error {
		_, err := f.Write(f.ctx, zkrecipes.Txn{Ops: []zkrecipes.Op{zkrecipes.CreateOp("/pinned", nil)}, Session: session})
		return err
	})
	plain := f.start(f.ctx, zkrecipes.CreateOp("/plain", nil, zkrecipes.WithMode(zkrecipes.Ephemeral)))
	moved := zktest.Go(func() error {
		_, err := f.Write(f.ctx, zkrecipes.Txn{Ops: []zkrecipes.Op{zkrecipes.CreateOp("/moved", nil)}, AnySession: true})
		return errors.Join(err, f.Sync(f.ctx))
	})
	zktest.Silent(t, plain, 300*time.Millisecond)
	f.Expire()
	f.Heal()
	for _, outcome := range []<-chan error{pinned, plain} {
		err := zktest.Receive(t, outcome)
		require.ErrorIs(t, err, zkrecipes.ErrSessionExpired)
		require.True(t, zkrecipes.IsRecoverable(err))
	}
	require.NoError(t, zktest.Receive(t, moved))
	require.Equal(t, []string{"/moved"}, f.env.Nodes())
}

func TestTheClientOutlivesAServerThatForgotEverything(t *testing.T) {
	env := zktest.NewEmbedded(t, embedded.WithZxidsFromZero())
	f := on(t, env, zkrecipes.WithSessionTimeout(time.Second))
	for range 5 {
		f.create("/n", "", zkrecipes.WithMode(zkrecipes.PersistentSequential))
	}
	env.Server.RestartEmpty()
	_, exists, err := f.Exists(f.ctx, "/")
	require.NoError(t, err)
	require.False(t, exists)
}

func TestTheRetryPolicyCanGiveUp(t *testing.T) {
	f := setUp(t, zkrecipes.WithRetryPolicy(zkrecipes.RetryPolicy{GiveUpAfter: time.Second}))
	f.goAway()
	err := f.Sync(context.Background())
	require.ErrorIs(t, err, zkrecipes.ErrConnectionLost)
	require.True(t, zkrecipes.IsRecoverable(err))
}
