package session

import (
	"slices"

	"github.com/zkrecipes/zkrecipes/internal/client/driver"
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
	batches    []*batch
	unanswered int
	again      []*write // surely not applied, and to be sent once more
}

func (s *Session) sendWrites() {
	q := &s.writes
	for q.flight == nil && q.state.mayWrite() && q.length() > 0 {
		s.startFlight()
	}
	switch q.state {
	case inquiryDue:
		s.startInquiry()
	case justInquired:
		q.state = settled
	}
}

// startFlight sends the head of the queue, or finishes it, or calls for an inquiry.
func (s *Session) startFlight() {
	q := &s.writes
	for _, w := range q.removals {
		if !s.owns(w.removes) {
			s.finishWrite(w, -1, nil)
		}
	}
	next := planFlight(q.all(), limits{
		batchBytes: min(maxMergedBytes, s.config.MaxRequest/2),
		receipts:   maxReceipts,
		pathBytes:  s.config.maxRecord() - s.owned.pathBytes,
	})
	q.drop(next.taken)
	if len(next.batches) == 0 && next.obstacle == tooManyPaths {
		s.refusePaths(next.next)
		return
	}
	f := &flight{}
	for _, planned := range next.batches {
		if b := s.checkGuards(planned); len(b.writes) > 0 {
			f.batches = append(f.batches, b)
		}
	}
	if len(f.batches) > 0 {
		s.sendFlight(f)
	}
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
			b.receipt = s.receiptFor(receipts, b.writes[0])
			receipts++
		}
		s.sendBatch(f, b)
	}
	reads := readSender{session: s}
	for _, b := range f.batches {
		for _, w := range b.writes {
			if len(w.then) > 0 {
				w.pipelined = newReadCall(w.then)
				reads.add(w.pipelined, len(w.then))
			}
		}
	}
	reads.flush()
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

func (s *Session) batchAnswered(f *flight, b *batch, answer *reply) {
	b.answered = true
	failedAt, code := answer.failure()
	complete := len(answer.results) == b.firstOp()+b.ops
	if len(b.writes) > 1 {
		defer func() { s.writes.mergeFailed = code != wire.OK }()
	}
	switch {
	case code == wire.OK && complete:
		if b.receipt != nil {
			b.receipt.advance()
		}
		position := b.firstOp()
		for _, w := range b.writes {
			s.applied(w, answer.zxid, position, answer.results[position:])
			position += len(w.ops)
		}
	case !complete:
		// The server refused the request as a whole, so nobody in particular is to blame.
		if code == wire.OK {
			code = wire.ErrMarshalling
		}
		s.batchFailed(f, b, -1, code)
	case failedAt < b.firstOp():
		s.receiptRefused(b.receipt, code)
		f.retry(b.writes...)
	default:
		s.batchFailed(f, b, failedAt-b.firstOp(), code)
	}
}

// batchFailed makes an error final only for the batch's first write. A later
// one may have tripped on an earlier one, which is now rolled back.
func (s *Session) batchFailed(f *flight, b *batch, failedAt int, code wire.ErrCode) {
	writes := b.writes
	if first := writes[0]; len(writes) == 1 || failedAt >= 0 && failedAt < len(first.ops) {
		if first.dropAnnouncement() {
			f.retry(writes...)
			return
		}
		first.leaveFlight()
		s.finishWrite(first, failedAt, driver.FromCode(code))
	}
	// A multi reports only its first failure. Where there are many, sending each
	// write alone finds them all in one round trip.
	start := 0
	for _, w := range writes {
		end := start + len(w.ops)
		if s.writes.mergeFailed || failedAt < 0 || start <= failedAt && failedAt < end {
			w.company = max(w.company, alone)
		}
		start = end
		if w.inFlight {
			f.retry(w)
		}
	}
}

// leaveFlight records that the server will not act on the last attempt any more.
func (w *write) leaveFlight() {
	w.inFlight = false
	unpin(w.guards)
}

func (f *flight) retry(writes ...*write) {
	for _, w := range writes {
		w.leaveFlight()
		if !w.finished {
			w.pipelined = nil
			f.again = append(f.again, w)
		}
	}
}

// applied hands a write its results. One with an error stands for a result that was lost.
func (s *Session) applied(w *write, zxid int64, position int, found []wire.Result) {
	w.leaveFlight()
	w.confirmDeletes()
	results := make([]zkconn.Result, len(w.ops))
	for i := range w.ops {
		op, result := &w.ops[i], &results[i]
		*result = zkconn.Result{Path: op.Path, Stat: found[i].Stat, Zxid: zxid}
		switch {
		case found[i].Err != wire.OK:
			result.Err = zkconn.ErrResultLost
		case op.Code == wire.OpDelete:
			s.forgetPath(op.Path)
		case op.Code.IsCreate():
			result.Path = found[i].Path
			if op.Mode.IsEphemeral() {
				node := s.adopt(result.Path, zxid, position+i)
				result.Node = node.handle
				if w.finished {
					s.discard(node)
				}
			}
		}
	}
	if !w.finished {
		w.zxid, w.results = zxid, results
		s.finishWrite(w, -1, nil)
	}
}

// endFlight is for a flight whose every write has an outcome.
func (s *Session) endFlight(f *flight) {
	q := &s.writes
	q.flight, q.expected = nil, q.length()
	for _, b := range f.batches {
		q.expected += len(b.writes)
	}
	// Removals led the flight.
	removals := 0
	for removals < len(f.again) && f.again[removals].removes != nil {
		removals++
	}
	q.removals = slices.Insert(q.removals, 0, f.again[:removals]...)
	q.waiting = slices.Insert(q.waiting, 0, f.again[removals:]...)
	if q.length() > 0 {
		s.wakePump()
	}
}
