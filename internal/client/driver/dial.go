package driver

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"time"
)

// rotation hands out server names unresolved, so that each dial looks them up afresh.
type rotation struct {
	conn    *Conn
	servers []string
}

func (r *rotation) Init(shuffled []string) error {
	r.servers = shuffled
	return nil
}

func (r *rotation) Len() int { return len(r.servers) }

func (r *rotation) Connected() {}

// Next reports the start of a new round only once the session is over: that
// makes the zk.Conn sleep for a second, and it is the only place where it
// notices that it was closed.
func (r *rotation) Next() (server string, retryStart bool) {
	c := r.conn
	c.attempts++
	if retryStart = c.alive.Err() != nil; retryStart {
		c.park()
	}
	return r.servers[c.attempts%len(r.servers)], retryStart
}

func (c *Conn) dial(network, server string, _ time.Duration) (net.Conn, error) {
	select {
	case <-time.After(c.delay()):
	case <-c.alive.Done():
	}
	if err := c.alive.Err(); err != nil {
		return nil, err
	}
	deadline := time.Now().Add(c.patience())
	ctx, cancel := context.WithDeadline(c.alive, deadline)
	defer cancel()
	socket, err := c.config.Dial(ctx, network, server)
	if err != nil {
		c.failed(server, err)
		return nil, err
	}
	c.link = newLink(c, server, socket, deadline)
	return c.link, nil
}

func (c *Conn) failed(server string, err error) {
	c.failures++
	if c.alive.Err() == nil {
		c.handler.Failed(fmt.Errorf("%s: %w", server, err))
	}
}

// delay lets a round of attempts run without a pause, and backs off between rounds.
func (c *Conn) delay() time.Duration {
	var delay time.Duration
	switch {
	case c.failures == 0 && !c.lastReady.IsZero():
		// A server that drops each connection at once must not make us spin.
		delay = c.config.MinDelay - time.Since(c.lastReady)
	case c.failures > 0 && c.failures%len(c.config.Servers) == 0:
		delay = c.delays.NextBackOff()
	}
	if c.handler.Urgent() {
		return min(delay, c.timeout/32)
	}
	return min(delay, c.timeout/4)
}

// patience bounds one attempt, so that a hung server cannot outlast the session.
func (c *Conn) patience() time.Duration {
	switch {
	case c.handler.Urgent():
		return c.timeout / 8
	case c.lastReady.IsZero():
		return c.timeout / 2
	default:
		return c.timeout / 4
	}
}

// DialTCP tries the addresses of a name in random order. A name often stands
// for a whole ensemble, and its first address may accept without serving.
func DialTCP(ctx context.Context, network, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	hosts, err := net.DefaultResolver.LookupHost(ctx, host)
	if err != nil {
		return nil, err
	}
	var failures error
	for _, i := range rand.Perm(len(hosts)) {
		socket, err := new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(hosts[i], port))
		if err == nil {
			return socket, nil
		}
		failures = errors.Join(failures, err)
	}
	return nil, failures
}
