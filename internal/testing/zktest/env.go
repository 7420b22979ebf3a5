// Package zktest runs one test on either server: the embedded one by default,
// and real ZooKeeper when ZKRECIPES_TEST_SERVERS names one.
//
//	func TestMain(m *testing.M) { zktest.Main(m) }
//
//	func TestSurvivesALostReply(t *testing.T) {
//		env := zktest.New(t)
//		client := env.Client()
//		lost := client.LoseReply(faults.Creates("/jobs/"))
//		...
//		zktest.Receive(t, lost)
//	}
//
// A real server is shared by all tests, so each Env has its own chroot and
// counts only what is inside it. Everything is closed when the test ends. An Env
// uses sockets, so it does not work under testing/synctest.
package zktest

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/zkrecipes/zkrecipes/embedded"
	"github.com/zkrecipes/zkrecipes/internal/testing/realzk"
)

// Main runs a package's tests and fails if they leave a goroutine behind.
func Main(m *testing.M) { goleak.VerifyTestMain(m) }

// Env is one test's share of a server.
type Env struct {
	Server *embedded.Server // nil on real ZooKeeper
	Root   string           // the chroot of the Env's clients; it exists

	t       testing.TB
	servers []string
	raw     *zk.Conn
	proxies atomic.Int64
}

// New returns an Env on the server that the environment chooses.
func New(t testing.TB) *Env {
	t.Helper()
	servers := strings.Fields(strings.ReplaceAll(os.Getenv(realzk.ServersEnv), ",", " "))
	if len(servers) == 0 {
		return NewEmbedded(t)
	}
	return open(t, nil, zk.FormatServers(servers))
}

// NewEmbedded returns an Env on an embedded server of its own, for a test that
// needs the controls of Env.Server.
func NewEmbedded(t testing.TB, opts ...embedded.Option) *Env {
	t.Helper()
	server, err := embedded.Start(opts...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, server.Close()) })
	return open(t, server, []string{server.Addr()})
}

func open(t testing.TB, server *embedded.Server, servers []string) *Env {
	t.Helper()
	// The root has no letters, so that a fault's path never matches it by accident.
	e := &Env{Server: server, Root: fmt.Sprintf("/_%015d", rand.Int64N(1e15)), t: t, servers: servers}
	var err error
	e.raw, err = realzk.DialStock(Context(t), strings.Join(servers, ","))
	require.NoError(t, err)
	t.Cleanup(func() {
		if e.Real() {
			_ = realzk.RemoveTree(e.raw, e.Root) // what an ACL protects stays
		}
		e.raw.Close()
	})
	_, err = e.raw.Create(e.Root, nil, zk.FlagPersistent, zk.WorldACL(zk.PermAll))
	require.NoError(t, err)
	return e
}

// Real reports whether the server is real ZooKeeper.
func (e *Env) Real() bool { return e.Server == nil }

// Addr returns a connect string that leads straight to the server, with the chroot.
func (e *Env) Addr() string { return strings.Join(e.servers, ",") + e.Root }

// Path returns the server's name for a path that the Env's clients use.
func (e *Env) Path(path string) string { return strings.TrimSuffix(e.Root+path, "/") }

// Raw returns the operator's connection: the stock driver, with no chroot (see
// Path) and no faults. It is one session, which the Env itself uses too.
func (e *Env) Raw() *zk.Conn { return e.raw }
