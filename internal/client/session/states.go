package session

import (
	"context"
	"iter"
	"sync"
)

// State is the condition of a client's connection.
type State int

// The states of a client.
const (
	Connecting State = iota
	Connected
	Suspended
	Expired
	Closed
)

func (s State) String() string {
	return name(int(s), "connecting", "connected", "suspended", "expired", "closed")
}

// stateBacklog is how far a subscriber may fall behind before it skips the oldest changes.
const stateBacklog = 64

type stateFeed struct {
	mu          sync.Mutex
	present     State
	subscribers map[chan State]struct{}
}

func (c *Client) changeState(state State) {
	f := &c.states
	f.mu.Lock()
	defer f.mu.Unlock()
	if state == f.present {
		return
	}
	c.metrics.stateChanged(f.present, state)
	f.present = state
	for backlog := range f.subscribers {
		if len(backlog) == cap(backlog) {
			select {
			case <-backlog:
			default:
			}
		}
		backlog <- state
	}
}

// State returns the present state.
func (c *Client) State() State {
	c.states.mu.Lock()
	defer c.states.mu.Unlock()
	return c.states.present
}

// States yields the present state and each change, up to Closed.
func (c *Client) States(ctx context.Context) iter.Seq[State] {
	return func(yield func(State) bool) {
		f, backlog := &c.states, make(chan State, stateBacklog)
		f.mu.Lock()
		if f.subscribers == nil {
			f.subscribers = map[chan State]struct{}{}
		}
		f.subscribers[backlog] = struct{}{}
		backlog <- f.present
		f.mu.Unlock()
		defer func() {
			f.mu.Lock()
			defer f.mu.Unlock()
			delete(f.subscribers, backlog)
		}()
		for {
			select {
			case state := <-backlog:
				if !yield(state) || state == Closed {
					return
				}
			case <-ctx.Done():
				return
			}
		}
	}
}
