package session

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// ephemeral is the session's side of a [zkconn.OwnedNode].
type ephemeral struct {
	handle   *zkconn.OwnedNode
	session  *Session
	path     string // as the server knows it
	zxid     int64
	numbered bool // its name comes back only with its directory
	created  time.Time
	gone     chan struct{}

	// The session's mutex guards these.
	onLoss     zkconn.OnLoss
	watchTimer *time.Timer
	removal    *write
	leaving    *write // the last transaction that deletes the node right behind its guard

	// Guards may travel through other sessions, so these have a mutex of their
	// own. Changing held or ended takes both.
	mu        sync.Mutex
	held      context.Context
	cancel    context.CancelCauseFunc
	ended     bool // released, lost or gone
	vacated   bool
	lost      bool   // its hold ended by loss
	deleted   bool   // by its own removal, or right behind its guard
	sibling   string // see AnnounceRelease
	revoked   bool
	onRevoke  func()
	unsettled int // guarded writes that the server may yet apply
	waiters   map[*zkconn.Notifier]struct{}
}

// ephemeralOf refuses a node that no client created.
func ephemeralOf(node *zkconn.OwnedNode) (*ephemeral, error) {
	if node != nil {
		if e, ok := node.Ownership.(*ephemeral); ok {
			return e, nil
		}
	}
	return nil, zkconn.Because(zkconn.ErrInvalidArgument, "the node is nil, or not from a client's ephemeral create")
}

func (e *ephemeral) Gone() <-chan struct{} { return e.gone }

func (e *ephemeral) Held() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.held != nil
}

func (e *ephemeral) Vacated() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.vacated
}

func (e *ephemeral) Notify(w *zkconn.Watcher) {
	e.mu.Lock()
	defer e.mu.Unlock()
	n := w.Notifier()
	if e.vacated {
		n.Wake()
		return
	}
	attached := n.Attach(e, nil)
	if !attached {
		return
	}
	if e.waiters == nil {
		e.waiters = map[*zkconn.Notifier]struct{}{}
	}
	e.waiters[n] = struct{}{}
}

func (e *ephemeral) Lost() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.lost || isClosed(e.gone) && !e.deleted
}

func (e *ephemeral) AnnounceRelease(sibling string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.sibling = sibling
}

func (e *ephemeral) OnRevoke(f func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.onRevoke = f
	e.passOnRevoke()
}

func (e *ephemeral) revoke() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.revoked = true
	e.passOnRevoke()
}

func (e *ephemeral) passOnRevoke() {
	if e.revoked && e.onRevoke != nil {
		go e.onRevoke()
		e.onRevoke = nil
	}
}

// announcement returns the sibling's name, if the hold stands.
func (e *ephemeral) announcement() string {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.held == nil || e.ended {
		return ""
	}
	return e.sibling
}

func (e *ephemeral) confirmDeleted() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.deleted = true
}

// hasUniqueName reports whether no other session can ever have the node's path.
func (e *ephemeral) hasUniqueName() bool {
	return strings.Contains(zpath.Base(e.path), e.session.name())
}

// Remove undoes Notify.
func (e *ephemeral) Remove(n *zkconn.Notifier) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.waiters, n)
}

func (e *ephemeral) wakeWaiters() {
	for n := range e.waiters {
		n.Detach(e)
		n.Wake()
	}
	e.waiters = nil
}

func (e *ephemeral) begin(ctx context.Context, onLoss zkconn.OnLoss) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.held, e.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	e.onLoss = onLoss
	e.wakeWaiters()
}

func (e *ephemeral) end(cause error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.ended && e.held != nil && errors.Is(cause, zkconn.ErrLost) {
		e.lost = true
	}
	e.ended = true
	if e.cancel != nil {
		e.cancel(cause)
	}
}

// vacate lets the next in line of this session go ahead. While the node exists,
// a guarded write in flight could still pass its check, and must land first.
func (e *ephemeral) vacate(gone bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if gone || e.unsettled == 0 {
		e.vacated = true
		e.wakeWaiters()
	}
}

// pin admits one guarded write, if the node still stands.
func (e *ephemeral) pin() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ended || e.held != nil && !e.session.leaseStands() {
		return false
	}
	e.unsettled++
	return true
}

func (e *ephemeral) unpin() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.unsettled--
}
