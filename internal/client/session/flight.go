package session

import (
	"slices"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	// envelopeSize is room for the headers and the receipt around a caller's operations.
	envelopeSize    = 512
	multiHeaderSize = 9
)

// flight is the batches that are on the wire. There is one at a time.
type flight struct {
	pipe       *pipe
	batches    []*batch
	unanswered int
	again      []*write // surely not applied, and to be sent once more
}

func (s *Session) sendWrites() {
	q := &s.writes
	for progress := true; progress && q.flight == nil && q.state.mayWrite() && q.length() > 0; {
		progress = s.startFlight()
	}
	switch {
	case q.state == inquiryDue && (q.flight == nil || q.flight.pipe != s.pipe):
		s.startInquiry()
	case q.state == justInquired && s.receipts.creating == 0:
		q.state = settled
	}
}

// startFlight sends the head of the queue, or finishes it, or calls for an inquiry.
// It returns false if the head must wait for a receipt.
func (s *Session) startFlight() (progress bool) {
	q := &s.writes
	for _, w := range q.removals {
		if !s.owns(w.removes) {
			s.finishWrite(w, -1, nil)
		}
	}
	next := planFlight(q.all(), limits{
		batchBytes:  min(maxMergedBytes, s.config.MaxRequest/2),
		batches:     min(s.throttle.window, maxMergedOps),
		batchWrites: q.failures.batchWrites(),
		quota:       s.quotas,
		receipts:    len(s.receipts.usable()),
		pathBytes:   s.config.maxRecord() - s.owned.pathBytes,
	})
	q.drop(next.taken)
	if len(next.batches) == 0 && next.obstacle == tooManyPaths {
		s.refusePaths(next.next)
		return true
	}
	if w := next.next; next.obstacle == noReceipt {
		w.withoutReceipt = !s.createReceipts(w.ops[len(w.ops)-1].Path)
		if next.taken == 0 {
			return w.withoutReceipt
		}
	}
	f := &flight{pipe: s.pipe}
	for _, planned := range next.batches {
		if b := s.checkGuards(planned); len(b.writes) > 0 {
			f.batches = append(f.batches, b)
		}
	}
	if len(f.batches) > 0 {
		s.sendFlight(f)
	}
	return true
}

// refusePaths is for a write whose ephemeral nodes would be too many. Closing a
// session is one log record with all its paths.
func (s *Session) refusePaths(w *write) {
	if s.writes.state != justInquired {
		s.writes.state = inquiryDue // others may have deleted some
		return
	}
	s.finishWrite(w, -1, zkconn.Because(zkconn.ErrTooLarge, "the paths of a session's ephemeral nodes may total %d bytes", s.config.maxRecord()))
}

// checkGuards returns the batch without the writes whose guards have ended.
func (s *Session) checkGuards(planned *batch) *batch {
	b := &batch{writes: planned.writes[:0]}
	for _, w := range planned.writes {
		if refused, ok := w.pinGuards(); !ok {
			s.finishWrite(w, refused, zkconn.ErrLost)
			continue
		}
		for _, g := range w.guards {
			if g.node.session == s && w.deletesBehind(g) {
				g.node.leaving = w
			}
		}
		w.inFlight = true
		b.add(w)
	}
	return b
}

func (s *Session) sendFlight(f *flight) {
	s.writes.flight, s.writes.state, f.unanswered = f, settled, len(f.batches)
	receipts := 0
	for _, b := range f.batches {
		if b.needsReceipt {
			b.receipt = s.receipts.ready[receipts]
			receipts++
		}
		s.sendBatch(f, b)
	}
	reads := readSender{session: s}
	for _, b := range f.batches {
		for _, w := range b.writes {
			if len(w.then) > 0 {
				w.pipelined = newReadCall(w.then)
				reads.addAll(w.pipelined)
			}
		}
	}
	reads.flush()
	if len(f.batches[0].writes) > 1 {
		s.refreshQuotas()
	}
}

func (w *write) ephemeralPathBytes() (total int) {
	for i := range w.ops {
		if op := &w.ops[i]; op.Mode.IsEphemeral() {
			total += pathCost(op.Path) + sequenceDigits
		}
	}
	return total
}

func (s *Session) sendBatch(f *flight, b *batch) {
	settle := func(answer *reply) {
		if answer == nil {
			return
		}
		s.batchAnswered(f, b, answer)
		f.unanswered--
		if f.unanswered == 0 {
			s.endFlight(f)
		}
	}
	if first := b.writes[0]; b.ops == 1 && b.receipt == nil && first.ops[0].Code != wire.OpCheck {
		s.pipe.send(first.ops[0].Code, func(c *wire.Codec) { c.Append(first.encoded[multiHeaderSize:]) }, settle)
		return
	}
	s.pipe.send(wire.OpMulti, func(c *wire.Codec) {
		if b.receipt != nil {
			s.receipts.lastSerial++
			b.serial = s.receipts.lastSerial
			c.MultiOp(new(b.receipt.stamp(b.serial)))
		}
		for _, w := range b.writes {
			c.Append(w.encoded)
		}
		c.EndMulti()
	}, settle)
}

// endFlight is for a flight whose every write has an outcome.
func (s *Session) endFlight(f *flight) {
	q := &s.writes
	q.flight, q.expected = nil, q.length()
	for _, b := range f.batches {
		q.expected += len(b.writes)
	}
	var removals, others []*write
	for _, w := range f.again {
		if w.removes != nil {
			removals = append(removals, w)
		} else {
			others = append(others, w)
		}
	}
	s.failStranded(others)
	q.removals = slices.Insert(q.removals, 0, removals...)
	q.waiting = slices.Insert(q.waiting, 0, others...)
	if q.length() > 0 || q.state == inquiryDue {
		s.wakePump()
	}
}
