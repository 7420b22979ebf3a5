package session

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const sequenceDigits = 10

// inquiry works out what became of the batches whose replies were lost, and
// which ephemeral nodes the session owns. It does no I/O and changes nothing
// outside itself: it has two rounds of questions for the server, and then findings.
type inquiry struct {
	sessionID int64
	known     map[string]int64 // the nodes that we believe to own, with their zxids
	doubts    []*doubt
	owned     []string           // on the server
	statted   []wire.Op          // the second round
	stats     map[string]zk.Stat // of the nodes that a batch in doubt may have made or set
}

// doubt is a batch in doubt.
type doubt struct {
	*batch
	verdict verdict // of its receipt
	zxid    int64
}

type verdict int

const (
	undecided verdict = iota
	wasApplied
	notApplied
)

// findings is the end of an inquiry.
type findings struct {
	fates   []fate           // in the order of sending
	gone    []string         // of the known nodes
	orphans map[string]int64 // ours and not known, with their zxids; applied writes claim theirs
}

// fate is what became of one write.
type fate struct {
	write   *write
	doubt   *doubt
	verdict verdict

	// These are for a write that was applied.
	zxid     int64
	position int
	results  []wire.Result
}

func newInquiry(sessionID int64, batches []*batch, known map[string]int64) *inquiry {
	in := &inquiry{sessionID: sessionID, known: known, stats: map[string]zk.Stat{}}
	for _, b := range batches {
		if !b.answered {
			in.doubts = append(in.doubts, &doubt{batch: b})
		}
	}
	return in
}

// firstQuestions begin with a probe. Unlike a sync it needs a quorum, so the reads
// behind it see all that the old connection did.
//
// Each receipt is written before it is read. Otherwise we could read "not applied"
// and send the batch again, and the first copy could still arrive after that.
func (in *inquiry) firstQuestions() []wire.Op {
	questions := []wire.Op{probe}
	for _, d := range in.doubts {
		if d.receipt != nil {
			questions = append(questions, d.receipt.stamp(0), wire.Op{Code: wire.OpGetData, Path: d.receipt.path})
		}
	}
	return append(questions, wire.Op{Code: wire.OpGetEphemerals, Path: "/"})
}

// secondQuestions takes the answers to the first.
func (in *inquiry) secondQuestions(answers []wire.Result) []wire.Op {
	in.readReceipts(answers[1:])
	in.owned = answers[len(answers)-1].Children
	in.statted = in.statQuestions()
	return in.statted
}

// conclude takes the answers to the second questions.
func (in *inquiry) conclude(answers []wire.Result) findings {
	for i, answer := range answers {
		path := in.statted[i].Path
		switch _, known := in.known[path]; {
		case answer.Err == wire.OK:
			in.stats[path] = answer.Stat
		case answer.Err == wire.ErrNoAuth && !known && slices.Contains(in.owned, path):
			// Newer servers show a stat only to those who may read the node.
			in.stats[path] = zk.Stat{EphemeralOwner: in.sessionID}
		}
	}
	matches, orphans := in.matchOrphans()
	for _, path := range in.unknown() {
		if in.stats[path].EphemeralOwner == in.sessionID {
			orphans[path] = true
		}
	}
	found := findings{orphans: map[string]int64{}}
	for path := range orphans {
		found.orphans[path] = in.stats[path].Czxid
	}
	stands := make(map[string]bool, len(in.owned))
	for _, path := range in.owned {
		stands[path] = !orphans[path]
	}
	for path := range in.known {
		if !stands[path] {
			found.gone = append(found.gone, path)
		}
	}
	for _, d := range in.doubts {
		position := d.firstOp()
		for _, w := range d.writes {
			found.fates = append(found.fates, in.fateOf(d, w, position, matches))
			position += len(w.ops)
		}
	}
	return found
}

func (in *inquiry) fateOf(d *doubt, w *write, position int, matches map[place]string) fate {
	results, created, unmatched := in.rebuildResults(d, w, matches)
	f := fate{write: w, doubt: d, verdict: d.verdict, zxid: d.zxid, position: position, results: results}
	switch {
	case d.verdict == wasApplied && !w.needsReceipt && unmatched > 0:
		f.verdict = undecided // its caller wants the nodes, and it may be repeated
	case d.verdict == undecided && created != 0 && unmatched == 0:
		f.verdict, f.zxid = wasApplied, created
	}
	return f
}

// readReceipts takes two answers for each receipt: to our own stamp, and to reading it.
func (in *inquiry) readReceipts(answers []wire.Result) {
	for _, d := range in.doubts {
		if d.receipt == nil {
			continue
		}
		found := answers[1]
		answers = answers[2:]
		switch ours := found.Err == wire.OK && found.Stat.EphemeralOwner == in.sessionID; {
		case ours && bytes.Equal(found.Data, serialBytes(d.serial)):
			d.verdict, d.zxid = wasApplied, found.Stat.Mzxid
		case ours && bytes.Equal(found.Data, serialBytes(0)):
			d.verdict = notApplied
		}
	}
}

func (in *inquiry) statQuestions() (questions []wire.Op) {
	paths, prefixes := map[string]bool{}, map[string]wire.Op{}
	for _, d := range in.doubts {
		for _, w := range d.writes {
			for _, op := range w.ops {
				// A fixed name that we know may have been deleted, and made again by the write.
				if op.Code == wire.OpSetData && d.verdict == wasApplied || op.Mode == zkconn.Ephemeral {
					paths[op.Path] = true
				}
				if op.Mode == zkconn.EphemeralSequential {
					prefixes[op.Path] = op
				}
			}
		}
	}
	for _, op := range prefixes {
		for _, path := range in.madeBy(op) {
			paths[path] = true
		}
	}
	for _, path := range in.unknown() {
		paths[path] = true
	}
	for path := range paths {
		questions = append(questions, wire.Op{Code: wire.OpExists, Path: path})
	}
	return questions
}

// unknown lists the session's nodes that no reply has told us of.
func (in *inquiry) unknown() []string {
	return slices.DeleteFunc(slices.Clone(in.owned), func(path string) bool {
		_, known := in.known[path]
		return known || isReceipt(zpath.Base(path))
	})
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

// matchOrphans pairs the creates in doubt with the nodes that we own and do
// not know. Sequence numbers follow the order of sending, so equal counts pair
// up. It also returns all those nodes, as orphans until a write adopts them.
func (in *inquiry) matchOrphans() (matches map[place]string, orphans map[string]bool) {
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
	matches, orphans = map[place]string{}, map[string]bool{}
	for _, places := range creates {
		op := places[0].write.ops[places[0].index]
		found := slices.DeleteFunc(in.madeBy(op), func(path string) bool {
			stat, exists := in.stats[path]
			zxid, known := in.known[path]
			namedOutright := op.Mode.IsSequential() && creates[path] != nil
			return namedOutright || !exists || stat.EphemeralOwner != in.sessionID || known && zxid == stat.Czxid
		})
		slices.SortFunc(found, func(a, b string) int {
			return cmp.Or(cmp.Compare(in.stats[a].Czxid, in.stats[b].Czxid), cmp.Compare(a, b))
		})
		for i, path := range found {
			orphans[path] = true
			if len(found) == len(places) {
				matches[places[i]] = path
			}
		}
	}
	return matches, orphans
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
