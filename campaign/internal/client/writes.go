package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/campaign/internal/history"
	"github.com/zkrecipes/zkrecipes/counter"
	"github.com/zkrecipes/zkrecipes/idgen"
)

// window moves on every few seconds. Numbers start afresh in each, which keeps
// the search for a linear order small.
func window() int64 { return int64(history.Now() / (5 * time.Second)) }

func (w workload) nodeOf(window int64) string { return fmt.Sprintf("/own/%s-%d", w.name, window) }

func startWrites(p *process) {
	versions := p.workload("set", history.Busy)
	var made atomic.Value
	versions.repeat(4, func(ctx context.Context) {
		if path := versions.nodeOf(window()); made.Load() == path || versions.ensure(ctx, path) {
			made.Store(path)
			versions.raiseVersion(ctx, path)
		}
	})

	// The name is new, so a repeated create or delete fails, and that is a defect.
	names := p.workload("create-delete", history.Busy)
	names.repeat(2, func(ctx context.Context) {
		path := fmt.Sprint("/own/name-", p.serial())
		created := names.try(ctx, func(ctx context.Context) error {
			_, err := names.conn.Create(ctx, path, nil)
			return err
		})
		if created == history.OK {
			names.try(ctx, func(ctx context.Context) error { return names.conn.Delete(ctx, path, 0) })
		}
	})
}

func (w workload) raiseVersion(ctx context.Context, path string) {
	write, version := history.Event{Kind: history.Increment, Key: path}, int32(zkrecipes.AnyVersion)
	if w.random.oneIn(4) {
		stat, _, err := w.conn.Exists(ctx, path)
		if w.outcome(err) != history.OK {
			return
		}
		write.Kind, write.Value, version = history.Swap, int64(stat.Version)+1, stat.Version
	}
	w.call(ctx, write, func(ctx context.Context, e *history.Event) error {
		stat, err := w.conn.Set(ctx, path, nil, version)
		if err == nil {
			e.Value = int64(stat.Version)
		}
		return err
	}, zkrecipes.ErrBadVersion)
}

func (w workload) drawIDs(kind history.Kind, next func(context.Context) (int64, error)) {
	w.repeat(2, func(ctx context.Context) {
		w.call(ctx, history.Event{Kind: kind, Key: w.name}, func(ctx context.Context, e *history.Event) (err error) {
			e.Value, err = next(ctx)
			return err
		})
	})
}

func startNumbers(p *process) {
	ids := func(name string, kind history.Kind, generate func(zkrecipes.Conn, string) *idgen.Generator) {
		w := p.workload(name, history.Busy)
		w.drawIDs(kind, generate(w.conn, w.path()).Next)
	}
	ids("id-blocks", history.ID, func(conn zkrecipes.Conn, path string) *idgen.Generator {
		return idgen.New(conn, path, idgen.WithBlockSize(4))
	})
	ids("id-versioned", history.OrderedID, idgen.NewVersioned)
	ids("id-sequential", history.OrderedID, idgen.NewSequential)

	flakes := p.workload("id-snowflake", history.Busy)
	snowflake := open(flakes, func(ctx context.Context) (*idgen.Snowflake, error) {
		return idgen.OpenSnowflake(ctx, flakes.conn, flakes.path())
	})
	flakes.onLeave(snowflake.Close)
	flakes.drawIDs(history.RisingID, snowflake.Next)

	w := p.workload("counter", history.Busy)
	w.repeat(3, func(ctx context.Context) {
		w.call(ctx, history.Event{Kind: history.Increment, Key: w.nodeOf(window())}, func(ctx context.Context, e *history.Event) (err error) {
			e.Value, err = counter.New(w.conn, e.Key).Add(ctx, 1)
			return err
		})
	})
}
