package session

import (
	"context"
	"sync"
	"time"

	"github.com/zkrecipes/zkrecipes/internal/wire"
)

// Ephemeral is one ephemeral node that a session created. A later node with
// the same path is another Ephemeral.
type Ephemeral struct {
	session  *Session
	path     string // as the server knows it
	zxid     int64
	position int // in its transaction
	created  time.Time
	gone     chan struct{}

	// The session's mutex guards these.
	onLoss  OnLoss
	vigil   *time.Timer
	removal *write
	leaving *write // the last transaction that deletes the node right behind its guard

	// Guards may travel through other sessions, so these have a mutex of their
	// own. Changing held or ended takes both.
	mu        sync.Mutex
	held      context.Context
	cancel    context.CancelCauseFunc
	ended     bool // released, lost or gone
	vacated   bool
	unsettled int // guarded writes that the server may yet apply
	followers map[*Watcher]struct{}
}

// Path returns the node's path.
func (e *Ephemeral) Path() string { return e.session.config.relative(e.path) }

// Session returns the session that owns the node.
func (e *Ephemeral) Session() *Session { return e.session }

// Zxid returns the id of the transaction that created the node.
func (e *Ephemeral) Zxid() int64 { return e.zxid }

// Token grows with the order in which nodes were created, anywhere in the
// ensemble. Nodes past the 256th operation of a transaction share one.
func (e *Ephemeral) Token() int64 { return e.zxid<<8 + int64(min(e.position, maxMergedOps-1)) }

// Gone is closed once the node is known to be deleted, or its session has ended.
func (e *Ephemeral) Gone() <-chan struct{} { return e.gone }

// Guard returns an operation that fails its transaction with ErrLost unless the
// node stands and is neither released nor lost.
func (e *Ephemeral) Guard() Op {
	return Op{Kind: OpCheck, Path: e.Path(), Version: wire.AnyVersion, guard: e}
}

// Held reports whether the node has been granted a hold, which may have ended.
func (e *Ephemeral) Held() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.held != nil
}

// Vacated reports whether the node no longer stands in anyone's way: it is
// gone, or released with nothing left that could act in its name.
func (e *Ephemeral) Vacated() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.vacated
}

// Notify makes w ready when the node is next granted or vacated, and at once if
// it is vacated already. It involves no server.
func (e *Ephemeral) Notify(w *Watcher) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.vacated {
		w.wake()
	} else if w.track(subscription{node: e}) {
		if e.followers == nil {
			e.followers = map[*Watcher]struct{}{}
		}
		e.followers[w] = struct{}{}
	}
}

func (e *Ephemeral) unfollow(w *Watcher) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.followers, w)
}

func (e *Ephemeral) wakeFollowers() {
	for w := range e.followers {
		w.untrack(subscription{node: e})
		w.wake()
	}
	e.followers = nil
}

func (e *Ephemeral) begin(ctx context.Context, onLoss OnLoss) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.held, e.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	e.onLoss = onLoss
	e.wakeFollowers()
}

func (e *Ephemeral) end(cause error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.ended = true
	if e.cancel != nil {
		e.cancel(cause)
	}
}

// vacate lets the next in line of this session go ahead. While the node exists,
// a guarded write in flight could still pass its check, and must land first.
func (e *Ephemeral) vacate(gone bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if gone || e.unsettled == 0 {
		e.vacated = true
		e.wakeFollowers()
	}
}

// pin admits one guarded write, if the node still stands. It looks at the clock
// because a process that was paused gets here before its timers fire.
func (e *Ephemeral) pin() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ended || e.held != nil && !time.Now().Before(*e.session.holds.leaseEnd.Load()) {
		return false
	}
	e.unsettled++
	return true
}

func (e *Ephemeral) unpin() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.unsettled--
}
