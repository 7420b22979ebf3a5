package zkrecipes

import (
	"context"
	"errors"

	"github.com/zkrecipes/zkrecipes/zkconn"
)

// ServersError is [zkconn.ServersError]: what each server did when the client last tried it.
type ServersError = zkconn.ServersError

// ServerFailure is [zkconn.ServerFailure]: why one server gave no connection.
type ServerFailure = zkconn.ServerFailure

// Resolver finds the addresses of a host. A *net.Resolver is one.
type Resolver interface {
	// LookupHost must return when ctx ends.
	LookupHost(ctx context.Context, host string) (addresses []string, err error)
}

// WithResolver replaces how names are looked up. Each address counts as a
// server of its own. With this option, the dialer of [WithDialer] gets those
// addresses in place of names.
func WithResolver(resolver Resolver) Option {
	return func(c *settings) error {
		if resolver == nil {
			return errors.New("the resolver is nil")
		}
		c.Resolver = resolver
		return nil
	}
}

// WithServerTracking makes the client follow the ensemble through a
// reconfiguration. It reads /zookeeper/config on connecting and three times in
// each session timeout, and prefers the servers listed there when it next needs
// one. Those of the connect string remain as a fallback.
//
// The list has no secure ports, so with [WithTLS] every server must use the same.
func WithServerTracking() Option {
	return func(c *settings) error {
		c.TrackServers = true
		return nil
	}
}
