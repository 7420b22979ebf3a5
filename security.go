package zkrecipes

import (
	"cmp"
	"context"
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
		c.TLS = cmp.Or(config, new(tls.Config)).Clone()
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

// SASLMechanism is a way to log in with SASL. [WithSASL] has one for DIGEST-MD5,
// and the module zkrecipes/kerberos one for GSSAPI.
type SASLMechanism interface {
	// LogIn runs on every connection, before any request, and must return when
	// ctx ends. The host is the server's as the connect string names it. Each
	// call of exchange sends a token and returns the server's, or an error that
	// matches [ErrAuthFailed] if the server refuses it.
	//
	// If LogIn's error is fatal, as ErrAuthFailed is, Connect fails or the client
	// closes. After any other the client tries again, except that Connect gives
	// up on an error that is not recoverable once it recurs on every server.
	LogIn(ctx context.Context, host string, exchange func(token []byte) ([]byte, error)) error
}

// WithSASLMechanism logs in with the mechanism on every connection, in place of
// [WithSASL]. Unless [WithACL] says otherwise, new nodes are then for this identity only.
func WithSASLMechanism(mechanism SASLMechanism) Option {
	return func(c *settings) error {
		if mechanism == nil {
			return errors.New("the SASL mechanism is nil")
		}
		c.SASL = mechanism
		return nil
	}
}
