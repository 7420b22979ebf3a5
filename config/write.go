package config

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/recipe/cas"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// catchUpLimit is how long a writer waits to see its own write. By then the state is stale.
const catchUpLimit = 5 * time.Second

// Set replaces the value, whatever the node holds.
func (c *Config[T]) Set(ctx context.Context, value T) error { return c.Along().Set(ctx, value) }

// Update stores what change makes of the node's value, or of the default if the
// node has none, and returns it. If another writer gets in between, change
// runs again on the newer value; exactly one of its results is stored. It gets
// a copy of its own to modify, and its error ends the update with nothing
// written. If the node holds a bad value, Update fails with [ErrInvalid]: use Set.
// Updates of one Config take turns, so change must not call Update.
func (c *Config[T]) Update(ctx context.Context, change func(T) (T, error)) (T, error) {
	return c.Along().Update(ctx, change)
}

// Along returns a writer that applies ops in one transaction with each write,
// such as a hold's guard:
//
//	err := cfg.Along(term.Guard()).Set(ctx, value)
//
// If one of them fails, nothing is written, and the Index of the zkrecipes.Error
// is its position in ops.
func (c *Config[T]) Along(ops ...zkrecipes.Op) Writer[T] { return Writer[T]{c, slices.Clone(ops)} }

// Writer writes a [Config] together with other operations. [Config.Along] makes one.
type Writer[T any] struct {
	config *Config[T]
	along  []zkrecipes.Op
}

// Set is [Config.Set] with the writer's operations.
func (w Writer[T]) Set(ctx context.Context, value T) error {
	data, err := w.config.encode(value)
	if err == nil {
		err = w.store(ctx, data)
	}
	return zkconn.Named("set config", w.config.path, err)
}

// store depends on no earlier value, and so need not wait for a turn.
func (w Writer[T]) store(ctx context.Context, data []byte) error {
	c := w.config
	var outcome error
	err := retry.Do(ctx, retry.Conflict|retry.InDoubt, func() error {
		node, err := c.stat(ctx)
		if err != nil {
			return err
		}
		own := c.createOps(data)
		if node.Err == nil {
			if err := c.keeper.Before(ctx, c.conn, c.path, node.Stat); err != nil {
				return err
			}
			own = []zkrecipes.Op{zkrecipes.SetOp(c.path, data, zkrecipes.AnyVersion)}
		}
		_, err = c.conn.Write(ctx, zkrecipes.Txn{Ops: slices.Concat(own, w.along), AnySession: true})
		outcome = blame(err, len(own))
		if failure, ok := errors.AsType[*zkrecipes.Error](err); ok && failure.Index == 0 && retry.Is(err, retry.Conflict) {
			return err // the node has come or gone
		}
		return nil
	})
	if err == nil && outcome == nil {
		c.catchUp(ctx)
	}
	return cmp.Or(err, outcome)
}

// Update is [Config.Update] with the writer's operations.
func (w Writer[T]) Update(ctx context.Context, change func(T) (T, error)) (T, error) {
	value, err := w.updateInTurn(ctx, change)
	if err != nil {
		return *new(T), err
	}
	w.config.catchUp(ctx)
	return value, nil
}

func (w Writer[T]) updateInTurn(ctx context.Context, change func(T) (T, error)) (value T, err error) {
	c := w.config
	named := func(err error) error { return zkconn.Named("update config", c.path, err) }
	if change == nil {
		return value, named(args.ErrNilFunction)
	}
	select {
	case c.updating <- struct{}{}:
		defer func() { <-c.updating }()
	case <-ctx.Done():
		return value, named(zkconn.Ended(ctx))
	}
	writer := &cas.Writer{Conn: c.conn, Path: c.path}
	err = writer.Do(ctx, func() error {
		old, node, err := c.readLatest(ctx, writer)
		if err != nil {
			return named(err)
		}
		value, err = change(old)
		if err != nil {
			return err
		}
		data, err := c.encode(value)
		if err != nil {
			return named(err)
		}
		return named(w.swap(ctx, writer, node, data))
	})
	return value, err
}

