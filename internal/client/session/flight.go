package session

import (
	"slices"

	"github.com/zkrecipes/zkrecipes/internal/client/driver"
	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	// A token has eight bits for the position in a transaction.
	maxMergedOps = 256
	// The server's log record is larger than the request.
	maxMergedBytes = 128 << 10
	maxFlightBytes = 4 << 20
	// envelopeSize is room for the headers and the receipt around a caller's operations.
	envelopeSize    = 512
	multiHeaderSize = 9
)

// flight is the writes that are on the wire: any number that travel alone, then
// at most one merged batch. A failed merge is sent again, so nothing may be
// behind it, or it would be overtaken.
type flight struct {
	batches    []*batch
	unanswered int
	again      []*write // surely not applied, and to be sent once more
}

// batch is one transaction on the server.
type batch struct {
	writes   []*write
	ops      int
	bytes    int
	receipt  *receipt
	serial   uint64 // what the batch writes into its receipt
	answered bool
}

func (b *batch) fits(w *write, maxBytes int) bool {
	// One place is kept for the receipt.
	return !w.alone && !b.writes[0].alone && b.ops+len(w.ops) < maxMergedOps && b.bytes+len(w.encoded) <= maxBytes
}

// firstOp is the position of the first caller's operation.
func (b *batch) firstOp() int {
	if b.receipt != nil {
		return 1
	}
	return 0
}

func (s *Session) sendWrites() {
	q := &s.writes
	var f *flight
	if !q.unsettled && q.flight == nil {
		f = s.board()
		q.recounted = false
	}
	if f == nil {
		if q.unsettled && q.settling != s.pipe {
			q.settling = s.pipe
			s.startSettling(s.pipe, q.flight)
		}
		return
	}
	q.flight, f.unanswered = f, len(f.batches)
	reads := readSender{session: s}
	for _, b := range f.batches {
		s.sendBatch(f, b)
	}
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

// boarding is a flight that is being filled.
type boarding struct {
	batches   []*batch
	bytes     int
	receipts  int
	pathBytes int // of the ephemeral nodes that it creates
}

// board takes writes from the head of the queues, and returns nil if there are none.
func (s *Session) board() *flight {
	var next boarding
	for _, queue := range []*[]*write{&s.writes.removals, &s.writes.waiting} {
		for len(*queue) > 0 && s.admit(&next, (*queue)[0]) {
			(*queue)[0], *queue = nil, (*queue)[1:]
		}
		if len(*queue) > 0 {
			break
		}
	}
	if len(next.batches) == 0 {
		return nil
	}
	return &flight{batches: next.batches}
}

// admit adds w to the flight or finishes it, and returns false if w must wait.
func (s *Session) admit(next *boarding, w *write) bool {
	if w.removes != nil && !s.owns(w.removes) {
		s.finishWrite(w, -1, nil)
	}
	if w.finished {
		return true
	}
	b := &batch{}
	if n := len(next.batches); n > 0 {
		switch last := next.batches[n-1]; {
		case w.isolated || last.writes[0].isolated:
			return false
		case last.fits(w, min(maxMergedBytes, s.config.MaxRequest/2)):
			b = last
		case len(last.writes) > 1 || n == maxMergedOps || next.bytes > maxFlightBytes:
			return false
		}
	}
	wantsReceipt := w.needsReceipt && b.receipt == nil
	if wantsReceipt && next.receipts == maxReceipts {
		return false
	}
	// Closing a session is one log record with all its paths, and an ensemble
	// cannot recover from one that is too large.
	pathBytes, limit := w.ephemeralPathBytes(), s.config.MaxRequest*3/2
	if pathBytes > 0 && s.owned.pathBytes+next.pathBytes+pathBytes > limit {
		if !s.writes.recounted {
			s.writes.unsettled = len(next.batches) == 0 // others may have deleted some
			return false
		}
		s.finishWrite(w, -1, zkconn.Because(zkconn.ErrTooLarge, "the paths of a session's ephemeral nodes may total %d bytes", limit))
		return true
	}
	if refused, ok := w.pinGuards(); !ok {
		s.finishWrite(w, refused, zkconn.ErrLost)
		return true
	}

	for _, g := range w.guards {
		if g.node.session == s && w.deletesBehind(g) {
			g.node.leaving = w
		}
	}
	if wantsReceipt {
		if b.receipt = s.receiptFor(next.receipts, w); b.receipt != nil {
			next.receipts++
		}
	}
	if len(b.writes) == 0 {
		next.batches = append(next.batches, b)
	}
	b.writes, b.ops, b.bytes = append(b.writes, w), b.ops+len(w.ops), b.bytes+len(w.encoded)
	next.bytes, next.pathBytes = next.bytes+len(w.encoded), next.pathBytes+pathBytes
	w.inFlight = true
	return true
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
		if f.unanswered--; f.unanswered == 0 {
			s.land(f)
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
			c.MultiOp(new(s.stamp(b.receipt, b.serial)))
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
		defer func() { s.writes.stumbled = code != wire.OK }()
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
		first.settled()
		s.finishWrite(first, failedAt, driver.FromCode(code))
	}
	// A multi reports only its first failure. Where there are many, sending each
	// write alone finds them all in one round trip.
	start := 0
	for _, w := range writes {
		end := start + len(w.ops)
		w.alone = w.alone || s.writes.stumbled || failedAt < 0 || start <= failedAt && failedAt < end
		if start = end; w.inFlight {
			f.retry(w)
		}
	}
}

// settled records that the server will not act on the last attempt any more.
func (w *write) settled() {
	w.inFlight = false
	unpin(w.guards)
}

func (f *flight) retry(writes ...*write) {
	for _, w := range writes {
		w.settled()
		if !w.finished {
			w.pipelined = nil
			f.again = append(f.again, w)
		}
	}
}

// applied hands a write its results. One with an error stands for a result that was lost.
func (s *Session) applied(w *write, zxid int64, position int, found []wire.Result) {
	w.settled()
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
			if result.Path = found[i].Path; op.Mode.IsEphemeral() {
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

// land ends a flight whose every write has an outcome.
func (s *Session) land(f *flight) {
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
