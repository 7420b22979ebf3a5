package driver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	// refusalLimit is how often a server must refuse before that is taken for its last word.
	refusalLimit = 5

	statusTimeout = time.Second
	maxStatus     = 4 << 10
)

var (
	errSlowLookup = errors.New("the name server has not answered")
	errSlowDial   = errors.New("does not accept the connection in time")
	errSilent     = errors.New("accepts the connection, but does not answer")
	errNoQuorum   = errors.New("is up, but serves no requests: it has no quorum, or is still starting")
	errReadOnly   = errors.New("is up, but read-only: it has no quorum")
	errTurnedAway = errors.New("is serving, but closed the connection: it may be limiting new connections")
	errHungUp     = errors.New("closed the connection without a ZooKeeper handshake: it may need TLS, or have reached maxClientCnxns for this host")
)

// refusal is a failure that is unlikely to pass by itself.
type refusal struct {
	error
	verdict error // the sentinel that Connect fails with if every server refuses
}

func (r refusal) Unwrap() error { return r.error }

// failed records a failed attempt, and ends the session if no other can succeed.
func (c *Conn) failed(s server, err error) {
	if c.alive.Err() != nil {
		return
	}
	c.config.Known.noteFailure(s)
	err = explainTLS(err)
	refused, isRefusal := errors.AsType[refusal](err)
	if !isRefusal && (errors.Is(err, zkconn.ErrSessionExpired) || zkconn.ClassOf(err) == zkconn.Fatal) {
		c.end(fmt.Errorf("%s: %w", s.name, err))
		return
	}
	c.report(s, err)
	if !isRefusal {
		return
	}
	c.refusals[s]++
	if c.refusedByAll() {
		c.end(zkconn.Because(refused.verdict, "%w", c.summary()))
	}
}

func (c *Conn) end(cause error) {
	c.kill()
	c.handler.Ended(cause)
}

// refusedByAll is true only for a client that has never been connected. Later
// refusals are retried: certificates get rotated, and servers mended.
func (c *Conn) refusedByAll() bool {
	if !c.config.FirstSession || !c.lastReady.IsZero() {
		return false
	}
	for _, name := range c.config.Servers {
		// One address speaks for a name: the others may be of a family that is not in use.
		if !slices.ContainsFunc(c.config.Known.servers(name), func(s server) bool { return c.refusals[s] >= refusalLimit }) {
			return false
		}
	}
	return true
}

// report tells the handler how things stand with every server.
func (c *Conn) report(s server, err error) {
	c.failures[s] = err
	c.handler.Failed(c.summary())
}

func (c *Conn) summary() *zkconn.ServersError {
	known, summary := c.config.Known, new(zkconn.ServersError)
	for _, s := range known.servers(known.names(c.config.Servers)...) {
		if err := c.failures[s]; err != nil {
			summary.Servers = append(summary.Servers, zkconn.ServerFailure{Name: s.name, Address: s.address, Err: err})
		}
	}
	return summary
}

// hungUp reports whether the other side closed or reset the connection.
func hungUp(err error) bool {
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return !failure.Timeout() && !alerted(err)
	}
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrClosedPipe)
}

// explainHangUp asks a server why it closes connections. Every server answers
// srvr, whatever its list of allowed commands.
func (c *Conn) explainHangUp(ctx context.Context, s server) error {
	link, err := c.open(ctx, s, time.Now().Add(statusTimeout))
	if err != nil {
		return errHungUp
	}
	defer link.Close()
	link.write([]byte("srvr"))
	status, _ := io.ReadAll(io.LimitReader(link.in, maxStatus))
	switch {
	case bytes.Contains(status, []byte("not currently serving")):
		return errNoQuorum
	case bytes.Contains(status, []byte("Mode: read-only")):
		return errReadOnly
	case bytes.Contains(status, []byte("Mode: ")):
		return errTurnedAway
	}
	return errHungUp
}
