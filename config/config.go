// Package config shares a typed value through one node, and keeps it live.
//
// # Guarantees
//
// Get never touches the network and allocates nothing. The value in force has
// always passed the codec and the validator, or else is the default. A write
// applies once, and a new node is born with its value, so nobody sees it blank.
// Set and Update wait up to five seconds for Get to show their write. Competing
// updates take turns, so a distant process finishes too.
//
// # Nodes
//
// The value is the data of the node, as the codec encodes it. While the node is
// missing, or was never given a value, the default is in force. Writes create the
// node and its parents as needed. A process that only reads writes nothing,
// unless it has [WithHistory].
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
	"fmt"
	"iter"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/recipe/keep"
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
	// For a value from the history it has only Mzxid.
	Stat zkrecipes.Stat
	// Stale says that the node may have changed unseen.
	Stale bool
	// Err matches [ErrInvalid] while the node holds a bad value. It also says why
	// the node cannot be read, and matches zkrecipes.ErrClosed after Close.
	Err error
}

// Option changes a setting of [Open].
type Option[T any] func(*Config[T])

// WithDefault sets the value in force while the node has none, or has held
// nothing good yet. It must pass the validator. It also fills in the fields that
// a stored value omits; see [codec.WithDefaults]. Without it, a missing node
// stands for the zero value, provided that the validator accepts that.
func WithDefault[T any](value T) Option[T] {
	return func(c *Config[T]) { c.fallback, c.hasDefault = value, true }
}

// WithValidator refuses the values for which validate returns an error or panics,
// both on writing and on reading. It must be safe for concurrent use.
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
	history    *history // nil without WithHistory

	follower    *mirror.Follower[snapshot[T]]
	keeper      keep.Keeper
	cacheConn   pausableConn
	updating    chan struct{} // local updates take turns instead of failing each other
	stopMetrics func()

	// These belong to derive.
	loaded   bool
	seen     nodecache.Node
	good     snapshot[T]
	rejected error // why seen is not in force
}

// snapshot is a state with the bytes that its value came from.
type snapshot[T any] struct {
	State[T]
	data []byte
}

// Open returns a loaded config, which needs Close. The context bounds only the loading.
func Open[T any](ctx context.Context, conn zkrecipes.Conn, path string, format codec.Codec[T], options ...Option[T]) (*Config[T], error) {
	c := &Config[T]{conn: conn, path: path, codec: format, updating: make(chan struct{}, 1), stopMetrics: func() {}}
	if err := c.configure(options); err != nil {
		return nil, zkconn.Named("open config", path, err)
	}
	c.cacheConn.Conn = conn
	cache, err := nodecache.Open(ctx, &c.cacheConn, path)
	if err != nil {
		return nil, err
	}
	if err := c.load(ctx, cache.Get()); err != nil {
		_ = cache.Close()
		return nil, zkconn.Named("open config", path, err)
	}
	c.follower = mirror.Follow(cache, cache.Get, c.derive)
	c.startMetrics()
	c.startRecording(ctx)
	return c, nil
}

func (c *Config[T]) configure(options []Option[T]) error {
	if c.conn == nil {
		return args.ErrNilConn
	}
	if c.codec == nil {
		return zkconn.Because(zkrecipes.ErrInvalidArgument, "%w", codec.ErrNil)
	}
	if err := args.Apply(c, options); err != nil {
		return err
	}
	if !c.hasDefault {
		return nil
	}
	if err := c.check(c.fallback); err != nil {
		return zkconn.Because(ErrInvalid, "the default: %w", err)
	}
	c.codec = codec.WithDefaults(c.codec, c.fallback)
	return nil
}

// load finds the first value to be in force.
func (c *Config[T]) load(ctx context.Context, node nodecache.Node) error {
	c.good.State = State[T]{Value: c.fallback, Default: true}
	c.derive(node)
	if c.history != nil {
		if err := c.resumeHistory(ctx); err != nil {
			return err
		}
	}
	if c.good.Default && !c.hasDefault {
		return c.rejected
	}
	return nil
}

// Get returns the value in force.
func (c *Config[T]) Get() State[T] { return c.follower.Get().State }

// Watch yields the present state and later ones, until ctx ends or the config
// or its client is closed. A slow loop skips to the latest and holds up nobody.
func (c *Config[T]) Watch(ctx context.Context) iter.Seq[State[T]] {
	return mirror.Map(c.follower.Watch(ctx), func(s snapshot[T]) State[T] { return s.State })
}

// Sync waits until Get shows every write that finished before the call.
func (c *Config[T]) Sync(ctx context.Context) error {
	c.cacheConn.resume()
	return c.follower.Sync(ctx)
}

// Close stops following the node. The last value stays. The error is always nil.
func (c *Config[T]) Close() error {
	c.stopMetrics()
	if c.history != nil {
		c.history.stop()
	}
	return c.follower.Close()
}

// derive returns the state that follows from the node's.
func (c *Config[T]) derive(node nodecache.Node) (next snapshot[T], changed bool) {
	old := c.seen
	edited := !c.loaded || node.Exists != old.Exists || node.Stat.Mzxid != old.Stat.Mzxid || !bytes.Equal(node.Data, old.Data)
	if edited {
		c.adopt(node)
	}
	c.seen, c.loaded = node, true
	next = c.good
	next.Stale, next.Err = node.Stale, errors.Join(node.Err, c.rejected)
	return next, edited || node.Stale != old.Stale || node.Err != old.Err //nolint:errorlint // any new error is news
}

func (c *Config[T]) adopt(node nodecache.Node) {
	next := snapshot[T]{State: State[T]{Value: c.fallback, Default: true}}
	var err error
	if node.Exists && c.hasValue(node.Data, node.Stat) {
		next = snapshot[T]{State: State[T]{Stat: node.Stat}, data: node.Data}
		next.Value, err = c.decode(node.Data)
	} else if refusal := c.check(c.fallback); refusal != nil {
		err = zkconn.Because(ErrInvalid, "%w or has no value, and there is no default: %w", zkrecipes.ErrNoNode, refusal)
	}
	c.rejected = zkconn.Named("read config", c.path, err)
	if err != nil {
		c.conn.Logger().Warn("bad config value ignored", zap.Error(c.rejected))
		return
	}
	c.good = next
}

// hasValue is false for a node that is empty and was never set, unless it can be
// an empty value that the node was created with. A directory is born with a child,
// and a node that was created without data has null, which a server tells from empty.
func (c *Config[T]) hasValue(data []byte, stat zkrecipes.Stat) bool {
	if stat.DataLength > 0 || stat.Version != 0 {
		return true
	}
	_, err := codec.Decode(c.codec, []byte{})
	return data != nil && stat.Cversion == 0 && err == nil
}

func (c *Config[T]) decode(data []byte) (T, error) {
	value, err := codec.Decode(c.codec, data)
	if err == nil {
		err = c.check(value)
	}
	if err != nil {
		return *new(T), zkconn.Because(ErrInvalid, "%w", err)
	}
	return value, nil
}

func (c *Config[T]) check(value T) (err error) {
	if c.validate == nil {
		return nil
	}
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the validator panicked: %v", cause)
		}
	}()
	return c.validate(value)
}
