package session

import (
	"context"
	"sync"

	"github.com/zkrecipes/zkrecipes/zkconn"
)

// maxBacklog is how many events a watcher keeps before it asks for a fresh read instead.
const maxBacklog = 1 << 16

// Event is a hint that a watched node changed.
type Event struct {
	Type zkconn.EventType
	Path string
}

// Watcher collects the events of the queries that name it.
type Watcher struct {
	ready chan struct{}

	mu            sync.Mutex
	events        []Event
	reset, closed bool
	subscriptions map[subscription]struct{}
	connection    context.Context // see ConnectionOf
}

// subscription is a watch on a session's connection, or else on one of our own nodes.
type subscription struct {
	session *Session
	path    string
	kind    watchKind
	node    *Ephemeral
}

// NewWatcher returns a watcher that watches nothing yet.
func NewWatcher() *Watcher { return &Watcher{ready: make(chan struct{}, 1)} }

// ConnectionOf returns a context that ends with the connection of the watcher's
// latest watch. Unlike a reset, it does so also after that watch has fired.
func ConnectionOf(w *Watcher) context.Context {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.connection == nil {
		return context.Background()
	}
	return w.connection
}

// Ready receives when there may be something to take.
func (w *Watcher) Ready() <-chan struct{} { return w.ready }

// Take returns the events so far. If reset is true, events were missed and the
// watches may be gone: read and watch everything again.
func (w *Watcher) Take() (events []Event, reset bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	events, reset = w.events, w.reset
	w.events, w.reset = nil, false
	return events, reset
}

// Wait blocks until it is worth reading again, and drops the events.
func (w *Watcher) Wait(ctx context.Context) error {
	select {
	case <-w.ready:
		w.Take()
		return nil
	case <-ctx.Done():
		return zkconn.Ended(ctx)
	}
}

// Close removes the watches, also from the server unless others share them.
func (w *Watcher) Close() {
	w.mu.Lock()
	subscriptions := w.subscriptions
	w.subscriptions, w.events, w.closed = nil, nil, true
	w.mu.Unlock()
	for sub := range subscriptions {
		if sub.node != nil {
			sub.node.unfollow(w)
		} else {
			sub.session.ifAlive(func() { sub.session.unwatch(sub, w) })
		}
	}
}

func (w *Watcher) track(sub subscription) (open bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return false
	}
	if w.subscriptions == nil {
		w.subscriptions = map[subscription]struct{}{}
	}
	if w.subscriptions[sub] = struct{}{}; sub.session != nil {
		w.connection = sub.session.watches.connection()
	}
	return true
}

func (w *Watcher) untrack(sub subscription) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.subscriptions, sub)
}

func (w *Watcher) push(event Event) {
	w.mu.Lock()
	if len(w.events) == maxBacklog {
		w.events, w.reset = nil, true
	}
	if !w.reset {
		w.events = append(w.events, event)
	}
	w.mu.Unlock()
	w.wake()
}

func (w *Watcher) invalidate() {
	w.mu.Lock()
	w.events, w.reset = nil, true
	w.mu.Unlock()
	w.wake()
}

func (w *Watcher) wake() {
	select {
	case w.ready <- struct{}{}:
	default:
	}
}
