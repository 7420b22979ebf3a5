package embedded

import (
	"crypto/tls"
	"testing"
	"testing/synctest"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/zkrecipes/zkrecipes/internal/testing/testcert"
	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

func serverTLS(t *testing.T, ca *testcert.Identity, clients tls.ClientAuthType) Option {
	return WithTLS(&tls.Config{Certificates: []tls.Certificate{ca.Issue(t, "127.0.0.1").Certificate}, ClientCAs: ca.Pool(), ClientAuth: clients})
}

// encrypted presents the identity, if there is one, whoever issued it.
func (p *peer) encrypted(ca, identity *testcert.Identity) *peer {
	config := &tls.Config{RootCAs: ca.Pool(), ServerName: "127.0.0.1"}
	if identity != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &identity.Certificate, nil }
	}
	return newPeer(p.t, tls.Client(p.conn, config))
}

func TestTLSServerAnswersNothingInTheClear(t *testing.T) {
	ca := testcert.NewAuthority(t)
	core, logs := observer.New(zap.WarnLevel)
	srv := start(t, serverTLS(t, ca, tls.NoClientCert), WithLogger(zap.New(core)))
	for _, addr := range []string{srv.Addr(), srv.NewLink().Addr()} {
		require.True(t, dialTCP(t, addr).encrypted(ca, nil).open(testTimeout).has("/"))
		require.Equal(t, "imok", dialTCP(t, addr).encrypted(ca, nil).ask("ruok"))
		require.Empty(t, dialTCP(t, addr).ask("ruok\n"))
	}
	require.Equal(t, 2, logs.FilterMessage("closing a connection: no TLS handshake").Len())
}

func TestOnlyAVerifiedCertificateIsAnIdentity(t *testing.T) {
	ca := testcert.NewAuthority(t)
	private := create("/private", zkconn.Persistent)
	private.ACL = zk.AuthACL(zk.PermAll)

	srv := start(t, serverTLS(t, ca, tls.VerifyClientCertIfGiven))
	ann := dial(t, srv).encrypted(ca, ca.Issue(t, "ann")).open(testTimeout)
	ann.must(private)
	require.Equal(t, []zk.ACL{{Perms: zk.PermAll, Scheme: "x509", ID: "CN=ann,O=test"}}, ann.must(wire.Op{Code: wire.OpGetACL, Path: "/private"}).ACL)
	for _, other := range []*testcert.Identity{nil, ca.Issue(t, "bob")} {
		require.Equal(t, wire.ErrNoAuth, dial(t, srv).encrypted(ca, other).open(testTimeout).do(get("/private")).Err)
	}

	srv = start(t, serverTLS(t, ca, tls.RequireAnyClientCert))
	unverified := dial(t, srv).encrypted(ca, testcert.NewAuthority(t).Issue(t, "ann")).open(testTimeout)
	require.Equal(t, wire.ErrInvalidACL, unverified.do(private).Err)
}

func TestLinkPicksRequestsUnderTLSInSimulatedTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca := testcert.NewAuthority(t)
		link := start(t, WithoutListener(), serverTLS(t, ca, tls.NoClientCert)).NewLink()
		p := dialLink(t, link).encrypted(ca, nil).open(testTimeout)
		lost := link.LoseReply(Creates("/a"))
		p.send(wire.OpCreate2, opBody(create("/a", zkconn.Persistent)))
		<-lost
		require.Empty(t, p.readToEnd())
		require.True(t, dialLink(t, link).encrypted(ca, nil).resume(p).has("/a"))
		require.Empty(t, dialLink(t, link).readToEnd(), "a silent client is dropped")
	})
}
