package zktest

import (
	"context"
	"iter"
	"os"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/realzk"
)

// SessionTimeout is the default of an Env's clients. It is roomy, so that a busy
// machine expires nobody; tests of expiry pass a shorter one.
const SessionTimeout = 10 * time.Second

// WrapEnv, if set, makes an Env's clients reach its root through [Prefixed] instead of a chroot.
const WrapEnv = "ZKRECIPES_TEST_WRAP"

// Direct has the methods of a client, and may have a wrapper in between.
type Direct struct {
	zkrecipes.Conn
	*zkrecipes.Nodes
	lifecycle
}

type lifecycle interface {
	Close() error
	State() zkrecipes.State
	States(ctx context.Context) iter.Seq[zkrecipes.State]
}

// DeleteGuaranteed prefers the client's own, which knows its ephemeral nodes.
func (d *Direct) DeleteGuaranteed(ctx context.Context, path string) error {
	if client, ok := d.Conn.(*zkrecipes.Client); ok {
		return client.DeleteGuaranteed(ctx, path)
	}
	return d.Nodes.DeleteGuaranteed(ctx, path)
}

// Client is a client together with the controls of its own network path.
type Client struct {
	*Direct
	*faults.Link
	env     *Env
	backend string
}

var _ zkrecipes.Conn = (*Client)(nil)

// Client connects a client through a proxy of its own.
func (e *Env) Client(opts ...zkrecipes.Option) *Client {
	e.t.Helper()
	backend := e.servers[int(e.proxies.Add(1))%len(e.servers)]
	proxy, err := faults.NewProxy(backend)
	require.NoError(e.t, err)
	e.t.Cleanup(proxy.Close)
	client := e.connect(proxy.Addr(), opts)
	e.t.Cleanup(func() { // runs first, so that closing need not wait out a fault
		proxy.Disarm()
		proxy.Heal()
	})
	return &Client{Direct: client, Link: proxy.Link, env: e, backend: backend}
}

// DirectClient connects a client without a proxy, which is cheaper.
func (e *Env) DirectClient(opts ...zkrecipes.Option) *Direct {
	e.t.Helper()
	return e.connect(strings.Join(e.servers, ","), opts)
}

func (e *Env) connect(servers string, opts []zkrecipes.Option) *Direct {
	e.t.Helper()
	opts = append([]zkrecipes.Option{zkrecipes.WithSessionTimeout(SessionTimeout)}, opts...)
	wrapped := os.Getenv(WrapEnv) != ""
	if !wrapped {
		servers += e.Root
	}
	client, err := zkrecipes.Connect(Context(e.t), servers, opts...)
	require.NoError(e.t, err)
	e.t.Cleanup(func() { client.Close() })
	if wrapped {
		conn := Prefixed{Conn: client, Prefix: e.Root}
		return &Direct{Conn: conn, Nodes: zkrecipes.NodesOf(conn), lifecycle: client}
	}
	return &Direct{Conn: client, Nodes: client.Nodes, lifecycle: client}
}

// Hold is the method of [zkrecipes.Conn]. The link's Hold is HoldRequest here.
func (c *Client) Hold(ctx context.Context, node *zkrecipes.OwnedNode, onLoss zkrecipes.OnLoss) (context.Context, error) {
	return c.Direct.Hold(ctx, node, onLoss)
}

// HoldRequest is [faults.Link.Hold].
func (c *Client) HoldRequest(match faults.Match) *faults.Held { return c.Link.Hold(match) }

// Expire ends the client's latest session at the server, if it still lives. Its
// ephemerals are gone on return. The link's faults stay, so a blackholed client
// learns nothing. Any goroutine may call it.
func (c *Client) Expire() {
	c.env.t.Helper()
	if !c.env.Real() {
		c.env.Server.Expire(c.SessionID())
		return
	}
	defer c.PauseHandshakes()() // or the client would take its session back
	id, password := c.Credentials()
	var err error
	poll(func() bool { // a handshake that was already on its way can still do so, once
		err = realzk.EndSession(c.backend, id, password)
		return err == nil
	})
	assert.NoError(c.env.t, err, "expire session %#x", id)
}
