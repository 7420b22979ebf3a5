package zkrecipes_test

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/realzk"
	"github.com/zkrecipes/zkrecipes/internal/testing/testcert"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/lock"
)

func trusting(ca *testcert.Identity, own ...tls.Certificate) zkrecipes.Option {
	return zkrecipes.WithTLS(&tls.Config{RootCAs: ca.Pool(), Certificates: own})
}

func connectSecurely(t *testing.T, servers string, options ...zkrecipes.Option) *zkrecipes.Client {
	t.Helper()
	client, err := zkrecipes.Connect(zktest.Context(t), servers, options...)
	require.NoError(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

func assertTurnedDown(t *testing.T, cause, servers string, options ...zkrecipes.Option) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), zktest.Patience)
	defer cancel()
	_, err := zkrecipes.Connect(ctx, servers, options...)
	require.ErrorIs(t, err, zkrecipes.ErrAuthFailed)
	assert.ErrorContains(t, err, cause)
	assert.NotContains(t, err.Error(), "hunter2")
}

func presenting(id *testcert.Identity) *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{id.Certificate}}
}

func TestTLSChecksEachServerByItsOwnName(t *testing.T) {
	env, ca := zktest.NewEmbedded(t), testcert.NewAuthority(t)
	front := testcert.Front(t, env.Server.Addr(), presenting(ca.Issue(t, "zk2.test")))
	dialer := zkrecipes.WithDialer(func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, front)
	})
	for range 4 { // the order of servers is random
		connectSecurely(t, "zk1.test,zk2.test,zk3.test", trusting(ca), dialer)
	}
	assertTurnedDown(t, "valid for zk2.test", "zk1.test,zk3.test", trusting(ca), dialer)
	assertTurnedDown(t, "unknown authority", "zk2.test", trusting(testcert.NewAuthority(t)), dialer)
	connectSecurely(t, "zk1.test", zkrecipes.WithTLS(&tls.Config{RootCAs: ca.Pool(), ServerName: "zk2.test"}), dialer)
}

func TestTLSWaitsForAServerThatIsDownWhileAnotherIsUntrusted(t *testing.T) {
	env, ca := zktest.NewEmbedded(t), testcert.NewAuthority(t)
	front := testcert.Front(t, env.Server.Addr(), presenting(ca.Issue(t, "late.test")))
	var dials atomic.Int32
	connectSecurely(t, "untrusted.test,late.test", trusting(ca), zkrecipes.WithRetryPolicy(zkrecipes.RetryPolicy{MaxDelay: 1}),
		zkrecipes.WithDialer(func(ctx context.Context, network, address string) (net.Conn, error) {
			if address == "late.test:2181" && dials.Add(1) < 10 {
				return nil, net.ErrClosed
			}
			return new(net.Dialer).DialContext(ctx, network, front)
		}))
}

func TestTLSOutlastsABadCertificateOnceConnected(t *testing.T) {
	env, ctx, ca := zktest.NewEmbedded(t), zktest.Context(t), testcert.NewAuthority(t)
	good, bad := ca.Issue(t, "127.0.0.1"), ca.Issue(t, "elsewhere.test")
	var badHandshakes atomic.Int32
	front := testcert.Front(t, env.Server.Addr(), &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		if badHandshakes.Add(-1) >= 0 {
			return &bad.Certificate, nil
		}
		return &good.Certificate, nil
	}})
	client := connectSecurely(t, front, trusting(ca), zkrecipes.WithRetryPolicy(zkrecipes.RetryPolicy{MaxDelay: 1}))
	badHandshakes.Store(20)
	env.Server.Restart()
	require.NoError(t, client.Sync(ctx))
	assert.Negative(t, badHandshakes.Load())
}

func TestTLS13NamesAMissingClientCertificate(t *testing.T) {
	env, ca := zktest.NewEmbedded(t), testcert.NewAuthority(t)
	config := presenting(ca.Issue(t, "127.0.0.1"))
	config.ClientAuth, config.ClientCAs, config.MinVersion = tls.RequireAndVerifyClientCert, ca.Pool(), tls.VersionTLS13
	front := testcert.Front(t, env.Server.Addr(), config)
	assertTurnedDown(t, "client certificate", front, trusting(ca))

	// The server behind the front sees no identity, and the node must not become public for that.
	_, err := connectSecurely(t, front, trusting(ca, ca.Issue(t, "ann").Certificate)).Create(zktest.Context(t), "/n", nil)
	assert.ErrorIs(t, err, zkrecipes.ErrInvalidACL)
	assert.ErrorContains(t, err, "WithACL")
}

func TestSASLNamesAServerWithoutIt(t *testing.T) {
	assertTurnedDown(t, "does not offer SASL", zktest.New(t).Addr(), zkrecipes.WithSASL("ann", "hunter2"))
}

