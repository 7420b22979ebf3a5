// Package session solves retrying, reconnecting, lost replies and clean-up for
// everything above it.
//
// A [Client] runs one [Session] after another. Each session has one mutex over
// all its state. Callers queue work under it, one goroutine (the pump) turns
// the queues into frames, and the driver's reader settles replies. Unexported
// methods of Session expect the mutex to be held, unless they take a context or
// say otherwise.
package session

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Client outlives its sessions.
type Client struct {
	config      Config
	metrics     *metrics
	states      stateFeed
	logs        logQueue
	current     atomic.Pointer[Session]
	subjectSize atomic.Int64 // of the client certificate
	life        context.Context
	end         context.CancelCauseFunc

	mu      sync.Mutex // orders starting a worker against Close
	workers sync.WaitGroup
}

// Connect returns once the first session stands.
func Connect(ctx context.Context, config Config) (*Client, error) {
	c := &Client{config: config}
	c.config.TLS = measuringSubjects(config.TLS, &c.subjectSize)
	c.life, c.end = context.WithCancelCause(context.Background())
	var err error
	c.metrics, err = newMetrics(config.Telemetry.Meter)
	if err != nil {
		return nil, err
	}
	first, err := open(c)
	if err != nil {
		return nil, err
	}
	c.current.Store(first)
	c.workers.Go(c.supervise)
	if _, err := c.session(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Client) supervise() {
	for {
		s := c.current.Load()
		select {
		case <-s.life.Done():
		case <-c.life.Done():
		}
		if cause := context.Cause(s.life); zkconn.ClassOf(cause) == zkconn.Fatal {
			c.end(cause)
		}
		if c.life.Err() != nil {
			s.close(context.Cause(c.life))
			c.changeState(zkconn.Closed)
			return
		}
		c.changeState(zkconn.Expired)
		next, err := open(c)
		if err != nil {
			c.end(err)
			continue
		}
		c.current.Store(next)
		close(s.replaced)
		s.close(zkconn.ErrSessionExpired)
	}
}

// Close ends the session and waits for every goroutine.
func (c *Client) Close() {
	c.mu.Lock()
	c.end(zkconn.ErrClosed)
	c.mu.Unlock()
	c.workers.Wait()
	c.logs.writer.Wait()
}

// Go runs work with a context that ends with the client, and makes Close wait
// for it. It fails if the client has ended.
func (c *Client) Go(work func(context.Context)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() == nil {
		c.workers.Go(func() { work(c.life) })
	}
	return context.Cause(c.life)
}

// Logger returns the client's logger.
func (c *Client) Logger() *zap.Logger { return c.config.Logger }

// Telemetry returns the client's instruments.
func (c *Client) Telemetry() zkconn.Telemetry { return c.config.Telemetry }

// Session returns the live session, and waits for one if there is none.
func (c *Client) Session(ctx context.Context) (*zkconn.Session, error) {
	ctx, cancel := c.bound(ctx)
	defer cancel()
	s, err := c.session(ctx)
	if err != nil {
		return nil, err
	}
	return s.handle.Load(), nil
}

// sessionFor returns the session that a transaction is pinned to, or else the live one.
func (c *Client) sessionFor(ctx context.Context, pinned *zkconn.Session) (*Session, error) {
	if pinned == nil {
		return c.session(ctx)
	}
	if s := c.current.Load(); s.handle.Load() == pinned {
		return s, nil
	}
	if pinned.Context().Err() == nil {
		return nil, zkconn.Because(zkconn.ErrInvalidArgument, "its session is another client's")
	}
	return nil, context.Cause(pinned.Context())
}

// Owned returns the handle of an ephemeral node of the present session, or nil.
func (c *Client) Owned(path string) *zkconn.OwnedNode {
	s := c.current.Load()
	s.mu.Lock()
	defer s.mu.Unlock()
	if node := s.owned.byPath[c.config.Chroot+path]; node != nil {
		return node.handle
	}
	return nil
}

func (c *Client) session(ctx context.Context) (*Session, error) {
	for {
		s := c.current.Load()
		ready := s.ready
		switch {
		case c.life.Err() != nil:
			return nil, context.Cause(c.life)
		case ctx.Err() != nil:
			return nil, s.interrupted(ctx)
		case s.life.Err() != nil:
			ready = nil
		case s.handle.Load() != nil:
			return s, nil
		}
		select {
		case <-ready:
		case <-s.replaced:
		case <-c.life.Done():
		case <-ctx.Done():
		}
	}
}

// bound applies the retry policy's limit to one call.
func (c *Client) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if c.config.GiveUpAfter == 0 {
		return ctx, func() {}
	}
	return context.WithTimeoutCause(ctx, c.config.GiveUpAfter, errGaveUp)
}

var errGaveUp = zkconn.Because(zkconn.ErrConnectionLost, "the retry policy gave up")

// interrupted explains a call whose context ended, with the outage that held it up.
func (s *Session) interrupted(ctx context.Context) error {
	if outage := s.outage.Load(); outage != nil {
		return fmt.Errorf("%w (%w: %w)", zkconn.Ended(ctx), zkconn.ErrConnectionLost, *outage)
	}
	return zkconn.Ended(ctx)
}

// expiredUnapplied reports whether only the end of its session stopped a call.
func expiredUnapplied(err error) bool {
	return errors.Is(err, zkconn.ErrSessionExpired) && !errors.Is(err, zkconn.ErrUnknownOutcome)
}
