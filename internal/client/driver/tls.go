package driver

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
)

// A name may stand for several servers, so one round need not have met them all.
const refusedRoundsLimit = 5

// secured returns socket under TLS, if that is configured. The handshake is still to come.
func secured(socket net.Conn, config *tls.Config, server string) net.Conn {
	if config == nil {
		return socket
	}
	if config.ServerName == "" {
		config = config.Clone()
		config.ServerName, _, _ = net.SplitHostPort(server)
	}
	return tls.Client(socket, config)
}

func (l *Link) shakeHandsTLS() error {
	conn, ok := l.Conn.(*tls.Conn)
	if !ok || l.owner.config.TLS == nil {
		return nil
	}
	err := conn.Handshake()
	if err == nil || refusedByTLS(err) {
		return err
	}
	return fmt.Errorf("no TLS handshake (is this the secureClientPort, and does it need a client certificate?): %w", err)
}

// refusedByTLS reports whether one side turned the other down, as opposed to
// trouble with the network. Under TLS 1.3 the server's verdict on our
// certificate comes only with the first read.
func refusedByTLS(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	return untrusted || notTLS || alerted(err)
}

func alerted(err error) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && failure.Op == "remote error"
}

// hopeless counts a failed handshake, and reports whether a client that has
// never been connected is turned down by every server. Later refusals are
// retried: certificates get rotated, and servers mended.
func (c *Conn) hopeless(server string, err error) bool {
	if !c.config.FirstSession || !c.lastReady.IsZero() || !refusedByTLS(err) {
		return false
	}
	if c.refusals == nil {
		c.refusals = map[string]int{}
	}
	c.refusals[server]++
	for _, other := range c.config.Servers {
		if c.refusals[other] < refusedRoundsLimit {
			return false
		}
	}
	return true
}

func explainRefusal(err error) error {
	if alerted(err) {
		return fmt.Errorf("the server refused the TLS connection; the client certificate may be missing or untrusted: %w", err)
	}
	return err
}
