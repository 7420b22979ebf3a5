package zkrecipes

import (
	"context"
	"iter"
	"strings"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes/internal/client/session"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Client is a connection to an ensemble. It is safe for many goroutines, and
// faster when they share it. It has the methods of [Nodes].
type Client struct {
	*Nodes
	sessions *session.Client
}

var _ Conn = (*Client)(nil)

// Connect opens a session on one of the servers, as in "zk1:2181,zk2,[::1]/app".
// The port defaults to 2181. A path at the end is a chroot: all paths are then
// relative to it, and the first create makes it. The context bounds only the
// connecting.
func Connect(ctx context.Context, servers string, options ...Option) (*Client, error) {
	config := defaultConfig()
	var err error
	config.Servers, config.Chroot, err = ParseConnectString(servers)
	if err != nil {
		return nil, zkconn.Named("connect", "", err)
	}
	target := strings.Join(config.Servers, ",") + config.Chroot
	for _, apply := range options {
		if apply == nil {
			return nil, zkconn.Named("connect", target, zkconn.Because(ErrInvalidArgument, "an option is nil"))
		}
		if err := apply(&config); err != nil {
			return nil, zkconn.Named("connect", target, zkconn.Because(ErrInvalidArgument, "%w", err))
		}
	}
	if config.ACL == nil {
		config.ACL = (*session.Config)(&config).OwnACL()
	}
	sessions, err := session.Connect(ctx, session.Config(config))
	if err != nil {
		return nil, zkconn.Named("connect", target, err)
	}
	c := &Client{sessions: sessions}
	c.Nodes = &Nodes{conn: c, background: sessions.Go}
	return c, nil
}

// Close ends all holds, then the session with its ephemeral nodes, and waits
// for the client's goroutines. If no server answers within a second, the nodes
// go when the session times out. The error is always nil.
func (c *Client) Close() error {
	c.sessions.Close()
	return nil
}

// State is the condition of a client's connection.
type State = zkconn.ClientState

const (
	// Connected means that requests flow.
	Connected = zkconn.Connected
	// Suspended means that the connection is lost, but the session may live.
	Suspended = zkconn.Suspended
	// Expired means that the session has ended and the next is being opened.
	Expired = zkconn.Expired
	// Closed is final. It follows Close, or a server's refusal of the credentials.
	Closed = zkconn.Closed
)

// State returns the present state.
func (c *Client) State() State { return c.sessions.State() }

// States yields the present state and each change until ctx ends or the client
// is closed. A loop that falls 64 changes behind skips the oldest.
func (c *Client) States(ctx context.Context) iter.Seq[State] { return c.sessions.States(ctx) }

// Session implements [Conn].
func (c *Client) Session(ctx context.Context) (*Session, error) { return c.sessions.Session(ctx) }

// Read implements [Conn].
func (c *Client) Read(ctx context.Context, queries ...Query) ([]Result, error) {
	return c.sessions.Read(ctx, queries...)
}

// Write implements [Conn].
func (c *Client) Write(ctx context.Context, txn Txn) (Commit, error) {
	return c.sessions.Write(ctx, txn)
}

// Hold implements [Conn].
func (c *Client) Hold(ctx context.Context, node *OwnedNode, onLoss OnLoss) (context.Context, error) {
	return c.sessions.Hold(ctx, node, onLoss)
}

// Release implements [Conn].
func (c *Client) Release(ctx context.Context, node *OwnedNode) error {
	return c.sessions.Release(ctx, node)
}

// Logger implements [Conn].
func (c *Client) Logger() *zap.Logger { return c.sessions.Logger() }

// Telemetry implements [Conn].
func (c *Client) Telemetry() Telemetry { return c.sessions.Telemetry() }
