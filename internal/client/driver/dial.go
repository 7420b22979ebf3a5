package driver

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"time"
)

// usualHeadStart is how long a server has to itself before the next is tried as well.
const usualHeadStart = 250 * time.Millisecond

// noHosts keeps the zk.Conn out of the choice of servers.
type noHosts struct{ conn *Conn }

func (noHosts) Init([]string) error { return nil }

func (noHosts) Len() int { return 1 }

func (noHosts) Connected() {}

// Next reports the start of a new round only once the session is over: that
// makes the zk.Conn sleep for a second, and it is the only place where it
// notices that it was closed.
func (h noHosts) Next() (server string, retryStart bool) {
	over := h.conn.alive.Err() != nil
	if over {
		h.conn.park()
	}
	return "", over
}

// dial returns a link that is ready for requests, and fails only once the session is over.
func (c *Conn) dial(_, _ string, _ time.Duration) (net.Conn, error) {
	// A server that drops each connection at once must not make us spin.
	c.sleep(c.bounded(c.config.MinDelay - time.Since(c.lastReady)))
	for c.alive.Err() == nil {
		link := c.findServer()
		if link == nil {
			break
		}
		err := link.prepare()
		if err == nil {
			c.link = link
			return link, nil
		}
		c.failed(link.server, err)
		if c.alive.Err() == nil {
			c.sleep(c.pause())
		}
	}
	return nil, c.alive.Err()
}

func (c *Conn) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-c.alive.Done():
	}
}

// pause returns the next of the growing pauses between rounds of attempts.
func (c *Conn) pause() time.Duration { return c.bounded(c.delays.NextBackOff()) }

// bounded keeps a pause from costing the session or a hold.
func (c *Conn) bounded(pause time.Duration) time.Duration {
	if c.handler.Urgent() {
		return min(pause, c.timeout/32)
	}
	return min(pause, c.timeout/4)
}

// attemptLimit bounds one attempt, so that a hung server cannot outlast the session.
func (c *Conn) attemptLimit() time.Duration {
	switch {
	case c.handler.Urgent():
		return c.timeout / 8
	case c.lastReady.IsZero():
		return c.timeout / 2
	default:
		return c.timeout / 4
	}
}

// headStart is shorter for a short session, and longer where servers are far away.
func (c *Conn) headStart() time.Duration {
	return min(max(min(usualHeadStart, c.timeout/16), 2*c.config.Known.lastHandshake()), c.attemptLimit())
}

// needsLookup reports whether a name is not dialed as it is.
func (c *Config) needsLookup(name string) bool {
	_, err := netip.ParseAddrPort(name)
	return err != nil && (c.Dial == nil || c.Resolver != nil)
}

func (c *Config) lookUp(ctx context.Context, name string) (addresses []string, err error) {
	host, port, err := net.SplitHostPort(name)
	if err != nil {
		return nil, err
	}
	resolver := c.Resolver
	if resolver == nil {
		resolver = net.DefaultResolver
	}
	hosts, err := resolver.LookupHost(ctx, host)
	if err != nil {
		return nil, err
	}
	if len(hosts) == 0 {
		return nil, &net.DNSError{Err: "no addresses", Name: host, IsNotFound: true}
	}
	for _, host := range hosts {
		addresses = append(addresses, net.JoinHostPort(host, port))
	}
	return addresses, nil
}

// open returns a link on which nothing of ZooKeeper's has been sent.
func (c *Conn) open(ctx context.Context, to server, deadline time.Time) (*Link, error) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	dial := c.config.Dial
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	socket, err := dial(ctx, "tcp", to.address)
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" {
		return nil, failure.Err // the rest repeats the address
	} else if err != nil {
		return nil, err
	}
	link := newLink(c, to, socket)
	err = link.SetDeadline(deadline)
	if err == nil {
		err = link.shakeHandsTLS(ctx)
	}
	if err != nil {
		_ = link.Close()
		return nil, err
	}
	return link, nil
}
