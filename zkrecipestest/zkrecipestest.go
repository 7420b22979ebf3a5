// Package zkrecipestest gives a test a connected client on an embedded server,
// in one line. Holds, terms and deliveries are real, and the client's link makes
// it lose them.
//
//	client := zkrecipestest.Connect(t)
//	hold, err := lock.New(client, "/locks/billing").Acquire(t.Context())
//	client.Link.Expire()
//	<-hold.Context().Done()
//
//	rival := client.Server.Connect(t) // another session, over a link of its own
//
// Everything is closed when the test ends. No socket is opened, so the package
// also works inside a testing/synctest bubble, where timeouts and delays cost no
// real time. Pass it the bubble's own t.
package zkrecipestest

import (
	"context"
	"testing"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/embedded"
)

// connectTimeout fails a test that connects to a stopped server.
const connectTimeout = 30 * time.Second

// Client is a connected client with the controls of its network path. It is a
// [zkrecipes.Conn], so every recipe takes it.
type Client struct {
	*zkrecipes.Client
	// Link breaks, slows and counts this client's traffic, and no other's.
	Link *embedded.Link
	// Server is what the client is connected to. It connects further clients.
	Server *Server
}

var _ zkrecipes.Conn = (*Client)(nil)

// Connect starts a server and returns a client of it. It is short for
// NewServer(t).Connect(t, options...).
func Connect(t testing.TB, options ...zkrecipes.Option) *Client {
	t.Helper()
	return NewServer(t).Connect(t, options...)
}

// Server is an embedded server that lasts as long as a test.
type Server struct{ *embedded.Server }

// NewServer starts a server that has no listener, and closes it when the test ends.
func NewServer(t testing.TB, options ...embedded.Option) *Server {
	t.Helper()
	server, err := embedded.Start(append([]embedded.Option{embedded.WithoutListener()}, options...)...)
	if err != nil {
		t.Fatalf("zkrecipestest: %v", err)
	}
	t.Cleanup(func() {
		if err := server.Close(); err != nil {
			t.Errorf("zkrecipestest: %v", err)
		}
	})
	return &Server{server}
}

// Connect returns a client with a session and a link of its own, and closes it
// when the test ends.
func (s *Server) Connect(t testing.TB, options ...zkrecipes.Option) *Client {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), connectTimeout)
	defer cancel()
	link := s.NewLink()
	client, err := zkrecipes.Connect(ctx, link.Addr(), append([]zkrecipes.Option{zkrecipes.WithDialer(link.Dial)}, options...)...)
	if err != nil {
		t.Fatalf("zkrecipestest: %v", err)
	}
	t.Cleanup(func() {
		link.Heal() // or Close would wait for a server that it cannot reach
		_ = client.Close()
	})
	return &Client{Client: client, Link: link, Server: s}
}
