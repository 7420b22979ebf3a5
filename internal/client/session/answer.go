package session

import (
	"cmp"

	"github.com/zkrecipes/zkrecipes/internal/client/driver"
	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// batchAnswered gives each write of a batch its outcome, or has it sent again.
func (s *Session) batchAnswered(f *flight, b *batch, answer *reply) {
	b.answered = true
	failedAt, code := answer.failure()
	complete := len(answer.results) == b.firstOp()+b.ops
	switch {
	case answer.throttled():
		f.retry(b.writes...)
	case code == wire.OK && complete:
		if b.receipt != nil {
			b.receipt.advance()
		}
		s.writes.failures.record(len(b.writes), 0)
		position := b.firstOp()
		for _, w := range b.writes {
			s.applied(w, answer.zxid, position, answer.results[position:])
			position += len(w.ops)
		}
	case !complete:
		s.batchRefused(f, b, cmp.Or(code, wire.ErrMarshalling))
	case failedAt < b.firstOp():
		b.receipt.retired = true // someone has meddled with it
		f.retry(b.writes...)
	default:
		s.batchFailed(f, b, failedAt-b.firstOp(), code)
	}
}

// batchRefused is for a request that failed as a whole. Sending each write alone shows who is to blame.
func (s *Session) batchRefused(f *flight, b *batch, code wire.ErrCode) {
	if len(b.writes) == 1 {
		s.failed(f, b.writes[0], -1, code)
		return
	}
	for _, w := range b.writes {
		w.sharing = alone
	}
	f.retry(b.writes...)
}

// batchFailed makes an error final unless an earlier write of the batch may have
// caused it. Say A creates /x and B does too: B fails, A is rolled back, and A's
// caller gives up. Then /x never existed, and B must not be told that it did.
func (s *Session) batchFailed(f *flight, b *batch, failedAt int, code wire.ErrCode) {
	i, index := b.locate(failedAt)
	culprit := b.writes[i]
	s.writes.failures.record(i, 1)
	f.retry(b.writes[:i]...)
	if failsByItself(culprit.ops[:index+1], code, b.writes[:i]) {
		s.failed(f, culprit, index, code)
	} else {
		culprit.sharing = alone
		f.retry(culprit)
	}
	f.retry(b.writes[i+1:]...)
}

func (s *Session) failed(f *flight, w *write, index int, code wire.ErrCode) {
	if code == wire.ErrQuotaExceeded {
		s.quotas.passed = 0
	}
	announced := w.dropAnnouncement()
	if announced {
		f.retry(w)
		return
	}
	w.leaveFlight()
	s.finishWrite(w, index, driver.FromCode(code))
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
	s.receipts.applied++
	if s.quotas.covers(w) {
		s.quotas.passed++
	}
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
				node.numbered, result.Node = op.Mode.IsSequential(), node.handle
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
