package session

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	sequenceDigits = 10
	// A server drops the connection over a request that is too large for it. One
	// this big that is lost this often in a flight of its own is taken for such a request.
	suspectSize    = 16 << 10
	maxLargeLosses = 5
)

// inquiry finds out what became of the batches whose replies were lost, and
// which ephemeral nodes the session owns. No write leaves until it is done.
type inquiry struct {
	session *Session
	pipe    *pipe
	doubts  []*doubt
	owned   []string           // on the server
	stats   map[string]zk.Stat // of the nodes that a batch in doubt may have made or set
}

type doubt struct {
	*batch
	verdict verdict
	zxid    int64
}

type verdict int

const (
	undecided verdict = iota
	wasApplied
	notApplied
)

// startSettling begins again on each connection until one lasts long enough.
func (s *Session) startSettling(p *pipe, f *flight) {
	in := &inquiry{session: s, pipe: p, stats: map[string]zk.Stat{}}
	// The probe is a barrier: unlike a sync it needs a quorum, so the reads
	// behind it see all that the old connection did.
	questions := []wire.Op{probe}
	if f == nil {
		f = &flight{}
	}
	for _, b := range f.batches {
		if b.answered {
			continue
		}
		if in.doubts = append(in.doubts, &doubt{batch: b}); b.receipt != nil {
			questions = append(questions, s.stamp(b.receipt, 0), wire.Op{Code: wire.OpGetData, Path: b.receipt.path})
		}
	}
	questions = append(questions, wire.Op{Code: wire.OpGetEphemerals, Path: "/"})
	in.ask(questions, func(answers []wire.Result) {
		in.readReceipts(answers[1:])
		in.owned = answers[len(answers)-1].Children
		stats := in.statQuestions()
		in.ask(stats, func(answers []wire.Result) {
			for i, answer := range answers {
				if answer.Err == wire.OK {
					in.stats[stats[i].Path] = answer.Stat
				}
			}
			in.conclude(f)
			s.writes.unsettled, s.writes.settling, s.writes.recounted = false, nil, len(s.writes.waiting) > 0
			s.land(f)
		})
	})
}

// ask calls next with the answers, unless the connection ends first.
func (in *inquiry) ask(questions []wire.Op, next func([]wire.Result)) {
	answers := make([]wire.Result, 0, len(questions))
	if len(questions) == 0 {
		next(nil)
		return
	}
	for _, question := range questions {
		in.pipe.sendOp(question, func(answer *reply) {
			switch {
			case answer == nil:
			case len(answer.results) != 1:
				in.session.end(zkconn.Because(zkconn.ErrSessionExpired, "a lost reply could not be settled: %v", answer.tooLarge))
			default:
				if answers = append(answers, answer.results[0]); len(answers) == len(questions) {
					next(answers)
				}
			}
		})
	}
	in.session.wakePump()
}

// readReceipts takes two answers for each receipt: to our own stamp, and to reading it.
func (in *inquiry) readReceipts(answers []wire.Result) {
	for _, d := range in.doubts {
		if d.receipt == nil {
			continue
		}
		stamped, found := answers[0], answers[1]
		answers = answers[2:]
		switch ours := found.Err == wire.OK && found.Stat.EphemeralOwner == in.session.id(); {
		case ours && bytes.Equal(found.Data, serialBytes(d.serial)):
			d.verdict, d.zxid = wasApplied, found.Stat.Mzxid
		case ours && bytes.Equal(found.Data, serialBytes(0)):
			d.verdict = notApplied
		case !d.receipt.exists && stamped.Err != wire.OK && stamped.Err != wire.ErrNodeExists:
			d.verdict = notApplied // the directory takes no receipt, so it failed the batch too
		}
	}
}

func (in *inquiry) statQuestions() (questions []wire.Op) {
	paths := map[string]bool{}
	searched := map[string]bool{}
	for _, d := range in.doubts {
		for _, w := range d.writes {
			for _, op := range w.ops {
				if op.Code == wire.OpSetData && d.verdict == wasApplied {
					paths[op.Path] = true
				}
				if op.Mode.IsEphemeral() && !searched[createKey(op)] {
					searched[createKey(op)] = true
					for _, path := range in.madeBy(op) {
						paths[path] = true
					}
				}
			}
		}
	}
	for path := range paths {
		questions = append(questions, wire.Op{Code: wire.OpExists, Path: path})
	}
	return questions
}

// createKey is equal for creates whose nodes cannot be told apart by name.
func createKey(op wire.Op) string {
	if op.Mode.IsSequential() {
		return op.Path + "\x00"
	}
	return op.Path
}

// madeBy lists the session's nodes that have a name which op could have given.
func (in *inquiry) madeBy(op wire.Op) (paths []string) {
	for _, path := range in.owned {
		suffix, ok := strings.CutPrefix(path, op.Path)
		numbered := len(suffix) >= sequenceDigits && strings.Trim(strings.TrimPrefix(suffix, "-"), "0123456789") == "" &&
			(len(suffix) == sequenceDigits || suffix[0] == '-')
		if ok && (numbered && op.Mode.IsSequential() || suffix == "" && !op.Mode.IsSequential()) {
			paths = append(paths, path)
		}
	}
	return paths
}

// place is where a create stands in a flight.
type place struct {
	write *write
	index int
}

