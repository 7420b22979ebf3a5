package session

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// lostFlight is a flight of which the server got a first part, and answered less.
type lostFlight struct {
	model
	batches []*batch
	late    []*batch                 // still on their way
	truth   map[*write][]wire.Result // of the writes that applied
	known   map[string]int64
}

func drawLostFlight(t *rapid.T) lostFlight {
	f := lostFlight{model: newModel(t), truth: map[*write][]wire.Result{}, known: map[string]int64{}}
	f.batches = planFlight(slices.Values(drawQueue(t, 8)), drawLimits(t)).batches
	arrived := rapid.IntRange(0, len(f.batches)).Draw(t, "arrived")
	answered := rapid.IntRange(0, arrived).Draw(t, "answered")
	f.late = f.batches[arrived:]
	for i, b := range f.batches {
		if b.needsReceipt {
			b.receipt, b.serial = &receipt{path: fmt.Sprintf("/zookeeper/%s%016x-%d", receiptPrefix, modelSession, i)}, uint64(i+1)
			f.ask(create(b.receipt.path, zkconn.Ephemeral))
		}
	}
	for i, b := range f.batches[:arrived] {
		b.answered = i < answered
		results := f.multi(opsOf(b))
		if results == nil {
			continue
		}
		results = results[b.firstOp():]
		for _, w := range b.writes {
			f.truth[w], results = results[:len(w.ops)], results[len(w.ops):]
			for j, op := range w.ops {
				if b.answered && op.Mode.IsEphemeral() {
					f.known[f.truth[w][j].Path] = f.Zxid()
				}
			}
		}
	}
	return f
}

func (f lostFlight) inquire() findings {
	in := newInquiry(modelSession, f.batches, f.known)
	return in.conclude(f.ask(in.secondQuestions(f.ask(in.firstQuestions()...))...))
}

func (f lostFlight) ephemerals() []string {
	return f.ask(wire.Op{Code: wire.OpGetEphemerals, Path: "/"})[0].Children
}

func TestAnInquiryFindsWhatTheServerDid(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := drawLostFlight(t)
		found := f.inquire()
		require.Empty(t, found.gone)
		for _, fate := range found.fates {
			truth, applied := f.truth[fate.write]
			require.False(t, fate.doubt.answered)
			require.True(t, fate.verdict != undecided || !fate.write.needsReceipt, "a receipt always decides")
			require.True(t, fate.verdict == undecided || applied == (fate.verdict == wasApplied))
			if fate.verdict != wasApplied {
				continue
			}
			for i, result := range fate.results {
				if op := fate.write.ops[i]; result.Err == wire.OK && op.Code.IsCreate() {
					require.Equal(t, truth[i].Path, result.Path)
				} else if result.Err == wire.OK && op.Code == wire.OpSetData {
					require.Equal(t, truth[i].Stat.Version, result.Stat.Version)
				}
			}
		}
		for _, path := range f.ephemerals() {
			_, known := f.known[path]
			_, orphan := found.orphans[path]
			require.True(t, known != orphan || path[1] == 'z', "%s is accounted for", path)
		}
		for _, b := range f.late {
			require.True(t, b.receipt == nil || f.multi(opsOf(b)) == nil, "a batch that was found not applied never applies")
		}
	})
}

func TestAnInquiryIsNeverWrongWhateverAnOperatorDeletes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := drawLostFlight(t)
		var gone []string
		for _, path := range slices.Sorted(slices.Values(f.ephemerals())) {
			if rapid.Bool().Draw(t, "deleted") {
				f.ask(deleteOp(path))
				if _, known := f.known[path]; known {
					gone = append(gone, path)
				}
			}
		}
		found := f.inquire()
		require.Subset(t, found.gone, gone)
		for _, fate := range found.fates {
			_, applied := f.truth[fate.write]
			require.True(t, fate.verdict == undecided || applied == (fate.verdict == wasApplied))
		}
	})
}
