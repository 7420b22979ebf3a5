package zktest

import (
	"context"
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

// Client is a client together with the controls of its own network path.
type Client struct {
	*zkrecipes.Client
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
	client := e.connect(proxy.Addr()+e.Root, opts)
	e.t.Cleanup(func() { // runs first, so that closing need not wait out a fault
		proxy.Disarm()
		proxy.Heal()
	})
	return &Client{Client: client, Link: proxy.Link, env: e, backend: backend}
}

// DirectClient connects a client without a proxy, which is cheaper.
func (e *Env) DirectClient(opts ...zkrecipes.Option) *zkrecipes.Client {
	e.t.Helper()
	return e.connect(e.Addr(), opts)
}

func (e *Env) connect(servers string, opts []zkrecipes.Option) *zkrecipes.Client {
	e.t.Helper()
	opts = append([]zkrecipes.Option{zkrecipes.WithSessionTimeout(SessionTimeout)}, opts...)
	client, err := zkrecipes.Connect(Context(e.t), servers, opts...)
	require.NoError(e.t, err)
	e.t.Cleanup(func() { client.Close() })
	return client
}

// Hold is the method of [zkrecipes.Conn]. The link's Hold is HoldRequest here.
func (c *Client) Hold(ctx context.Context, node *zkrecipes.OwnedNode, onLoss zkrecipes.OnLoss) (context.Context, error) {
	return c.Client.Hold(ctx, node, onLoss)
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