// matchStrangers pairs the creates in doubt with the nodes that we own and do
// not know. Sequence numbers follow the order of sending, so equal counts pair
// up. It also returns all the strangers.
func (in *inquiry) matchStrangers() (matches map[place]string, strangers map[string]bool) {
	creates := map[string][]place{}
	for _, d := range in.doubts {
		for _, w := range d.writes {
			for i, op := range w.ops {
				if op.Mode.IsEphemeral() && d.verdict != notApplied {
					creates[createKey(op)] = append(creates[createKey(op)], place{w, i})
				}
			}
		}
	}
	matches, strangers = map[place]string{}, map[string]bool{}
	for _, places := range creates {
		op := places[0].write.ops[places[0].index]
		found := slices.DeleteFunc(in.madeBy(op), func(path string) bool {
			stat, exists := in.stats[path]
			known := in.session.owned.byPath[path]
			namedOutright := op.Mode.IsSequential() && creates[path] != nil
			return namedOutright || !exists || stat.EphemeralOwner != in.session.id() || known != nil && known.zxid == stat.Czxid
		})
		slices.SortFunc(found, func(a, b string) int {
			return cmp.Or(cmp.Compare(in.stats[a].Czxid, in.stats[b].Czxid), cmp.Compare(a, b))
		})
		for i, path := range found {
			if strangers[path] = true; len(found) == len(places) {
				matches[places[i]] = path
			}
		}
	}
	return matches, strangers
}

func (in *inquiry) conclude(f *flight) {
	s := in.session
	matches, strangers := in.matchStrangers()
	onServer := make(map[string]bool, len(in.owned))
	for _, path := range in.owned {
		onServer[path] = !strangers[path]
	}
	for path, node := range s.owned.byPath {
		if !onServer[path] {
			s.forget(node, nodeDeleted)
		}
	}

	for _, d := range in.doubts {
		if d.receipt != nil {
			d.receipt.advance()
			d.receipt.retired = d.receipt.retired || d.verdict == undecided || !slices.Contains(in.owned, d.receipt.path)
		}
		position := d.firstOp()
		for _, w := range d.writes {
			in.concludeWrite(f, d, w, position, matches)
			position += len(w.ops)
		}
	}
	for path := range strangers {
		if s.owned.byPath[path] == nil {
			s.discard(s.adopt(path, in.stats[path].Czxid, 0))
		}
	}
}

func (in *inquiry) concludeWrite(f *flight, d *doubt, w *write, position int, matches map[place]string) {
	s := in.session
	if w.timesLost++; !w.finished {
		w.pipelined = nil // those reads may have run before the write
		w.inDoubt = w.inDoubt || d.verdict != notApplied && !w.needsReceipt && w.leavesNoTrace()
	}
	if w.isolated {
		w.lostIsolated++
	}
	results, created, unmatched := in.rebuildResults(d, w, matches)
	switch {
	case d.verdict == wasApplied && (w.needsReceipt || unmatched == 0):
		s.applied(w, d.zxid, position, results)
	case d.verdict == undecided && created != 0 && unmatched == 0:
		s.applied(w, created, position, results)
	case w.removes != nil:
		if d.verdict == undecided && !w.needsReceipt && !s.owns(w.removes) {
			w.confirmDeletes()
		}
		f.retry(w)
	case d.verdict == undecided && w.needsReceipt:
		w.settled()
		s.finishWrite(w, -1, zkconn.Because(zkconn.ErrUnknownOutcome, "its reply was lost, and no receipt could be kept in %s", receiptHome))
	case w.lostIsolated >= maxLargeLosses:
		w.settled()
		s.finishWrite(w, -1, zkconn.Because(zkconn.ErrTooLarge,
			"the server dropped the connection each time; give WithMaxRequestSize its jute.maxbuffer"))
	default:
		w.alone = w.alone || w.timesLost > 1 && d.bytes > suspectSize
		w.isolated = w.timesLost > 1 && len(w.encoded) > suspectSize
		f.retry(w)
	}
}

// leavesNoTrace reports whether the write changes something, yet creates no
// ephemeral node that would show that it did.
func (w *write) leavesNoTrace() bool {
	return w.ephemeralPathBytes() == 0 && slices.ContainsFunc(w.ops, func(op wire.Op) bool { return op.Code != wire.OpCheck })
}

// rebuildResults works out what a write returned, if it applied. It also gives
// the zxid of its ephemeral nodes, and how many of them were not found.
func (in *inquiry) rebuildResults(d *doubt, w *write, matches map[place]string) (results []wire.Result, created int64, unmatched int) {
	results = make([]wire.Result, len(w.ops))
	for i, op := range w.ops {
		result := &results[i]
		result.Path = op.Path
		switch stat := in.stats[op.Path]; {
		case op.Mode.IsEphemeral():
			if path, ok := matches[place{w, i}]; ok {
				result.Path, created = path, in.stats[path].Czxid
			} else {
				result.Err = wire.ErrConnectionLoss
				unmatched++
			}
		case op.Code == wire.OpSetData && d.zxid != 0 && stat.Mzxid == d.zxid && d.timesSet(op.Path) == 1:
			result.Stat = stat
		case op.Code == wire.OpSetData || op.Mode.IsSequential():
			result.Err = wire.ErrConnectionLoss
		}
	}
	return results, created, unmatched
}

func (b *batch) timesSet(path string) (n int) {
	for _, w := range b.writes {
		for i := range w.ops {
			if w.ops[i].Code == wire.OpSetData && w.ops[i].Path == path {
				n++
			}
		}
	}
	return n
}
