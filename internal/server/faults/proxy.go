package faults

import (
	"context"
	"fmt"
	"io"
	"net"
	"sync"
)

// Proxy listens on loopback and forwards connections to a server through its Link.
type Proxy struct {
	*Link
	listener net.Listener
	cancel   context.CancelFunc
	running  sync.WaitGroup
}

// NewProxy starts a proxy for the server at backend, a host:port.
func NewProxy(backend string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("proxy for %s: %w", backend, err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	p := &Proxy{Link: new(Link), listener: listener, cancel: cancel}
	p.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			wrapped := p.Wrap(client)
			p.running.Go(func() { forward(ctx, wrapped, backend) })
		}
	})
	return p, nil
}

// Addr returns the host:port that clients connect to.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Close cuts all connections and waits for the proxy to stop.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.cancel()
	p.Refuse()
	p.running.Wait()
}

func forward(ctx context.Context, client net.Conn, backend string) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", backend)
	if err != nil {
		return
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()

	var replies sync.WaitGroup
	replies.Go(func() {
		_, _ = io.Copy(client, server)
		_ = client.Close()
	})
	_, _ = io.Copy(server, client)
	_ = server.Close()
	replies.Wait()
}
