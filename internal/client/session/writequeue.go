package session

import (
	"context"
	"iter"
	"slices"

	"github.com/zkrecipes/zkrecipes/internal/gather"
	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// write is one caller's transaction on its way through a session.
type write struct {
	session        *Session
	ops            []wire.Op
	encoded        []byte // the operations as parts of a multi, so the caller's data is not needed again
	then           []read
	guards         []guard
	removes        *ephemeral // set for a release
	needsReceipt   bool
	withoutReceipt bool // it needs one, but none can be kept
	sameConnection bool
	pipe           *pipe // for sameConnection: the one that stood when its call began
	expansion      int   // what the server adds to it in its log
	sharing        sharing
	inFlight       bool
	timesLost      int
	lostIsolated   int  // how many of those losses no other write can have caused
	inDoubt        bool // a repeatable write that an earlier attempt may have applied

	// The outcome, which does not change once done is closed.
	finished  bool
	err       error
	failedAt  int
	zxid      int64
	results   []zkconn.Result
	pipelined *readCall
	done      chan struct{}
}

// sharing says what a write may share with others.
type sharing int

const (
	merged   sharing = iota // its transaction
	alone                   // only its flight
	isolated                // nothing
)

type guard struct {
	node  *ephemeral
	index int
}

func newWrite(ops []wire.Op) *write {
	w := &write{failedAt: -1, done: make(chan struct{})}
	if ops[0].Code == wire.OpSetACL {
		w.sharing = alone
	}
	w.setOps(ops)
	return w
}

func (w *write) setOps(ops []wire.Op) {
	size := 0
	for i := range ops {
		size += len(ops[i].Path) + len(ops[i].Data) + 64
	}
	c := wire.Encoder(make([]byte, 0, size))
	for i := range ops {
		c.MultiOp(&ops[i])
	}
	w.ops, w.encoded = ops, c.Bytes()
}

func (w *write) takesReceipt() bool { return w.needsReceipt && !w.withoutReceipt }

func (w *write) recordSize() int { return len(w.encoded) + w.expansion }

// pinGuards is the last look at the guards before the write leaves.
func (w *write) pinGuards() (refused int, ok bool) {
	for i, g := range w.guards {
		stands := g.node.pin()
		if !stands {
			unpin(w.guards[:i])
			return g.index, false
		}
	}
	return 0, true
}

func unpin(guards []guard) {
	for _, g := range guards {
		g.node.unpin()
	}
}

// writeQueue implements group commit: one flight at a time, and whatever
// arrives meanwhile leaves together as the next.
type writeQueue struct {
	// Removals go first. A name can come back when its directory is recreated,
	// so a delete must never travel behind a create.
	removals  []*write
	waiting   []*write
	withdrawn int
	flight    *flight
	state     queueState
	failures  failureRate
	expected  int // how many writes would wait if the last flight's callers came back
}

// queueState says whether we know what became of every write, and which nodes we own.
type queueState int

const (
	settled      queueState = iota
	inquiryDue              // on the next connection, if there is none now
	inquiring               // on the present connection
	justInquired            // settled, and the writes that waited for that have yet to be planned
)

func (s queueState) mayWrite() bool { return s == settled || s == justInquired }

func (s *Session) queueWrite(w *write) {
	if s.life.Err() != nil {
		s.finishWrite(w, -1, w.unapplied(s.handle.Load(), context.Cause(s.life)))
		return
	}
	s.failStranded([]*write{w})
	if w.finished {
		return
	}
	s.writes.waiting = append(s.writes.waiting, w)
	if s.writes.flight == nil {
		s.wakePump()
	}
}

func (s *Session) queueRemoval(w *write) {
	s.writes.removals = append(s.writes.removals, w)
	if s.pipe == nil {
		s.writes.state = inquiryDue // the node may be gone by the time we are back
	}
	if s.writes.flight == nil {
		s.wakePump()
	}
}

// unapplied blames a guard for the end of its session, as that is what its caller checks for.
func (w *write) unapplied(session *zkconn.Session, cause error) error {
	if slices.ContainsFunc(w.guards, func(g guard) bool { return g.node.handle.Session() == session }) {
		return zkconn.Because(zkconn.ErrLost, "%w", cause)
	}
	return cause
}

func (s *Session) finishWrite(w *write, failedAt int, err error) {
	if w.finished {
		return
	}
	if w.removes != nil {
		s.removalFinished(w.removes, err)
	}
	w.finished, w.failedAt, w.err = true, failedAt, err
	close(w.done)
}

// withdrawWrite releases a caller whose context ended. If the write applies all
// the same, its ephemeral nodes are removed.
func (s *Session) withdrawWrite(w *write, cause error) {
	if w.inFlight {
		cause = zkconn.Because(zkconn.ErrUnknownOutcome, "%w", cause)
	}
	s.finishWrite(w, -1, cause)
	q := &s.writes
	q.withdrawn++
	if q.withdrawn > len(q.waiting)/2 {
		q.waiting, q.withdrawn = slices.DeleteFunc(q.waiting, func(w *write) bool { return w.finished }), 0
	}
}

// suspendWrites is called when a connection ends.
func (s *Session) suspendWrites() {
	q := &s.writes
	// During the outage an operator may delete one of our nodes and another session
	// take its name. A guard or a delete that we queued would then hit that one.
	if q.state == inquiring || q.flight != nil || len(q.removals) > 0 || s.owned.hasFixedName() {
		q.state = inquiryDue
	}
	if s.life.Err() == nil {
		s.failStranded(q.waiting)
	}
}

// failStranded ends the unapplied writes whose only connection is gone.
func (s *Session) failStranded(writes []*write) {
	for _, w := range writes {
		if w.sameConnection && (w.pipe == nil || w.pipe != s.pipe) {
			s.finishWrite(w, -1, zkconn.Because(zkconn.ErrConnectionLost, "the write may not move to another connection"))
		}
	}
}

// failWrites is called when the session ends. Guards of writes in doubt stay
// pinned, as the server may still apply them.
func (s *Session) failWrites(cause error) {
	q := &s.writes
	unsent := slices.Concat(q.removals, q.waiting)
	if q.flight != nil {
		unsent = append(unsent, q.flight.again...)
		for _, b := range q.flight.batches {
			for _, w := range b.writes {
				if w.inFlight {
					s.finishWrite(w, -1, zkconn.Because(zkconn.ErrUnknownOutcome, "%w", cause))
				}
			}
		}
	}
	for _, w := range unsent {
		s.finishWrite(w, -1, w.unapplied(s.handle.Load(), cause))
	}
	*q = writeQueue{}
}

func (q *writeQueue) length() int { return len(q.removals) + len(q.waiting) }

// all yields the writes in the order of leaving.
func (q *writeQueue) all() iter.Seq[*write] {
	return func(yield func(*write) bool) {
		for _, part := range [...][]*write{q.removals, q.waiting} {
			for _, w := range part {
				if !yield(w) {
					return
				}
			}
		}
	}
}

// drop takes the first n of all out of the queue.
func (q *writeQueue) drop(n int) {
	removals := min(n, len(q.removals))
	clear(q.removals[:removals])
	clear(q.waiting[:n-removals])
	q.removals, q.waiting = q.removals[removals:], q.waiting[n-removals:]
}

// gatherWrites lets the callers that the last flight woke queue their next
// writes. It releases the mutex meanwhile.
func (s *Session) gatherWrites() {
	q := &s.writes
	expected := q.expected
	if q.flight != nil || q.length() == 0 || q.length() >= expected {
		return
	}
	s.mu.Unlock()
	defer s.mu.Lock()
	gather.Callers(expected, func() int {
		s.mu.Lock()
		defer s.mu.Unlock()
		return q.length()
	})
}
