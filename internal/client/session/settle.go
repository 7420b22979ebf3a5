package session

import (
	"slices"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// A server drops the connection over a request that is too large for it. One
// this big that is lost this often in a flight of its own is taken for such a request.
const (
	suspectSize    = 16 << 10
	maxLargeLosses = 5
)

// startInquiry begins again on each connection until one lasts long enough. No
// write leaves until it is done.
func (s *Session) startInquiry() {
	q := &s.writes
	q.state = inquiring
	f := q.flight
	if f == nil {
		f = &flight{}
	}
	known := make(map[string]int64, len(s.owned.byPath))
	for path, node := range s.owned.byPath {
		known[path] = node.zxid
	}
	in := newInquiry(s.id(), f.batches, known)
	s.ask(in.firstQuestions(), func(answers []wire.Result) {
		s.ask(in.secondQuestions(answers), func(answers []wire.Result) {
			s.settle(f, in, in.conclude(answers))
			q.state = settled
			if len(q.waiting) > 0 {
				q.state = justInquired
			}
			s.endFlight(f)
		})
	})
}

// ask calls next with the answers, unless the connection ends first.
func (s *Session) ask(questions []wire.Op, next func([]wire.Result)) {
	s.askRest(questions, nil, next)
}

func (s *Session) askRest(questions []wire.Op, answers []wire.Result, next func([]wire.Result)) {
	if len(answers) == len(questions) {
		next(answers)
		return
	}
	p, throttled := s.pipe, false
	for _, question := range questions[len(answers):] {
		p.sendOp(question, func(answer *reply) {
			switch {
			case answer == nil || throttled:
			case answer.throttled():
				throttled = true // the order matters, so later answers do not count
				s.after(s.throttle.pause, func() {
					if s.pipe == p {
						s.askRest(questions, answers, next)
					}
				})
			case len(answer.results) != 1:
				s.end(zkconn.Because(zkconn.ErrSessionExpired, "a lost reply could not be settled: %v", answer.tooLarge))
			default:
				answers = append(answers, answer.results[0])
				if len(answers) == len(questions) {
					next(answers)
				}
			}
		})
	}
	s.wakePump()
}

// settle acts on an inquiry's findings.
func (s *Session) settle(f *flight, in *inquiry, found findings) {
	for _, path := range found.gone {
		s.forgetPath(path)
	}
	for _, d := range in.doubts {
		if r := d.receipt; r != nil {
			r.advance()
			r.retired = r.retired || d.verdict == undecided || !slices.Contains(in.owned, r.path)
		}
	}
	for _, fate := range found.fates {
		s.settleWrite(f, fate)
	}
	for path, zxid := range found.orphans {
		if s.owned.byPath[path] == nil {
			s.discard(s.adopt(path, zxid, 0))
		}
	}
}

func (s *Session) settleWrite(f *flight, fate fate) {
	w := fate.write
	w.timesLost++
	if fate.verdict == undecided && w.ephemeralPathBytes() > 0 {
		s.audit.inquiries = lateCreateAudits
	}
	if w.sharing == isolated {
		w.lostIsolated++
	}
	if !w.finished {
		w.pipelined = nil // those reads may have run before the write
		w.inDoubt = w.inDoubt || fate.verdict != notApplied && !w.needsReceipt && w.leavesNoTrace()
	}
	switch {
	case fate.verdict == wasApplied:
		s.applied(w, fate.zxid, fate.position, fate.results)
	case w.removes != nil:
		if fate.verdict == undecided && !w.needsReceipt && !s.owns(w.removes) {
			w.confirmDeletes()
		}
		f.retry(w)
	case fate.verdict == undecided && w.needsReceipt:
		w.leaveFlight()
		s.finishWrite(w, -1, zkconn.Because(zkconn.ErrUnknownOutcome, "its reply was lost, and its receipt was deleted or could not be kept in %s", receiptHome))
	case w.lostIsolated >= maxLargeLosses:
		w.leaveFlight()
		s.finishWrite(w, -1, zkconn.Because(zkconn.ErrTooLarge,
			"the server dropped the connection each time; give WithMaxRequestSize its jute.maxbuffer"))
	default:
		w.suspectIfLarge(fate.doubt.bytes)
		f.retry(w)
	}
}

// suspectIfLarge narrows down which write a server keeps dropping the connection over.
func (w *write) suspectIfLarge(batchBytes int) {
	switch {
	case w.timesLost < 2:
	case len(w.encoded) > suspectSize:
		w.sharing = isolated
	case batchBytes > suspectSize:
		w.sharing = alone
	}
}

// leavesNoTrace reports whether the write changes something, yet creates no
// ephemeral node that would show that it did.
func (w *write) leavesNoTrace() bool {
	return w.ephemeralPathBytes() == 0 && slices.ContainsFunc(w.ops, func(op wire.Op) bool { return op.Code != wire.OpCheck })
}
