package session

import (
	"context"
	"iter"
	"sync"

	"github.com/zkrecipes/zkrecipes/zkconn"
)

// stateBacklog is how far a subscriber may fall behind before it skips the oldest changes.
const stateBacklog = 64

type stateFeed struct {
	mu          sync.Mutex
	present     zkconn.ClientState
	subscribers map[chan zkconn.ClientState]struct{}
}

func (c *Client) changeState(state zkconn.ClientState) {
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
func (c *Client) State() zkconn.ClientState {
	c.states.mu.Lock()
	defer c.states.mu.Unlock()
	return c.states.present
}

// States yields the present state and each change, up to Closed.
func (c *Client) States(ctx context.Context) iter.Seq[zkconn.ClientState] {
	return func(yield func(zkconn.ClientState) bool) {
		f, backlog := &c.states, make(chan zkconn.ClientState, stateBacklog)
		f.mu.Lock()
		if f.subscribers == nil {
			f.subscribers = map[chan zkconn.ClientState]struct{}{}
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
				if !yield(state) || state == zkconn.Closed {
					return
				}
			case <-ctx.Done():
				return
			}
		}
	}
}
