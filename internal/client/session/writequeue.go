package session

import (
	"context"
	"slices"

	"github.com/zkrecipes/zkrecipes/internal/gather"
	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// write is one caller's transaction on its way through a session.
type write struct {
	session      *Session
	ops          []wire.Op
	encoded      []byte // the operations as parts of a multi, so the caller's data is not needed again
	then         []read
	guards       []guard
	removes      *ephemeral // set for a release
	needsReceipt bool
	alone        bool // not to be merged with others
	inFlight     bool
	timesLost    int
	lostIsolated int  // how many of those losses no other write can have caused
	isolated     bool // shares not even its flight
	inDoubt      bool // a repeatable write that an earlier attempt may have applied

	// The outcome, which does not change once done is closed.
	finished  bool
	err       error
	failedAt  int
	zxid      int64
	results   []zkconn.Result
	pipelined *readCall
	done      chan struct{}
}

type guard struct {
	node  *ephemeral
	index int
}

func newWrite(ops []wire.Op) *write {
	w := &write{alone: ops[0].Code == wire.OpSetACL, failedAt: -1, done: make(chan struct{})}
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

// pinGuards is the last look at the guards before the write leaves.
func (w *write) pinGuards() (refused int, ok bool) {
	for i, g := range w.guards {
		if !g.node.pin() {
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
	// unsettled bars the next flight until we know which nodes we own.
	unsettled bool
	settling  *pipe
	recounted bool // the owned nodes have just been checked against the server
	stumbled  bool // the last merged batch failed
	expected  int  // how many writes would wait if the last flight's callers came back
}

func (s *Session) queueWrite(w *write) {
	if s.life.Err() != nil {
		s.finishWrite(w, -1, w.unapplied(s.handle.Load(), context.Cause(s.life)))
		return
	}
	s.writes.waiting = append(s.writes.waiting, w)
	if s.writes.flight == nil {
		s.wakePump()
	}
}

func (s *Session) queueRemoval(w *write) {
	s.writes.removals = append(s.writes.removals, w)
	s.writes.unsettled = s.writes.unsettled || s.pipe == nil // the node may be gone by the time we are back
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
	if q.withdrawn++; q.withdrawn > len(q.waiting)/2 {
		q.waiting, q.withdrawn = slices.DeleteFunc(q.waiting, func(w *write) bool { return w.finished }), 0
	}
}

// suspendWrites is called when a connection ends.
func (s *Session) suspendWrites() {
	q := &s.writes
	q.unsettled = q.unsettled || q.flight != nil || len(q.removals) > 0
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
