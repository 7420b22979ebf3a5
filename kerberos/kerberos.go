// Package kerberos logs a client in to ZooKeeper with SASL GSSAPI, from a keytab
// or a ticket cache. It is a module of its own, so that only its users build a
// Kerberos library.
//
// A [Login] keeps its ticket-granting ticket fresh until it is closed, and keeps
// each server's ticket until that expires, so most reconnects need no KDC. A
// connection outlasts the ticket that it was opened with.
//
// Connect fails with ErrAuthFailed if every server refuses the login. A client
// that has connected once keeps trying, so it recovers when a keytab is replaced
// or somebody runs kinit.
//
// Kerberos proves who both sides are. It does not protect the traffic; TLS does.
package kerberos

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/jcmturner/gokrb5/v8/config"
	"golang.org/x/sync/singleflight"

	"github.com/zkrecipes/zkrecipes"
)

// The pause before the next renewal is half of the ticket's remaining life,
// but at least minRenewalPause. Once it has expired, logins renew on demand.
const minRenewalPause = time.Second

// Login is one Kerberos identity, for [zkrecipes.WithSASLMechanism]. Any number
// of clients can share it.
type Login struct {
	service string
	config  *config.Config
	source  source
	fetches singleflight.Group // by service principal; the ticket-granting ticket's key is empty

	mu       sync.Mutex
	granting ticket
	services map[string]ticket
	renewal  *time.Timer
	closed   bool
}

var _ zkrecipes.SASLMechanism = (*Login)(nil)

// OpenKeytab logs in with the keys in a file, which it reads again for each new
// ticket. The principal may lack its realm, and may be empty if the file has
// only one. The context bounds only this first login.
func OpenKeytab(ctx context.Context, path, principal string, options ...Option) (*Login, error) {
	return open(ctx, keytabFile{strings.TrimPrefix(path, "FILE:"), strings.TrimSpace(principal)}, options)
}

// OpenCache uses the ticket that kinit left in a file. An empty path stands for
// $KRB5CCNAME, or else /tmp/krb5cc_UID. The Login renews the ticket for as long as
// the KDC allows, and picks up a newer one from the file, which it never writes.
func OpenCache(ctx context.Context, path string, options ...Option) (*Login, error) {
	cache, err := findCache(path)
	if err != nil {
		return nil, fmt.Errorf("kerberos: %w: %w", zkrecipes.ErrInvalidArgument, err)
	}
	return open(ctx, cache, options)
}

func open(ctx context.Context, source source, options []Option) (*Login, error) {
	service, config, err := configure(options)
	if err != nil {
		return nil, fmt.Errorf("kerberos: %w: %w", zkrecipes.ErrInvalidArgument, err)
	}
	l := &Login{service: service, config: config, source: source, services: map[string]ticket{}}
	_, err = l.await(ctx, "", l.refresh)
	if err == nil {
		return l, nil
	}
	_ = l.Close()
	if !zkrecipes.IsRecoverable(err) {
		err = fmt.Errorf("%w: %w", zkrecipes.ErrAuthFailed, err)
	}
	return nil, fmt.Errorf("kerberos: %w", err)
}

// Principal returns the identity, as name@REALM. That is its id in a sasl ACL,
// unless the server is set to remove the host or the realm.
func (l *Login) Principal() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.granting.owner.String()
}

// Close stops the renewal. Close the clients first: one that needs a new
// connection afterwards closes with ErrClosed. The error is always nil.
func (l *Login) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	if l.renewal != nil {
		l.renewal.Stop()
	}
	return nil
}

// LogIn implements [zkrecipes.SASLMechanism].
func (l *Login) LogIn(ctx context.Context, host string, exchange func(token []byte) ([]byte, error)) error {
	service := strings.ReplaceAll(l.service, hostMarker, strings.ToLower(strings.TrimSuffix(host, ".")))
	t, err := l.ticketFor(ctx, service)
	if err != nil {
		return fmt.Errorf("no Kerberos ticket for %s: %w", service, err)
	}
	err = authenticate(t, exchange)
	if !errors.Is(err, zkrecipes.ErrAuthFailed) {
		return err
	}
	// The server may have new keys by now, so this is not final, and the next try gets a new ticket.
	l.mu.Lock()
	delete(l.services, service)
	l.mu.Unlock()
	return fmt.Errorf("the server refused the Kerberos ticket of %s for %s: it may not use Kerberos, have another principal or key, or another time", t.owner, service)
}

func (l *Login) ticketFor(ctx context.Context, service string) (ticket, error) {
	l.mu.Lock()
	cached, granting, closed := l.services[service], l.granting, l.closed
	l.mu.Unlock()
	switch {
	case closed:
		return ticket{}, fmt.Errorf("the login is %w", zkrecipes.ErrClosed)
	case cached.valid():
		return cached, nil
	}
	return l.await(ctx, service, func() (ticket, error) {
		t, err := serviceTicket(l.config, granting, service)
		if err != nil && !zkrecipes.IsRecoverable(err) { // ours may have expired, or been revoked
			granting, err = l.await(context.Background(), "", l.refresh)
			if err == nil {
				t, err = serviceTicket(l.config, granting, service)
			}
		}
		if err == nil {
			l.mu.Lock()
			l.services[service] = t
			l.mu.Unlock()
		}
		return t, err
	})
}

// await shares a fetch with other callers. An exchange with the KDC cannot be
// cancelled, so it runs on until its own timeout, and its result serves the next caller.
func (l *Login) await(ctx context.Context, key string, fetch func() (ticket, error)) (ticket, error) {
	select {
	case result := <-l.fetches.DoChan(key, func() (any, error) { return fetch() }):
		t, _ := result.Val.(ticket)
		return t, result.Err
	case <-ctx.Done():
		return ticket{}, fmt.Errorf("the KDC has not answered: %w", ctx.Err())
	}
}

// refresh replaces the ticket-granting ticket, and plans the next renewal whatever the outcome.
func (l *Login) refresh() (ticket, error) {
	l.mu.Lock()
	old := l.granting
	l.mu.Unlock()
	fresh, err := l.source.grantingTicket(l.config, old)
	if err == nil && old.owner != (principal{}) && fresh.owner != old.owner {
		// Nodes that were created as the one would be closed to the other.
		err = fmt.Errorf("the credentials are now those of %s, not %s", fresh.owner, old.owner)
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		l.granting = fresh
	}
	if l.renewal != nil {
		l.renewal.Stop()
	}
	if !l.closed && l.granting.valid() {
		l.renewal = time.AfterFunc(max(time.Until(l.granting.end)/2, minRenewalPause), func() {
			// A failure that lasts shows in the next login.
			_, _ = l.await(context.Background(), "", l.refresh)
		})
	}
	return fresh, err
}
