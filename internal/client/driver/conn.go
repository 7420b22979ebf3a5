// Package driver makes go-zookeeper/zk safe to build on.
//
// A zk.Conn keeps one session: it reconnects, pings and closes. Left alone it
// would also open the next session unasked and run queued requests on it, it
// waits for one server at a time, and it offers neither pipelining, cancellation
// nor the newer opcodes. So its dialer finds a server and returns a [Link], which
// stops it at the end of the session and carries our requests beside its own.
package driver

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/go-zookeeper/zk"
	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes/internal/wire"
)

// The zk.Conn sees only handshakes, pings and its close request.
const driverBufferSize = 256

// Dialer opens a connection to a server.
type Dialer func(ctx context.Context, network, address string) (net.Conn, error)

// Resolver finds the addresses of a host.
type Resolver interface {
	LookupHost(ctx context.Context, host string) ([]string, error)
}

// Credential is proof of an identity, sent on every connection.
type Credential struct {
	Scheme string
	Secret []byte
}

// Config says where and how to connect.
type Config struct {
	Servers            []string
	SessionTimeout     time.Duration
	Dial               Dialer      // nil for TCP
	Resolver           Resolver    // nil for the system's, or to leave names to Dial
	Known              *ServerList // shared by a client's sessions
	TrackServers       bool        // add the servers of the ensemble's configuration
	TLS                *tls.Config
	SASL               Mechanism
	Credentials        []Credential
	FirstSession       bool // the client has never been connected
	MaxReply           int
	MinDelay, MaxDelay time.Duration // between rounds of failed attempts
	Logger             *zap.Logger
}

// Handler learns what happens to a session. Calls never overlap and must not block.
type Handler interface {
	// Connected announces a link that is authenticated and ready for requests.
	Connected(link *Link)
	// Reply delivers replies in the order of their requests. The body is valid
	// during the call only, and nil with an error if it was over the limit.
	Reply(header wire.ReplyHeader, body []byte, err error)
	Event(event wire.Event)
	// Ponged reports the answer to the ping that left at the given time.
	Ponged(sent time.Time)
	Disconnected(cause error)
	// Failed follows a failed or slow attempt to connect, with a [zkconn.ServersError].
	Failed(cause error)
	// Ended says that the session cannot go on.
	Ended(cause error)
	// Urgent reports whether a lease depends on reconnecting quickly.
	Urgent() bool
}

// Conn is one session's succession of links.
type Conn struct {
	config  Config
	handler Handler
	zk      *zk.Conn
	events  <-chan zk.Event
	alive   context.Context
	kill    context.CancelFunc
	parked  chan struct{} // closed once the zk.Conn has been told to stop dialing
	park    func()
	workers sync.WaitGroup // look up names and try servers

	// The zk.Conn's goroutines use these in turn, never together.
	link       *Link
	timeout    time.Duration
	lastZxid   int64
	newerEvent bool                 // an event may have shown a change past lastZxid
	granted    wire.ConnectResponse // zero until there is a session
	failures   map[server]error     // since the last link was ready
	refusals   map[server]int
	lastReady  time.Time
	delays     *backoff.ExponentialBackOff
}

// Open starts connecting in the background.
func Open(config Config, handler Handler) (*Conn, error) {
	c := &Conn{config: config, handler: handler, timeout: config.SessionTimeout, parked: make(chan struct{})}
	c.config.Known = cmp.Or(config.Known, new(ServerList))
	c.failures, c.refusals = map[server]error{}, map[server]int{}
	c.alive, c.kill = context.WithCancel(context.Background())
	c.park = sync.OnceFunc(func() { close(c.parked) })
	c.delays = backoff.NewExponentialBackOff()
	c.delays.InitialInterval, c.delays.MaxInterval = config.MinDelay, config.MaxDelay
	c.delays.Reset()

	var err error
	c.zk, c.events, err = zk.Connect(config.Servers, config.SessionTimeout,
		zk.WithDialer(c.dial),
		zk.WithHostProvider(noHosts{c}),
		zk.WithEventCallback(c.stateChanged),
		zk.WithLogger(silence{}),
		zk.WithLogInfo(false),
		zk.WithMaxBufferSize(driverBufferSize),
		zk.WithMaxConnBufferSize(driverBufferSize))
	return c, err
}

// Close asks the server to end the session, which takes a second at most, and
// then stops every goroutine.
func (c *Conn) Close() {
	c.zk.Close()
	c.kill()
	for range c.events {
	}
	c.workers.Wait()
}

// Abandon is Close without a word to the server.
func (c *Conn) Abandon() {
	c.kill()
	// A parked zk.Conn fails its close request at once instead of waiting it out.
	<-c.parked
	c.Close()
}

func (c *Conn) stateChanged(event zk.Event) {
	link := c.link
	switch {
	case link == nil:
	case event.State == zk.StateHasSession:
		c.lastReady = time.Now()
		clear(c.failures)
		c.delays.Reset()
		c.handler.Connected(link)
	case event.State == zk.StateDisconnected:
		c.link = nil
		c.config.Known.noteFailure(link.server)
		c.handler.Disconnected(link.readErr)
	}
}

// silence drops the zk.Conn's messages; the handler hears of the same events.
type silence struct{}

func (silence) Printf(string, ...any) {}
