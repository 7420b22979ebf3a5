package zkrecipes_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/embedded"
	"github.com/zkrecipes/zkrecipes/internal/server/memconn"
	"github.com/zkrecipes/zkrecipes/internal/wire"
)

const threeServers = "127.0.0.1,127.0.0.2,127.0.0.3"

// network is one embedded server behind several addresses, in simulated time.
type network struct {
	t      *testing.T
	server *embedded.Server
	links  map[string]*embedded.Link // by address

	mu     sync.Mutex
	mocks  map[string]func(net.Conn) // what answers in the server's place
	lookUp func(ctx context.Context, host string) ([]string, error)
	dialed []string
}

func simulate(t *testing.T, test func(t *testing.T, n *network)) {
	synctest.Test(t, func(t *testing.T) {
		server, err := embedded.Start(embedded.WithoutListener())
		require.NoError(t, err)
		t.Cleanup(func() {
			server.Close()
			time.Sleep(time.Second) // for mocks to end
		})
		n := &network{t: t, server: server, links: map[string]*embedded.Link{}, mocks: map[string]func(net.Conn){}}
		for i := 1; i <= 3; i++ {
			n.links[fmt.Sprintf("127.0.0.%d:2181", i)] = server.NewLink()
		}
		n.resolveTo("127.0.0.1", "127.0.0.2", "127.0.0.3")
		test(t, n)
	})
}

func (n *network) resolveTo(hosts ...string) {
	n.resolveWith(func(context.Context, string) ([]string, error) { return hosts, nil })
}

func (n *network) resolveWith(lookUp func(context.Context, string) ([]string, error)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lookUp = lookUp
}

func (n *network) LookupHost(ctx context.Context, host string) ([]string, error) {
	n.mu.Lock()
	lookUp := n.lookUp
	n.mu.Unlock()
	return lookUp(ctx, host)
}

func (n *network) mock(address string, serve func(net.Conn)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.mocks[address] = serve
}

func (n *network) dial(ctx context.Context, protocol, address string) (net.Conn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.dialed = append(n.dialed, address)
	if serve := n.mocks[address]; serve != nil {
		near, far := memconn.Pipe()
		go func() {
			defer far.Close()
			serve(far)
		}()
		return near, nil
	}
	if link := n.links[address]; link != nil {
		return link.Dial(ctx, protocol, address)
	}
	return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
}

// takeDialed returns the addresses that were dialed since the last call.
func (n *network) takeDialed() (dialed []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	dialed, n.dialed = n.dialed, nil
	return dialed
}

func (n *network) tryConnect(limit time.Duration, servers string, options ...zkrecipes.Option) (*zkrecipes.Client, error) {
	ctx, cancel := context.WithTimeout(n.t.Context(), limit)
	defer cancel()
	client, err := zkrecipes.Connect(ctx, servers, append(options, zkrecipes.WithDialer(n.dial), zkrecipes.WithResolver(n))...)
	if err == nil {
		n.t.Cleanup(func() { client.Close() })
	}
	return client, err
}

func (n *network) connect(servers string, options ...zkrecipes.Option) *zkrecipes.Client {
	n.t.Helper()
	client, err := n.tryConnect(5*time.Second, servers, options...)
	require.NoError(n.t, err)
	return client
}

func staySilent(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }

// relay passes a connection to the server. Each request after the handshake
// goes through edit, which may change it or return false to hang up.
func (n *network) relay(client net.Conn, edit func(request []byte) bool) {
	server, err := n.server.Dial(context.Background(), "", "")
	if err != nil {
		return
	}
	replied := make(chan struct{})
	go func() {
		defer close(replied)
		_, _ = io.Copy(client, server)
	}()
	for first := true; ; first = false {
		request, err := wire.ReadFrame(client, nil, wire.MaxFrame)
		if err != nil || !first && edit != nil && !edit(request) {
			break
		}
		_, _ = server.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(request))), request...))
	}
	time.Sleep(time.Millisecond) // lets the last replies out
	server.Close()
	<-replied
}
