package embedded

import (
	"crypto/tls"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"io"
	"net"

	"go.uber.org/zap"
)

// tlsSocket is the server's end of an encrypted connection.
type tlsSocket struct{ *tls.Conn }

// Close sends no closing alert, whose write could block under the server's lock.
func (t tlsSocket) Close() error { return t.NetConn().Close() }

// encrypt goes beneath a link, which can then still tell one request from another.
func (s *Server) encrypt(socket net.Conn) (net.Conn, *tls.Conn) {
	if s.tls == nil {
		return socket, nil
	}
	encrypted := tls.Server(socket, s.tls)
	return tlsSocket{encrypted}, encrypted
}

func (s *Server) logFailedTLS(c *conn, readErr error) {
	if readErr == nil || c.encrypted == nil || errors.Is(readErr, io.EOF) || errors.Is(readErr, net.ErrClosed) {
		return
	}
	if !c.encrypted.ConnectionState().HandshakeComplete {
		s.log.Warn("closing a connection: no TLS handshake", zap.Stringer("client", c.socket.RemoteAddr()), zap.Error(readErr))
	}
}

// verifiedSubject returns the name in the client's certificate, if that has been verified.
func verifiedSubject(encrypted *tls.Conn) string {
	if encrypted == nil {
		return ""
	}
	chains := encrypted.ConnectionState().VerifiedChains
	if len(chains) == 0 {
		return ""
	}
	// The parsed Subject would reorder the attributes, and Java does not.
	var subject pkix.RDNSequence
	if _, err := asn1.Unmarshal(chains[0][0].RawSubject, &subject); err != nil {
		return ""
	}
	return subject.String()
}
