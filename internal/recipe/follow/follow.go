// Package follow turns one-shot watches into a stream of states.
package follow

import (
	"context"
	"errors"

	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Source is something that can be read and watched.
type Source[T any] struct {
	// Read returns the present state, with watches that cover any change to it.
	Read func(ctx context.Context, watcher *zkconn.Watcher) (T, error)
	Same func(a, b T) bool
}

// Run reports the present state and each later one until report returns false
// or ctx ends. When the connection is lost it reports the last state again as
// stale. An error that waiting cannot cure is reported last.
func (s Source[T]) Run(ctx context.Context, report func(state T, stale bool, err error) bool) {
	watcher := zkconn.NewWatcher()
	defer watcher.Close()
	var last T
	current := false // last has been reported, and not as stale
	read := func(ctx context.Context) (T, error) { return s.Read(ctx, watcher) }
	lost := func() bool {
		news := current
		current = false
		return !news || report(last, true, nil)
	}
	for {
		state, ok, err := Persist(ctx, watcher, read, lost)
		if !ok {
			return
		}
		if err != nil {
			report(last, true, err)
			return
		}
		if (!current || !s.Same(last, state)) && !report(state, false, nil) {
			return
		}
		last, current = state, true
		if watcher.Wait(ctx) != nil {
			return
		}
	}
}

// Persist reads through any outage. A connection would do that silently, so
// Persist interrupts it when the one of the watcher's last watch is lost, and
// calls lost before each new attempt. ok is false if ctx ends or lost says stop.
func Persist[T any](ctx context.Context, watcher *zkconn.Watcher, read func(context.Context) (T, error), lost func() bool) (value T, ok bool, err error) {
	err = zkconn.ErrConnectionLost
	if connection := watcher.Connection(); connection.Err() == nil {
		attempt, cancel := context.WithCancel(ctx)
		stop := context.AfterFunc(connection, cancel)
		value, err = read(attempt)
		stop()
		cancel()
	}
	var pacer retry.Pacer
	for ctx.Err() == nil && retry.Is(err, retry.Unapplied) {
		pacer.Record(err)
		if !lost() || pacer.Wait(ctx) != nil {
			return value, false, err
		}
		value, err = read(ctx)
	}
	return value, ctx.Err() == nil, err
}

// Reader is the part of a connection that reads.
type Reader interface {
	Read(ctx context.Context, queries ...zkconn.Query) ([]zkconn.Result, error)
}

// Read runs a query with a watch, and watches for the node's creation if it is
// missing. ErrNoNode stays in the result; any other error is returned.
func Read(ctx context.Context, conn Reader, query zkconn.Query, watcher *zkconn.Watcher) (zkconn.Result, error) {
	for next := query; ; {
		results, err := conn.Read(ctx, next.Watched(watcher))
		if err != nil {
			return zkconn.Result{}, err
		}
		result := results[0]
		switch missing := errors.Is(result.Err, zkconn.ErrNoNode); {
		case next.Kind == query.Kind && !missing:
			return result, result.Err
		case next.Kind == zkconn.QueryStat && missing:
			return result, nil
		case missing:
			next.Kind = zkconn.QueryStat
		default:
			next = query
		}
	}
}
