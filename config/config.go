// Package config shares a typed value through one node, and keeps it live.
//
// # Guarantees
//
// Get never touches the network and allocates nothing. The value in force has
// always passed the codec and the validator, or else is the default. A write
// applies once, and a new node is born with its value, so nobody sees it blank.
// Set and Update wait up to five seconds for Get to show their write.
//
// # Nodes
//
// The value is the data of the node, as the codec encodes it. While the node is
// missing, the default is in force. Only Set and Update write; they create the
// node and its parents as needed.
//
// # Failure
//
// A bad value in the node leaves the last good one in force, and is logged and
// reported in Err with its cause. Without a last good value or [WithDefault],
// Open fails instead. In an outage the value stays and is marked Stale.
package config

import (
	"bytes"
	"context"
	"errors"
	"iter"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/internal/recipe/mirror"
	"github.com/zkrecipes/zkrecipes/nodecache"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// ErrInvalid is a value that the codec or the validator refused. It wraps their error.
var ErrInvalid = zkconn.NewError("invalid value", zkconn.Fatal)

// State is the value in force and where it stands.
type State[T any] struct {
	// Value is shared by all readers: do not modify what it points to.
	Value T
	// Default says that Value is the default, and not from the node.
	Default bool
	// Stat is that of the node when it held Value, and zero for the default.
	Stat zkrecipes.Stat
	// Stale says that the node may have changed unseen.
	Stale bool
	// Err matches [ErrInvalid] while the node holds a bad value. It also says why
	// the node cannot be read, and matches zkrecipes.ErrClosed after Close.
	Err error
}

// Option changes a setting of [Open].
type Option[T any] func(*Config[T])

// WithDefault sets the value in force while the node is missing, or has held
// nothing good yet. It must pass the validator. Without it, a missing node
// stands for the zero value, provided that the validator accepts that.
func WithDefault[T any](value T) Option[T] {
	return func(c *Config[T]) { c.fallback, c.hasDefault = value, true }
}

// WithValidator refuses the values for which validate returns an error, both
// on writing and on reading. It must be safe for concurrent use.
func WithValidator[T any](validate func(T) error) Option[T] {
	return func(c *Config[T]) { c.validate = validate }
}

// Config is safe for many goroutines.
type Config[T any] struct {
	conn       zkrecipes.Conn
	path       string
	codec      codec.Codec[T]
	validate   func(T) error
	fallback   T
	hasDefault bool
	follower   *mirror.Follower[State[T]]
	updating   chan struct{} // local updates take turns instead of failing each other

	// These belong to derive.
	loaded   bool
	seen     nodecache.Node
	good     State[T]
	rejected error // why seen is not in force
}

// Open returns a loaded config, which needs Close. The context bounds only the loading.
func Open[T any](ctx context.Context, conn zkrecipes.Conn, path string, format codec.Codec[T], options ...Option[T]) (*Config[T], error) {
	c := &Config[T]{conn: conn, path: path, codec: format, updating: make(chan struct{}, 1)}
	for _, apply := range options {
		apply(c)
	}
	if c.hasDefault {
		if err := c.check(c.fallback); err != nil {
			return nil, zkconn.Named("open config", path, zkconn.Because(ErrInvalid, "the default: %w", err))
		}
	}
	cache, err := nodecache.Open(ctx, conn, path)
	if err != nil {
		return nil, err
	}
	c.good = State[T]{Value: c.fallback, Default: true}
	c.follower = mirror.Follow(cache, cache.Get, c.derive)
	if state := c.Get(); state.Default && !c.hasDefault && errors.Is(state.Err, ErrInvalid) {
		_ = c.Close()
		return nil, state.Err
	}
	return c, nil
}

// Get returns the value in force.
func (c *Config[T]) Get() State[T] { return c.follower.Get() }

// Watch yields the present state and later ones, until ctx ends or the config
// or its client is closed. A slow loop skips to the latest and holds up nobody.
func (c *Config[T]) Watch(ctx context.Context) iter.Seq[State[T]] { return c.follower.Watch(ctx) }

// Sync waits until Get shows every write that finished before the call.
func (c *Config[T]) Sync(ctx context.Context) error { return c.follower.Sync(ctx) }

// Close stops following the node. The last value stays. The error is always nil.
func (c *Config[T]) Close() error { return c.follower.Close() }

// derive returns the state that follows from the node's.
func (c *Config[T]) derive(node nodecache.Node) (state State[T], changed bool) {
	old := c.seen
	edited := !c.loaded || node.Exists != old.Exists || node.Stat.Mzxid != old.Stat.Mzxid || !bytes.Equal(node.Data, old.Data)
	if edited {
		c.adopt(node)
	}
	c.seen, c.loaded = node, true
	state = c.good
	state.Stale, state.Err = node.Stale, errors.Join(node.Err, c.rejected)
	return state, edited || node.Stale != old.Stale || node.Err != old.Err //nolint:errorlint // any new error is news
}

func (c *Config[T]) adopt(node nodecache.Node) {
	value, err := c.fallback, error(nil)
	if node.Exists {
		value, err = c.decode(node.Data)
	} else if err = c.check(value); err != nil {
		err = zkconn.Because(ErrInvalid, "%w, and there is no default: %w", zkrecipes.ErrNoNode, err)
	}
	c.rejected = zkconn.Named("read config", c.path, err)
	if err != nil {
		c.conn.Logger().Warn("bad config value ignored", zap.Error(c.rejected))
		return
	}
	c.good = State[T]{Value: value, Default: !node.Exists, Stat: node.Stat}
}

func (c *Config[T]) decode(data []byte) (T, error) {
	value, err := c.codec.Decode(data)
	if err == nil {
		err = c.check(value)
	}
	if err != nil {
		err = zkconn.Because(ErrInvalid, "%w", err)
	}
	return value, err
}

func (c *Config[T]) check(value T) error {
	if c.validate == nil {
		return nil
	}
	return c.validate(value)
}
