package session

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/zkrecipes/zkrecipes/internal/server/tree"
	"github.com/zkrecipes/zkrecipes/internal/wire"
)

func TestAFlightIsTheHeadOfTheQueueWithinItsLimits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		queue, room := drawQueue(t, 300), drawLimits(t)
		for _, w := range queue {
			w.finished = rapid.IntRange(0, 20).Draw(t, "withdrawn") == 20
			if rapid.IntRange(0, 50).Draw(t, "suspect") == 50 {
				w.sharing = isolated
			}
		}
		p := planFlight(slices.Values(queue), room)
		require.Positive(t, p.taken)
		var planned []*write
		receipts, pathBytes := 0, 0
		for i, b := range p.batches {
			planned = append(planned, b.writes...)
			if b.needsReceipt {
				receipts++
			}
			for _, w := range b.writes {
				pathBytes += w.ephemeralPathBytes()
				require.True(t, b.needsReceipt || !w.needsReceipt)
				require.True(t, w.sharing == merged || len(b.writes) == 1)
				require.True(t, w.sharing != isolated || len(p.batches) == 1)
			}
			if len(b.writes) > 1 {
				require.True(t, i == len(p.batches)-1 || room.batchWrites < maxMergedOps, "nothing is behind a merged batch")
				require.LessOrEqual(t, len(b.writes), room.batchWrites)
				require.Less(t, b.ops, maxMergedOps)
				require.LessOrEqual(t, b.bytes, room.batchBytes)
			}
		}
		require.True(t, slices.Equal(slices.DeleteFunc(queue[:p.taken], func(w *write) bool { return w.finished }), planned))
		require.LessOrEqual(t, receipts, room.receipts)
		require.LessOrEqual(t, pathBytes, room.pathBytes)
	})
}

func TestABatchThatAppliesDoesWhatItsWritesDoInTurn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		together, inTurn := newModel(t), newModel(t)
		for _, b := range planFlight(slices.Values(drawQueue(t, 8)), drawLimits(t)).batches {
			results := together.multi(opsOf(b))
			if results == nil {
				continue
			}
			for _, w := range b.writes {
				own := inTurn.multi(w.ops)
				require.NotNil(t, own)
				for i := range own {
					require.Equal(t, own[i].Path, results[i].Path)
					require.Equal(t, own[i].Stat.Version, results[i].Stat.Version)
				}
				results = results[len(own):]
			}
		}
	})
}

func TestAWriteThatIsSaidToFailByItselfDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := &batch{}
		for _, w := range drawQueue(t, 6) {
			b.add(w)
		}
		results := make([]wire.Result, b.ops)
		newModel(t).Multi(&tree.Caller{Session: modelSession}, opsOf(b), 0, results)
		failedAt, code := (&reply{results: results}).failure()
		if code == wire.OK {
			return
		}
		i, index := b.locate(failedAt)
		if w := b.writes[i]; failsByItself(w.ops[:index+1], code, b.writes[:i]) {
			results = make([]wire.Result, len(w.ops))
			newModel(t).Multi(&tree.Caller{Session: modelSession}, slices.Clone(w.ops), 0, results)
			require.Equal(t, code, results[index].Err)
		}
	})
}
