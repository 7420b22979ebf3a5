package embedded

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"go.uber.org/zap"
)

const anyLoopbackPort = "127.0.0.1:0"

type config struct {
	listenAddr             string
	socketless             bool
	tick                   time.Duration
	minTimeout, maxTimeout time.Duration
	dataDir                string
	wrapSequence           bool
	log                    *zap.Logger
	err                    error
}

// Option configures [Start].
type Option func(*config)

func newConfig(opts []Option) config {
	cfg := config{
		listenAddr: anyLoopbackPort,
		tick:       time.Millisecond,
		minTimeout: 100 * time.Millisecond,
		maxTimeout: time.Minute,
		log:        zap.NewNop(),
	}
	for _, opt := range opts {
		opt(&cfg)
	}
	return cfg
}

// WithListenAddr listens on a host:port in place of a free loopback port.
func WithListenAddr(addr string) Option {
	return func(c *config) {
		// The net package would take an empty address for every interface.
		c.listenAddr = strings.TrimSpace(addr)
		if c.listenAddr == "" {
			c.err = errors.New("the listen address is empty")
		}
	}
}

// WithoutListener opens no socket, as testing/synctest requires. Clients connect
// through [Server.Dial] or [Link.Dial].
func WithoutListener() Option { return func(c *config) { c.socketless = true } }

// WithTickTime treats sessions as ZooKeeper does with that tickTime: timeouts
// are held between 2 and 20 ticks, and expiry waits for the next tick. By
// default timeouts may be from 100 ms to a minute, and expiry is prompt.
func WithTickTime(tick time.Duration) Option {
	return func(c *config) {
		if tick < time.Millisecond || tick > time.Hour {
			c.err = fmt.Errorf("the tick time %v is not between 1ms and 1h", tick)
		}
		c.tick, c.minTimeout, c.maxTimeout = tick, 2*tick, 20*tick
	}
}

// WithDataDir keeps nodes and sessions in a directory, which is created if need
// be. Only one server can use it at a time.
func WithDataDir(dir string) Option {
	return func(c *config) {
		c.dataDir = dir
		if dir == "" {
			c.err = errors.New("the data directory's name is empty")
		}
	}
}

// WithLogger logs sessions, dropped clients and failures. The default is silence.
func WithLogger(log *zap.Logger) Option {
	return func(c *config) {
		if log != nil {
			c.log = log
		}
	}
}

// WithWrappingSequence makes sequence numbers go negative after 2147483647, as
// on old servers. By default they stick there, as on ZooKeeper 3.9.
func WithWrappingSequence() Option { return func(c *config) { c.wrapSequence = true } }
