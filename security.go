package zkrecipes

import (
	"crypto/tls"
	"errors"

	"github.com/zkrecipes/zkrecipes/internal/client/driver"
)

// WithTLS encrypts every connection, also those of [WithDialer]. A nil config
// trusts the system's roots. Unless ServerName is set, each server's certificate
// must match its name in the connect string.
//
// A client certificate is an identity of scheme x509: unless [WithACL] says
// otherwise, new nodes are then for this identity only.
//
// [Connect] fails with [ErrAuthFailed] if certificates keep it from every server.
// Once it has connected, the client retries after such a failure.
func WithTLS(config *tls.Config) Option {
	return func(c *settings) error {
		if c.TLS = config.Clone(); c.TLS == nil {
			c.TLS = new(tls.Config)
		}
		return nil
	}
}

// WithSASL logs in with SASL DIGEST-MD5 on every connection, and has the server
// prove that it knows the password too. Unless [WithACL] says otherwise, new
// nodes are then for this identity only.
//
// A refusal is final: [Connect] fails with [ErrAuthFailed], or the client closes.
func WithSASL(user, password string) Option {
	return func(c *settings) error {
		if user == "" {
			return errors.New("a SASL user must have a name")
		}
		c.SASL = &driver.Login{User: user, Password: password}
		return nil
	}
}
