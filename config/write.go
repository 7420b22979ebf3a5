package config

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// catchUpLimit is how long a writer waits to see its own write. By then the state is stale.
const catchUpLimit = 5 * time.Second

// Set replaces the value, whatever the node holds.
func (c *Config[T]) Set(ctx context.Context, value T) error {
	data, err := c.encode(value)
	if err != nil {
		return zkconn.Named("set config", c.path, err)
	}
	for {
		err := c.write(ctx, zkrecipes.SetOp(c.path, data, zkrecipes.AnyVersion))
		if errors.Is(err, zkrecipes.ErrNoNode) {
			err = c.create(ctx, data)
		}
		if err == nil {
			c.catchUp(ctx)
		}
		if !errors.Is(err, zkrecipes.ErrNodeExists) {
			return err
		}
	}
}

// Update stores what change makes of the node's value, or of the default if the
// node is missing, and returns it. If another writer gets in between, change
// runs again on the newer value; exactly one of its results is stored. It gets
// a copy of its own to modify, and its error ends the update with nothing
// written. If the node holds a bad value, Update fails with [ErrInvalid]: use Set.
// Updates of one Config take turns, so change must not call Update.
func (c *Config[T]) Update(ctx context.Context, change func(T) (T, error)) (T, error) {
	value, err := c.updateInTurn(ctx, change)
	if err != nil {
		return *new(T), err
	}
	c.catchUp(ctx)
	return value, nil
}

func (c *Config[T]) updateInTurn(ctx context.Context, change func(T) (T, error)) (value T, err error) {
	select {
	case c.updating <- struct{}{}:
		defer func() { <-c.updating }()
	case <-ctx.Done():
		return value, zkconn.Named("update config", c.path, zkconn.Ended(ctx))
	}
	for {
		old, node, err := c.readLatest(ctx)
		if err != nil {
			return value, zkconn.Named("update config", c.path, err)
		}
		if value, err = change(old); err != nil {
			return value, err
		}
		data, err := c.encode(value)
		if err != nil {
			return value, zkconn.Named("update config", c.path, err)
		}
		if err = c.swap(ctx, node, data); !errors.Is(err, errOvertaken) {
			return value, err
		}
	}
}

// readLatest returns a value that shares nothing with the one in force.
func (c *Config[T]) readLatest(ctx context.Context) (value T, node zkrecipes.Result, err error) {
	results, err := c.conn.Read(ctx, zkrecipes.SyncQuery(), zkrecipes.DataQuery(c.path))
	if err != nil {
		return value, node, err
	}
	switch node = results[1]; {
	case node.Err == nil:
		value, err = c.decode(bytes.Clone(node.Data))
	case !errors.Is(node.Err, zkrecipes.ErrNoNode):
		err = node.Err
	case c.hasDefault:
		var data []byte
		if data, err = c.codec.Encode(c.fallback); err == nil {
			value, err = c.decode(bytes.Clone(data))
		}
	}
	return value, node, err
}

var errOvertaken = errors.New("another writer was quicker")

// swap writes unless the node has changed since it was read.
func (c *Config[T]) swap(ctx context.Context, node zkrecipes.Result, data []byte) error {
	if node.Err != nil {
		return overtakenIf(c.create(ctx, data), zkrecipes.ErrNodeExists)
	}
	// A node that was deleted and created again can have the same version, and a
	// write cannot name a zxid. Looking once more narrows that gap to a round trip,
	// however long the change took.
	results, err := c.conn.Read(ctx, zkrecipes.StatQuery(c.path))
	if err != nil {
		return err
	}
	if now := results[0]; now.Err == nil && now.Stat.Mzxid != node.Stat.Mzxid {
		return errOvertaken
	}
	err = c.write(ctx, zkrecipes.SwapOps(c.path, data, node.Stat.Version)...)
	return overtakenIf(overtakenIf(err, zkrecipes.ErrBadVersion), zkrecipes.ErrNoNode)
}

func overtakenIf(err, sign error) error {
	if errors.Is(err, sign) {
		return errOvertaken
	}
	return err
}

// encode also decodes, so that nothing is stored which readers would refuse.
func (c *Config[T]) encode(value T) ([]byte, error) {
	data, err := c.codec.Encode(value)
	if err != nil {
		return nil, zkconn.Because(ErrInvalid, "%w", err)
	}
	_, err = c.decode(data)
	return data, err
}

func (c *Config[T]) create(ctx context.Context, data []byte) error {
	return c.write(ctx, zkrecipes.CreateOp(c.path, data, zkrecipes.WithParents()))
}

func (c *Config[T]) write(ctx context.Context, ops ...zkrecipes.Op) error {
	_, err := c.conn.Write(ctx, zkrecipes.Txn{Ops: ops, AnySession: true})
	return err
}

// catchUp cannot fail a write that has applied; the state shows any trouble.
func (c *Config[T]) catchUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, catchUpLimit)
	defer cancel()
	_ = c.Sync(ctx)
}