// readLatest waits for the writer's turn. Its value shares nothing with the one in force.
func (c *Config[T]) readLatest(ctx context.Context, writer *cas.Writer) (value T, node zkrecipes.Result, err error) {
	c.cacheConn.pause()
	results, err := writer.Read(ctx, zkrecipes.SyncQuery(), zkrecipes.DataQuery(c.path))
	c.cacheConn.resume()
	if err != nil {
		return value, node, err
	}
	node = results[1]
	switch {
	case node.Err == nil && c.hasValue(node.Data, node.Stat):
		value, err = c.decode(bytes.Clone(node.Data))
	case node.Err != nil && !errors.Is(node.Err, zkrecipes.ErrNoNode):
		err = node.Err
	case !reflect.ValueOf(&c.fallback).Elem().IsZero():
		value, err = c.copyDefault()
	}
	return value, node, err
}

func (c *Config[T]) copyDefault() (T, error) {
	data, err := c.encode(c.fallback)
	if err != nil {
		return *new(T), err
	}
	return c.decode(bytes.Clone(data))
}

// swap writes unless the node has changed since it was read.
func (w Writer[T]) swap(ctx context.Context, writer *cas.Writer, node zkrecipes.Result, data []byte) error {
	c := w.config
	own := c.createOps(data)
	if node.Err == nil {
		if err := c.confirm(ctx, writer, node.Stat); err != nil {
			return err
		}
		own = zkrecipes.SwapOps(c.path, data, node.Stat.Version)
	}
	_, err := writer.Swap(ctx, slices.Concat(own, w.along), len(own))
	return blame(err, len(own))
}

// confirm is the last look before a swap. A node that was deleted and created
// again can have the same version, and a write cannot name a zxid. Looking once
// more narrows that gap to a round trip, however long the change took.
func (c *Config[T]) confirm(ctx context.Context, writer *cas.Writer, read zkrecipes.Stat) error {
	if err := writer.Keep(ctx, &c.keeper, read); err != nil {
		return err
	}
	if writer.HasTurn() && writer.Current() {
		return nil // the ticket would have gone with the node
	}
	now, err := c.stat(ctx)
	if err == nil && now.Stat.Mzxid != read.Mzxid {
		return writer.Overtaken()
	}
	return err
}

// stat leaves ErrNoNode in the result.
func (c *Config[T]) stat(ctx context.Context) (zkrecipes.Result, error) {
	results, err := read(ctx, c.conn, zkrecipes.StatQuery(c.path))
	if err != nil {
		return zkrecipes.Result{}, err
	}
	return results[0], nil
}

// read leaves ErrNoNode in the results, and returns any other error.
func read(ctx context.Context, conn zkrecipes.Conn, queries ...zkrecipes.Query) ([]zkrecipes.Result, error) {
	results, err := conn.Read(ctx, queries...)
	for _, result := range results {
		if result.Err != nil && !errors.Is(result.Err, zkrecipes.ErrNoNode) {
			return nil, result.Err
		}
	}
	return results, err
}

// createOps sets an empty value once more, which tells it from a directory for good.
func (c *Config[T]) createOps(data []byte) []zkrecipes.Op {
	ops := []zkrecipes.Op{zkrecipes.CreateOp(c.path, data, zkrecipes.WithParents())}
	if len(data) == 0 {
		ops = append(ops, zkrecipes.SetOp(c.path, data, 0))
	}
	return ops
}

// blame makes an error's Index count from the first operation after our own.
func blame(err error, own int) error {
	failure, ok := errors.AsType[*zkrecipes.Error](err)
	if !ok {
		return err
	}
	shifted := *failure
	shifted.Index = max(failure.Index-own, -1)
	return &shifted
}

// encode also decodes, so that nothing is stored which readers would refuse.
func (c *Config[T]) encode(value T) ([]byte, error) {
	data, err := codec.Encode(c.codec, value)
	if err != nil {
		return nil, zkconn.Because(ErrInvalid, "%w", err)
	}
	_, err = c.decode(data)
	return data, err
}

// catchUp cannot fail a write that has applied; the state shows any trouble.
func (c *Config[T]) catchUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, catchUpLimit)
	defer cancel()
	_ = c.Sync(ctx)
	c.record(ctx)
}