// startLockedDown returns a real server that has SASL users, and its port for mutual TLS.
func startLockedDown(t *testing.T, ca *testcert.Identity, jvmFlags ...string) (server *realzk.Server, secureAddr string) {
	if os.Getenv(realzk.ServersEnv) == "" {
		t.Skip("needs real ZooKeeper")
	}
	file := func(name string, content []byte) string {
		path := filepath.Join(t.TempDir(), name)
		require.NoError(t, os.WriteFile(path, content, 0o600))
		return filepath.ToSlash(path)
	}
	secureAddr, err := realzk.FreeAddr()
	require.NoError(t, err)
	host, port, _ := net.SplitHostPort(secureAddr)
	own, config := ca.Issue(t, host), realzk.ForTests()
	config.Settings = append(config.Settings, "secureClientPortAddress="+host, "secureClientPort="+port,
		"serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory",
		"ssl.keyStore.location="+file("key.pem", slices.Concat(own.KeyPEM, own.CertPEM)),
		"ssl.trustStore.location="+file("ca.pem", ca.CertPEM),
		"authProvider.sasl=org.apache.zookeeper.server.auth.SASLAuthenticationProvider")
	// Current releases offer no DIGEST-MD5 in FIPS mode, which is their default.
	config = config.With(realzk.Property("zookeeper.fips-mode=false"))
	config.JVMFlags = slices.Concat(config.JVMFlags, jvmFlags, []string{"-Djava.security.auth.login.config=" + file("jaas.conf", []byte(
		`Server { org.apache.zookeeper.server.auth.DigestLoginModule required user_ann="secret" user_bob="pässword" user_eve="пароль"; };`))})
	server, err = realzk.Start(zktest.Context(t), config)
	require.NoError(t, err)
	t.Cleanup(server.Close)
	return server, secureAddr
}

// assertCreatorOnly has owner create a node with the default ACL.
func assertCreatorOnly(t *testing.T, path, want string, owner, other *zkrecipes.Client) {
	t.Helper()
	ctx := zktest.Context(t)
	_, err := owner.Create(ctx, path, make([]byte, 200_000))
	require.NoError(t, err)
	acl, _, err := owner.GetACL(ctx, path)
	require.NoError(t, err)
	assert.Equal(t, want, zkrecipes.FormatACL(acl...))
	_, _, err = other.Get(ctx, path)
	assert.ErrorIs(t, err, zkrecipes.ErrNoAuth)
	assert.NoError(t, lock.New(owner, path).Do(ctx, func(context.Context, *lock.Hold) error { return nil }))
}

func TestTLSAndSASLOnRealZooKeeper(t *testing.T) {
	ca := testcert.NewAuthority(t)
	server, secure := startLockedDown(t, ca)
	annsCertificate := trusting(ca, ca.Issue(t, "ann").Certificate)

	byTLS := connectSecurely(t, secure, annsCertificate)
	assertCreatorOnly(t, "/tls", "x509:CN=ann,O=test:cdrwa", byTLS, connectSecurely(t, secure, trusting(ca, ca.Issue(t, "bob").Certificate)))
	assertTurnedDown(t, "client certificate", secure, trusting(ca))
	assertTurnedDown(t, "client certificate", secure, trusting(ca, testcert.NewAuthority(t).Issue(t, "ann").Certificate))
	assertTurnedDown(t, "unknown authority", secure, trusting(testcert.NewAuthority(t)))

	bySASL := connectSecurely(t, server.Addr(), zkrecipes.WithSASL("ann", "secret"))
	assertCreatorOnly(t, "/sasl", "sasl:ann:cdrwa", bySASL, connectSecurely(t, server.Addr(), zkrecipes.WithSASL("bob", "pässword")))
	connectSecurely(t, secure, annsCertificate, zkrecipes.WithSASL("eve", "пароль"))
	assertTurnedDown(t, "password is wrong", server.Addr(), zkrecipes.WithSASL("ann", "hunter2"))
	assertTurnedDown(t, "password is wrong", server.Addr(), zkrecipes.WithSASL("nobody", "hunter2"))

	ctx := zktest.Context(t)
	require.NoError(t, server.Restart(ctx))
	for path, client := range map[string]*zkrecipes.Client{"/tls": byTLS, "/sasl": bySASL} {
		_, _, err := client.Get(ctx, path)
		assert.NoError(t, err, "the identity must survive a reconnect")
	}
}

func TestRealZooKeeperThatRequiresSASLButNoClientCertificate(t *testing.T) {
	ca := testcert.NewAuthority(t)
	_, secure := startLockedDown(t, ca, "-Dzookeeper.ssl.clientAuth=none", "-Dzookeeper.sessionRequireClientSASLAuth=true")
	client := connectSecurely(t, secure, trusting(ca), zkrecipes.WithSASL("ann", "secret"))
	_, err := client.Create(zktest.Context(t), "/n", nil)
	assert.NoError(t, err)
	assertTurnedDown(t, "sessionRequireClientSASLAuth", secure, trusting(ca))
	assertTurnedDown(t, "password is wrong", secure, trusting(ca), zkrecipes.WithSASL("ann", "hunter2"))
}

type mechanismFunc func(host string) error

func (f mechanismFunc) LogIn(_ context.Context, host string, _ func([]byte) ([]byte, error)) error {
	return f(host)
}

func TestAMechanismsErrorDecidesWhetherToTryAgain(t *testing.T) {
	errNoTicket := errors.New("no ticket")
	for _, c := range []struct {
		failure, connect error
		later            zkrecipes.State
	}{
		{zkrecipes.ErrAuthFailed, zkrecipes.ErrAuthFailed, zkrecipes.Closed},
		{errNoTicket, zkrecipes.ErrAuthFailed, zkrecipes.Connected},
		{zkrecipes.ErrConnectionLost, nil, zkrecipes.Connected},
	} {
		simulate(t, func(t *testing.T, n *network) {
			n.resolveTo("127.0.0.1")
			var failures atomic.Int32
			login := zkrecipes.WithSASLMechanism(mechanismFunc(func(host string) error {
				assert.Equal(t, "zk.test", host)
				if failures.Add(-1) >= 0 {
					return c.failure
				}
				return nil
			}))
			failures.Store(8)
			_, err := n.tryConnect(time.Minute, "zk.test", login)
			require.ErrorIs(t, err, c.connect)

			failures.Store(0)
			client := n.connect("zk.test", login)
			failures.Store(8)
			n.server.Restart()
			time.Sleep(time.Minute)
			assert.Equal(t, c.later, client.State())
		})
	}
}
