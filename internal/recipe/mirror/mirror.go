// Package mirror keeps a local copy of watched state up to date, across
// reconnects and sessions.
package mirror

import (
	"context"
	"errors"
	"iter"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/follow"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Source says how to read some state.
type Source[T any] interface {
	// Load reads all of it, with watches that cover any change.
	Load(ctx context.Context, conn follow.Reader, watcher *zkrecipes.Watcher) (T, error)
	// Refresh reads what the events hint at.
	Refresh(ctx context.Context, conn follow.Reader, watcher *zkrecipes.Watcher, old T, events []zkrecipes.Event) (T, error)
	Same(a, b T) bool
}

// State is the copy and how far to trust it.
type State[T any] struct {
	Value T
	Stale bool
	Err   error
}

// Mirror is a copy that one goroutine keeps up to date.
type Mirror[T any] struct {
	conn    zkrecipes.Conn
	path    string
	source  Source[T]
	watcher *zkrecipes.Watcher
	feed    Feed[State[T]]
	syncs   chan chan<- error
	stop    context.CancelCauseFunc
	stopped chan struct{}

	// Work that the goroutine has yet to do.
	events  []zkrecipes.Event
	reload  bool
	syncing []chan<- error
}

// Open returns once the state is loaded. The context bounds only that.
func Open[T any](ctx context.Context, conn zkrecipes.Conn, path string, source Source[T]) (*Mirror[T], error) {
	m := &Mirror[T]{
		conn: conn, path: path, source: source, watcher: zkrecipes.NewWatcher(),
		syncs: make(chan chan<- error), stopped: make(chan struct{}),
	}
	value, err := m.load(ctx)
	if err != nil {
		m.watcher.Close()
		return nil, err
	}
	m.feed.Publish(State[T]{Value: value, Stale: m.collect()})
	ctx, m.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	go m.run(ctx)
	return m, nil
}

// Get returns the present state.
func (m *Mirror[T]) Get() State[T] { return m.feed.Get() }

// Watch yields the present state and later ones. The last has an Err of the kind [retry.Closed].
func (m *Mirror[T]) Watch(ctx context.Context) iter.Seq[State[T]] { return m.feed.Watch(ctx) }

// Sync waits until the copy shows every write that finished before the call.
func (m *Mirror[T]) Sync(ctx context.Context) error {
	outcome := make(chan error, 1)
	for requests := m.syncs; ; {
		select {
		case requests <- outcome:
			requests = nil
		case err := <-outcome:
			return err
		case <-m.stopped:
			return m.Get().Err
		case <-ctx.Done():
			return zkconn.Named("sync", m.path, zkconn.Ended(ctx))
		}
	}
}

// Close removes the watches and waits for the goroutine.
func (m *Mirror[T]) Close() {
	m.stop(zkrecipes.ErrClosed)
	<-m.stopped
}

// Final reports whether err means that the client, or what was opened on it, is closed for good.
func Final(err error) bool {
	return errors.Is(err, zkrecipes.ErrClosed) || errors.Is(err, zkrecipes.ErrAuthFailed)
}

func (m *Mirror[T]) run(ctx context.Context) {
	defer close(m.stopped)
	defer m.feed.End()
	defer m.watcher.Close()
	defer m.stop(nil)
	var pacer retry.Pacer
	for {
		err := m.catchUp(ctx)
		if ctx.Err() != nil {
			err = zkconn.Named("watch", m.path, context.Cause(ctx))
		}
		pacer.Record(err)
		ready := m.watcher.Ready()
		if err != nil {
			m.fail(err)
			ready = nil
		}
		if retry.Is(err, retry.Closed) {
			return
		}
		select {
		case <-ready:
		case <-pacer.Due():
		case request := <-m.syncs:
			m.syncing = append(m.syncing, request)
		case <-ctx.Done():
		}
	}
}

// catchUp works until nothing is left to do.
func (m *Mirror[T]) catchUp(ctx context.Context) error {
	for m.collect(); m.reload || len(m.events) > 0 || len(m.syncing) > 0; {
		m.admitSyncs()
		value, ok, err := follow.Persist(ctx, m.watcher, m.update, m.lost)
		if !ok || err != nil {
			return err
		}
		stale := m.collect()
		if old := m.Get(); old.Stale != stale || old.Err != nil || !m.source.Same(old.Value, value) {
			m.feed.Publish(State[T]{Value: value, Stale: stale})
		}
		if !m.reload {
			m.answerSyncs(nil)
		}
	}
	return nil
}

func (m *Mirror[T]) update(ctx context.Context) (value T, err error) {
	if len(m.syncing) > 0 && !m.reload {
		// The events of earlier writes arrive before this reply.
		if err := m.sync(ctx); err != nil {
			return value, err
		}
	}
	m.collect()
	events, reload := m.events, m.reload
	m.events, m.reload = nil, false
	switch {
	case reload:
		return m.load(ctx)
	case len(events) > 0:
		return m.source.Refresh(ctx, m.conn, m.watcher, m.Get().Value, events)
	default:
		return m.Get().Value, nil
	}
}

// load syncs first, so that it shows every write that has finished.
func (m *Mirror[T]) load(ctx context.Context) (value T, err error) {
	if err := m.sync(ctx); err != nil {
		return value, err
	}
	return m.source.Load(ctx, m.conn, m.watcher)
}

// sync names our path, so that an error does.
func (m *Mirror[T]) sync(ctx context.Context) error {
	_, err := m.conn.Read(ctx, zkrecipes.Query{Kind: zkrecipes.SyncQuery().Kind, Path: m.path})
	return err
}

// collect takes the watcher's news, and reports whether its connection is lost.
func (m *Mirror[T]) collect() (lost bool) {
	events, reset := m.watcher.Take()
	lost = m.watcher.Connection().Err() != nil
	m.events, m.reload = append(m.events, events...), m.reload || reset || lost
	return lost
}

func (m *Mirror[T]) admitSyncs() {
	for {
		select {
		case request := <-m.syncs:
			m.syncing = append(m.syncing, request)
		default:
			return
		}
	}
}

func (m *Mirror[T]) answerSyncs(err error) {
	for _, request := range m.syncing {
		request <- err
	}
	m.syncing = nil
}

func (m *Mirror[T]) lost() (goOn bool) {
	if state := m.Get(); !state.Stale {
		m.feed.Publish(State[T]{Value: state.Value, Stale: true})
	}
	m.reload = true
	return true
}

func (m *Mirror[T]) fail(err error) {
	if old := m.Get(); old.Err == nil || old.Err.Error() != err.Error() {
		m.feed.Publish(State[T]{Value: old.Value, Stale: true, Err: err})
		if !retry.Is(err, retry.Closed) {
			m.conn.Logger().Warn("cannot refresh a cache", zap.Error(err))
		}
	}
	m.reload = true
	m.answerSyncs(err)
}
