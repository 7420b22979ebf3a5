package embedded

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.uber.org/zap"
)

const (
	anyLoopbackPort      = "127.0.0.1:0"
	defaultSweepInterval = time.Minute
)

type config struct {
	listenAddr             string
	socketless             bool
	tick                   time.Duration
	minTimeout, maxTimeout time.Duration
	sweepInterval          time.Duration
	tls                    *tls.Config
	zxidsFromZero          bool
	dataDir                string
	wrapSequence           bool
	log                    *zap.Logger
	err                    error
}

// Option configures [Start].
type Option func(*config)

func newConfig(opts []Option) config {
	cfg := config{
		listenAddr:    anyLoopbackPort,
		tick:          time.Millisecond,
		minTimeout:    100 * time.Millisecond,
		maxTimeout:    time.Minute,
		sweepInterval: defaultSweepInterval,
		log:           zap.NewNop(),
	}
	for _, opt := range opts {
		if opt == nil {
			return config{err: errors.New("an option is nil")}
		}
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

// WithSweepInterval sets how often emptied containers and nodes past their TTL
// are deleted. The default is a minute, as in ZooKeeper.
func WithSweepInterval(interval time.Duration) Option {
	return func(c *config) {
		if interval < time.Millisecond {
			c.err = fmt.Errorf("the sweep interval %v is under 1ms", interval)
		}
		c.sweepInterval = interval
	}
}

// WithTLS encrypts every connection, also those of links and of [Server.Dial].
// The config needs a certificate. If it verifies a client's certificate, the
// subject becomes an identity of scheme x509.
func WithTLS(settings *tls.Config) Option {
	return func(c *config) {
		c.tls = settings.Clone()
		if c.tls == nil || len(c.tls.Certificates) == 0 && c.tls.GetCertificate == nil && c.tls.GetConfigForClient == nil {
			c.err = errors.New("the TLS config has no certificate")
		}
	}
}

// WithZxidsFromZero makes an empty server count zxids from zero, as a ZooKeeper
// does that has lost its data. After [Server.RestartEmpty], fencing tokens then
// repeat, and a client that has seen a later zxid is turned away. By default an
// empty server counts on from the clock.
func WithZxidsFromZero() Option { return func(c *config) { c.zxidsFromZero = true } }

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
