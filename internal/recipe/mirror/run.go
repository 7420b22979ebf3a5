package mirror

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/follow"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

func (m *Mirror[T]) run(ctx context.Context) {
	defer close(m.stopped)
	defer m.feed.End()
	defer m.watcher.Close()
	defer m.stop(nil)
	defer m.audits.Stop()
	var pacer retry.Pacer
	for {
		err := m.catchUp(ctx)
		if ctx.Err() != nil {
			err = zkconn.Named("watch", m.config.Path, context.Cause(ctx))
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
		case <-m.audits.C:
			m.audit = true
		case r := <-m.requests:
			m.admit(r)
		case <-ctx.Done():
		}
	}
}

// catchUp works until nothing is left to do.
func (m *Mirror[T]) catchUp(ctx context.Context) error {
	m.collect()
	for m.reload || m.audit || len(m.events) > 0 {
		m.admitRequests()
		read := func(ctx context.Context) (State[T], error) { return m.readWhole(ctx, m.Get().Value) }
		state, ok, err := follow.Persist(ctx, m.watcher, read, m.lost)
		if !ok || err != nil {
			return err
		}
		old := m.Get()
		if old.Stale != state.Stale || old.Partial != state.Partial || old.Err != nil || !m.config.Source.Same(old.Value, state.Value) {
			m.feed.Publish(state)
		}
		if !m.reload {
			m.answer(nil)
		}
	}
	return nil
}

// readWhole reads until the value shows only whole transactions. A transaction
// sets a and b, and we read a before b's event has come. But that event comes
// before the reply, so a read that no event overtook needs no second look.
func (m *Mirror[T]) readWhole(ctx context.Context, value T) (State[T], error) {
	var deadline time.Time
	for {
		var err error
		value, err = m.update(ctx, value)
		if err != nil {
			return State[T]{}, err
		}
		lost := m.collect()
		if deadline.IsZero() {
			deadline = time.Now().Add(m.config.RestLimit)
		}
		whole := !m.reload && m.config.Source.Whole(m.events)
		if whole || !time.Now().Before(deadline) {
			return State[T]{Value: value, Stale: lost, Partial: !whole}, nil
		}
	}
}

func (m *Mirror[T]) update(ctx context.Context, old T) (T, error) {
	var hints Hints
	if m.audit && !m.reload {
		// The events of earlier writes arrive before this reply.
		results, err := m.config.Conn.Read(ctx, m.syncQuery(), zkrecipes.StatQuery(m.config.Path))
		if err != nil {
			return old, err
		}
		hints.Stat, hints.Syncing = &results[1], len(m.waiting) > 0
	}
	m.collect()
	hints.Events = m.events
	reload := m.reload
	m.events, m.reload, m.audit = nil, false, false
	if reload {
		return m.load(ctx)
	}
	return m.config.Source.Refresh(ctx, m.config.Conn, m.watcher, old, hints)
}

// load syncs first, so that it shows every write that has finished.
func (m *Mirror[T]) load(ctx context.Context) (value T, err error) {
	if _, err := m.config.Conn.Read(ctx, m.syncQuery()); err != nil {
		return value, err
	}
	if m.config.Audited {
		session, err := m.config.Conn.Session(ctx)
		if err != nil {
			return value, zkconn.Named("watch", m.config.Path, err)
		}
		m.audits.Reset(max(session.Timeout()/2, time.Millisecond))
	}
	return m.config.Source.Load(ctx, m.config.Conn, m.watcher)
}

// syncQuery names our path, so that an error does.
func (m *Mirror[T]) syncQuery() zkrecipes.Query {
	return zkrecipes.Query{Kind: zkconn.QuerySync, Path: m.config.Path}
}

// collect takes the watcher's news, and reports whether its connection is lost.
func (m *Mirror[T]) collect() (lost bool) {
	events, reset := m.watcher.Take()
	lost = m.watcher.Connection().Err() != nil
	m.events, m.reload = append(m.events, events...), m.reload || reset || lost
	return lost
}

func (m *Mirror[T]) admit(r request) {
	m.waiting = append(m.waiting, r)
	m.audit = true
}

// admitRequests keeps a busy mirror from starving its callers and its audits.
func (m *Mirror[T]) admitRequests() {
	for {
		select {
		case r := <-m.requests:
			m.admit(r)
		case <-m.audits.C:
			m.audit = true
		default:
			return
		}
	}
}

func (m *Mirror[T]) answer(err error) {
	for _, r := range m.waiting {
		r <- err
	}
	m.waiting = nil
}

func (m *Mirror[T]) lost() (goOn bool) {
	if state := m.Get(); !state.Stale {
		m.feed.Publish(State[T]{Value: state.Value, Stale: true, Partial: state.Partial})
	}
	m.reload = true
	return true
}

func (m *Mirror[T]) fail(err error) {
	if old := m.Get(); old.Err == nil || old.Err.Error() != err.Error() {
		m.feed.Publish(State[T]{Value: old.Value, Stale: true, Partial: old.Partial, Err: err})
		if !retry.Is(err, retry.Closed) {
			m.config.Conn.Logger().Warn("cannot refresh a cache", zap.Error(err))
		}
	}
	m.reload = true
	m.answer(err)
}
