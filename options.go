package zkrecipes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes/internal/client/driver"
	"github.com/zkrecipes/zkrecipes/internal/client/session"
	"github.com/zkrecipes/zkrecipes/internal/wire"
)

const (
	minSessionTimeout = 100 * time.Millisecond
	maxSessionTimeout = 24 * time.Hour
	minSizeLimit      = 4 << 10
)

// Option changes a setting of [Connect].
type Option func(*settings) error

type settings session.Config

func defaultConfig() settings {
	return settings{
		Config: driver.Config{
			SessionTimeout: 15 * time.Second,
			Known:          new(driver.ServerList),
			MaxReply:       64 << 20,
			MinDelay:       10 * time.Millisecond,
			MaxDelay:       time.Second,
			Logger:         zap.NewNop(),
		},
		WallClock:  func(now time.Time) time.Time { return now.Round(0) },
		MaxRequest: wire.MaxFrame,
	}
}

// WithSessionTimeout asks for a session timeout, 15 seconds by default. The
// server may grant another. A crashed holder blocks others for this long, and
// a hold survives an outage of a quarter of it.
func WithSessionTimeout(timeout time.Duration) Option {
	return func(c *settings) error {
		if timeout < minSessionTimeout || timeout > maxSessionTimeout {
			return fmt.Errorf("the session timeout must be from %v to %v, not %v", minSessionTimeout, maxSessionTimeout, timeout)
		}
		c.SessionTimeout = timeout
		return nil
	}
}

// WithDigest adds a user and password, which are sent first on every connection.
// Unless [WithACL] says otherwise, new nodes are then for this identity only.
func WithDigest(user, password string) Option {
	return func(c *settings) error {
		if user == "" || strings.Contains(user, ":") {
			return errors.New("a digest user must have a name without a colon")
		}
		c.Credentials = append(c.Credentials, driver.Credential{Scheme: "digest", Secret: []byte(user + ":" + password)})
		return nil
	}
}

// WithACL sets the ACL of every node that the client and its recipes create.
// The default is creator-only with credentials, and open to all without.
func WithACL(acl ...ACL) Option {
	return func(c *settings) error {
		if len(acl) == 0 {
			return errors.New("an ACL needs at least one entry")
		}
		c.ACL = append([]ACL{}, acl...)
		return nil
	}
}

// WithDialer replaces how connections are opened. It gets each server's
// address as the connect string names it, unresolved.
func WithDialer(dial func(ctx context.Context, network, address string) (net.Conn, error)) Option {
	return func(c *settings) error {
		if dial == nil {
			return errors.New("the dialer is nil")
		}
		c.Dial = dial
		return nil
	}
}

// RetryPolicy says how the client behaves in an outage. A zero field keeps its default.
type RetryPolicy struct {
	// MinDelay and MaxDelay, 10 ms and 1 s by default, bound the growing, jittered
	// pause after each round of failed attempts to connect. The client pauses
	// less where that would cost it the session or a hold.
	MinDelay, MaxDelay time.Duration
	// GiveUpAfter fails a request with ErrConnectionLost once it has gone
	// unanswered for this long. By default only its context ends it.
	GiveUpAfter time.Duration
}

// WithRetryPolicy sets the retry policy.
func WithRetryPolicy(policy RetryPolicy) Option {
	return func(c *settings) error {
		c.MinDelay = cmp.Or(policy.MinDelay, min(c.MinDelay, cmp.Or(policy.MaxDelay, c.MinDelay)))
		c.MaxDelay = cmp.Or(policy.MaxDelay, max(c.MaxDelay, c.MinDelay))
		c.GiveUpAfter = policy.GiveUpAfter
		if c.MinDelay < 0 || c.MaxDelay < c.MinDelay || c.GiveUpAfter < 0 {
			return fmt.Errorf("the retry policy %+v has a negative time, or MaxDelay under MinDelay", policy)
		}
		return nil
	}
}

// WithMaxRequestSize tells the client the server's jute.maxbuffer, if that is
// not the default of 1,048,575 bytes.
func WithMaxRequestSize(bytes int) Option {
	return func(c *settings) error { return setSizeLimit(&c.MaxRequest, bytes) }
}

// WithMaxReplySize bounds the memory for one reply, 64 MiB by default.
func WithMaxReplySize(bytes int) Option {
	return func(c *settings) error { return setSizeLimit(&c.MaxReply, bytes) }
}

func setSizeLimit(limit *int, bytes int) error {
	if bytes < minSizeLimit {
		return fmt.Errorf("a size limit must be at least %d bytes, not %d", minSizeLimit, bytes)
	}
	*limit = bytes
	return nil
}
