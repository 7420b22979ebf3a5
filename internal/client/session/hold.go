package session

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes/internal/client/driver"
	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

type lossReason string

const (
	leaseRanOut  lossReason = "lease"
	sessionEnded lossReason = "session"
	nodeDeleted  lossReason = "deleted"
)

// probe passes the quorum and changes nothing.
var probe = wire.Op{Code: wire.OpCheck, Path: "/", Version: wire.AnyVersion}

var errProbeUnanswered = errors.New("the server did not answer a probe")

// holdTable keeps the lease alive while anything depends on it. A session that
// holds nothing sends no probes.
type holdTable struct {
	lease     lease
	leaseEnd  atomic.Pointer[leaseEnd]
	suspended time.Duration // as last noticed
	held      map[*ephemeral]struct{}
	waiting   int           // callers of Hold that need a longer lease
	renewed   chan struct{} // wakes them
	probeSent time.Time     // zero unless a probe is in flight
	timer     *time.Timer
	timerSet  bool
}

// Hold returns a context that ends when the node is released or deleted, and
// before the session can have expired.
func (c *Client) Hold(ctx context.Context, handle *zkconn.OwnedNode, onLoss zkconn.OnLoss) (context.Context, error) {
	node, err := ephemeralOf(handle)
	if err != nil {
		return nil, zkconn.Named("hold", "", err)
	}
	s := node.session
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		s.enforceLease(time.Now())
		switch {
		case node.ended:
			return nil, zkconn.Named("hold", node.handle.Path(), zkconn.ErrLost)
		case ctx.Err() != nil:
			return nil, zkconn.Named("hold", node.handle.Path(), s.interrupted(ctx))
		case node.held != nil:
			return node.held, nil
		case s.holds.lease.canGrant(time.Now()):
			s.grant(ctx, node, onLoss)
			return node.held, nil
		}
		s.awaitRenewal(ctx, node)
	}
}

// awaitRenewal releases the mutex while it waits.
func (s *Session) awaitRenewal(ctx context.Context, node *ephemeral) {
	h := &s.holds
	if h.renewed == nil {
		h.renewed = make(chan struct{})
	}
	renewed := h.renewed
	h.waiting++
	s.tendLease()
	s.mu.Unlock()
	select {
	case <-renewed:
	case <-node.gone:
	case <-ctx.Done():
	}
	s.mu.Lock()
	h.waiting--
}

func (s *Session) grant(ctx context.Context, node *ephemeral, onLoss zkconn.OnLoss) {
	s.holds.held[node] = struct{}{}
	s.publishLease()
	node.begin(ctx, onLoss)
	if onLoss == zkconn.KeepOnLoss && len(s.receipts.ready) == 0 {
		s.createReceipts(node.path) // so that the release need not wait for one
	}
	node.watchTimer = s.after(zkconn.EvidenceLife, func() {
		if !node.ended {
			s.workers.Go(func() { s.watchOwn(s.life, node) })
		}
	})
	if !s.holds.timerSet {
		s.tendLease()
	}
	s.client.metrics.granted(time.Since(node.created))
}

// watchOwn ends a hold whose node someone else deletes.
func (s *Session) watchOwn(ctx context.Context, node *ephemeral) {
	watcher := zkconn.NewWatcher()
	defer watcher.Close()
	for s.verify(ctx, node, watcher) {
		select {
		case <-watcher.Ready():
			watcher.Take()
		case <-node.gone:
			return
		}
	}
}

// heard records a reply.
func (s *Session) heard(sent time.Time, passedQuorum bool) {
	h := &s.holds
	s.lastHeard = time.Now()
	before := h.lease.vouched
	h.lease.answered(sent, s.lastHeard, passedQuorum)
	if h.lease.vouched.Equal(before) {
		return
	}
	s.publishLease()
	if h.renewed != nil {
		close(h.renewed)
		h.renewed = nil
	}
}

func (s *Session) publishLease() {
	h := &s.holds
	if end, known := (leaseEnd{h.lease.end(), h.suspended}), h.leaseEnd.Load(); known == nil || *known != end {
		h.leaseEnd.Store(new(end))
	}
}

// tendLease ends the holds or sends a probe if that is due, and sets the timer for what comes next.
func (s *Session) tendLease() {
	h, now := &s.holds, time.Now()
	s.publishLease()
	s.enforceLease(now)
	h.timerSet = len(h.held) > 0 || h.waiting > 0
	if !h.timerSet {
		return
	}
	next := now.Add(min(h.lease.sixteenths(4), suspendPoll))
	if end := h.lease.end(); end.After(now) {
		next = earlier(next, end)
	}
	if s.pipe != nil && h.probeSent.IsZero() && !now.Before(s.nextProbe()) {
		s.sendProbe(now)
	}
	if !h.probeSent.IsZero() {
		// A follower without a leader stays silent; another server may still have one.
		if limit := later(h.probeSent, s.pipe.link.QuietSince()).Add(h.lease.sixteenths(2)); now.Before(limit) {
			next = earlier(next, limit)
		} else {
			s.disconnect(errProbeUnanswered)
		}
	} else if s.pipe != nil {
		next = earlier(next, s.nextProbe())
	}
	stop(h.timer)
	h.timer = s.after(next.Sub(now), s.tendLease)
}

func (s *Session) nextProbe() time.Time { return later(s.holds.lease.nextProbe(), s.throttle.until) }

func (s *Session) sendProbe(now time.Time) {
	s.holds.probeSent = now
	s.pipe.sendOp(probe, func(answer *reply) {
		s.holds.probeSent = time.Time{}
		if answer == nil {
			return
		}
		if _, code := answer.failure(); !answer.passedQuorum && !answer.throttled() {
			s.disconnect(driver.FromCode(code))
		}
		s.tendLease()
	})
	s.wakePump()
}

// enforceLease is also for callers that may be ahead of the timer, as after a pause.
func (s *Session) enforceLease(now time.Time) {
	s.noticeSuspend(now)
	if !now.Before(s.holds.lease.end()) {
		s.loseHolds(leaseRanOut)
	}
}

func (s *Session) loseHolds(reason lossReason) {
	for node := range s.holds.held {
		s.lose(node, reason)
		if reason == leaseRanOut && node.onLoss == zkconn.RemoveOnLoss {
			s.discard(node)
		}
	}
}

// lose ends a node's hold, if it has one that stands.
func (s *Session) lose(node *ephemeral, reason lossReason) {
	wasHeld := s.endHold(node, zkconn.ErrLost)
	if wasHeld {
		s.log(zap.WarnLevel, "hold lost", zap.String("path", node.handle.Path()), zap.String("reason", string(reason)))
		s.client.metrics.lost(reason)
	}
}

func (s *Session) endHold(node *ephemeral, cause error) (wasHeld bool) {
	_, wasHeld = s.holds.held[node]
	delete(s.holds.held, node)
	stop(node.watchTimer)
	node.end(cause)
	return wasHeld
}

// leaseView is the session's [zkconn.Lease]. Its methods take the mutex.
type leaseView struct{ session *Session }

func (v leaseView) Timeout() time.Duration { return v.get().timeout }

func (v leaseView) End() time.Time { return v.get().end() }

func (v leaseView) get() *lease {
	v.session.mu.Lock()
	defer v.session.mu.Unlock()
	return new(v.session.holds.lease)
}
