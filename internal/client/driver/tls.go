package driver

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"

	"github.com/zkrecipes/zkrecipes/zkconn"
)

// secured returns socket under TLS, if that is configured. The handshake is still to come.
func secured(socket net.Conn, config *tls.Config, to server) net.Conn {
	if config == nil {
		return socket
	}
	if config.ServerName == "" {
		config = config.Clone()
		config.ServerName = to.host()
	}
	return tls.Client(socket, config)
}

func (l *Link) shakeHandsTLS(ctx context.Context) error {
	conn, ok := l.Conn.(*tls.Conn)
	if !ok || l.owner.config.TLS == nil {
		return nil
	}
	err := conn.HandshakeContext(ctx)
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

// explainTLS marks a refusal by TLS as such, and leaves other errors alone.
func explainTLS(err error) error {
	if !refusedByTLS(err) {
		return err
	}
	if alerted(err) {
		err = fmt.Errorf("the server refused the TLS connection; the client certificate may be missing or untrusted: %w", err)
	}
	return refusal{err, zkconn.ErrAuthFailed}
}
