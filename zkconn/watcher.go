package zkconn

import (
	"context"
	"sync"
)

// maxBacklog is how many events a watcher keeps before it asks for a fresh read instead.
const maxBacklog = 1 << 16

// Event is a hint that a watched node changed.
type Event struct {
	// Type says how.
	Type EventType
	// Path is the node.
	Path string
}

// Watcher collects, in the server's order, the events of the queries that name it.
//
// A watch fires once, except that of a QueryTree. All end with their connection,
// which Take reports as a reset.
type Watcher struct {
	ready chan struct{}

	mu            sync.Mutex
	events        []Event
	reset, closed bool
	watches       map[Watch]struct{}
	connection    context.Context
}

// NewWatcher returns a watcher that watches nothing yet. Close it after use.
func NewWatcher() *Watcher {
	return &Watcher{ready: make(chan struct{}, 1), connection: context.Background()}
}

// Connection returns a context that ends with the connection of the latest
// watch. Unlike a reset, it does so also after that watch has fired.
func (w *Watcher) Connection() context.Context {
	w.mu.Lock()
	defer w.mu.Unlock()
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
		return Ended(ctx)
	}
}

// Close removes the watches, also from the server unless others share them.
func (w *Watcher) Close() {
	w.mu.Lock()
	watches := w.watches
	w.watches, w.events, w.closed = nil, nil, true
	w.mu.Unlock()
	for watch := range watches {
		watch.Remove(w.Notifier())
	}
}

// Notifier returns the side of the watcher that a [Conn] uses.
func (w *Watcher) Notifier() *Notifier { return (*Notifier)(w) }

// Notifier is how a [Conn] reports to a [Watcher]. No method blocks.
type Notifier Watcher

// Watch is a [Conn]'s comparable record of one watch.
type Watch interface {
	// Remove is called when the watcher is closed with the watch still attached.
	Remove(*Notifier)
}

// Attach records a watch, and returns false if the watcher is closed. The context
// ends with the watch's connection, and is nil for a watch that needs none.
func (n *Notifier) Attach(watch Watch, connection context.Context) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		return false
	}
	if n.watches == nil {
		n.watches = map[Watch]struct{}{}
	}
	n.watches[watch] = struct{}{}
	if connection != nil {
		n.connection = connection
	}
	return true
}

// Detach forgets a watch that has fired or ended.
func (n *Notifier) Detach(watch Watch) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.watches, watch)
}

// Notify delivers an event.
func (n *Notifier) Notify(event Event) {
	n.mu.Lock()
	if len(n.events) == maxBacklog {
		n.events, n.reset = nil, true
	}
	if !n.reset {
		n.events = append(n.events, event)
	}
	n.mu.Unlock()
	n.Wake()
}

// Reset says that events may have been missed.
func (n *Notifier) Reset() {
	n.mu.Lock()
	n.events, n.reset = nil, true
	n.mu.Unlock()
	n.Wake()
}

// Wake makes the watcher ready without an event.
func (n *Notifier) Wake() {
	select {
	case n.ready <- struct{}{}:
	default:
	}
}
