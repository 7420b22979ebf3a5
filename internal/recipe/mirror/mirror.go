// Package mirror keeps a local copy of watched state up to date, across
// reconnects and sessions.
package mirror

import (
	"context"
	"iter"
	"math"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/recipe/follow"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Source says how to read some state.
type Source[T any] interface {
	// Load reads all of it, with watches that cover any change.
	Load(ctx context.Context, conn follow.Reader, watcher *zkrecipes.Watcher) (T, error)
	// Refresh reads what the hints point to.
	Refresh(ctx context.Context, conn follow.Reader, watcher *zkrecipes.Watcher, old T, hints Hints) (T, error)
	// Whole reports whether the last value is a state that the server had, given
	// the events that have come since its reading began.
	Whole(events []zkrecipes.Event) bool
	Same(a, b T) bool
}

// Hints say what may have changed.
type Hints struct {
	Events []zkrecipes.Event
	// Stat, if set, is a fresh StatQuery of the mirror's path, and asks for an
	// audit: a server sends no event for a node that the client may not read.
	Stat *zkrecipes.Result
	// Syncing says that a caller waits for the audit.
	Syncing bool
}

// Config says what to mirror.
type Config[T any] struct {
	Conn   zkrecipes.Conn
	Path   string
	Source Source[T]
	// Audited asks for an audit every half session timeout, and not only at Sync.
	Audited bool
	// RestLimit is how long to read on for a value that is whole.
	RestLimit time.Duration
}

// State is the copy and how far to trust it.
type State[T any] struct {
	Value   T
	Stale   bool
	Partial bool // Value may show part of a transaction
	Err     error
}

// Mirror is a copy that one goroutine keeps up to date.
type Mirror[T any] struct {
	config   Config[T]
	watcher  *zkrecipes.Watcher
	feed     Feed[State[T]]
	requests chan request
	stop     context.CancelCauseFunc
	stopped  chan struct{}
	audits   *time.Ticker

	// Work that the goroutine has yet to do.
	events        []zkrecipes.Event
	reload, audit bool
	waiting       []request
}

// request is one call of Sync, and takes its outcome.
type request chan error

// Open returns once the state is loaded. The context bounds only that.
func Open[T any](ctx context.Context, config Config[T]) (*Mirror[T], error) {
	if config.Conn == nil {
		return nil, zkconn.Named("open cache", config.Path, args.ErrNilConn)
	}
	m := &Mirror[T]{
		config: config, watcher: zkrecipes.NewWatcher(), reload: true,
		requests: make(chan request), stopped: make(chan struct{}), audits: time.NewTicker(math.MaxInt64),
	}
	state, err := m.readWhole(ctx, *new(T))
	if err != nil {
		m.watcher.Close()
		return nil, err
	}
	m.feed.Publish(state)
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
	r := make(request, 1)
	for requests := m.requests; ; {
		select {
		case requests <- r:
			requests = nil
		case err := <-r:
			return err
		case <-m.stopped:
			return m.Get().Err
		case <-ctx.Done():
			return zkconn.Named("sync", m.config.Path, zkconn.Ended(ctx))
		}
	}
}

// Close removes the watches and waits for the goroutine.
func (m *Mirror[T]) Close() {
	m.stop(zkrecipes.ErrClosed)
	<-m.stopped
}
