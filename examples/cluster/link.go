package main

import (
	"context"
	"net"
)

// link is a worker's network. Once cut, it stays cut.
type link struct {
	intact context.Context
	cut    context.CancelFunc
}

func newLink() *link {
	intact, cut := context.WithCancel(context.Background())
	return &link{intact, cut}
}

func (c *link) isCut() bool { return c.intact.Err() != nil }

func (c *link) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if c.isCut() {
		return nil, net.ErrClosed
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err == nil {
		context.AfterFunc(c.intact, func() { conn.Close() })
	}
	return conn, err
}
