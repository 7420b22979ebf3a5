package seglog

import (
	"os"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

func TestASampleStandsForAllEntries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := zkrecipestest.Connect(t)
		log, ctx := open(client), t.Context()
		var want int64
		for segment := range 2 {
			var a Addition
			for i := range SegmentSize {
				a.Entries = append(a.Entries, make([]byte, 300*segment+i/10))
			}
			want += a.weight()
			require.NoError(t, log.Append(ctx, a))
		}
		s, err := log.Survey(ctx)
		require.NoError(t, err)
		// The counts decide only how large a share is read.
		dirs := s.Dirs()
		dirs[0].Stat.NumChildren = 9 * maxMeasured

		before := client.Link.Requests()
		got, err := log.Account.sizeOf(ctx, dirs)
		require.NoError(t, err)
		assert.InEpsilon(t, want, got, 0.01)
		assert.Less(t, client.Link.Requests()-before, 2*SegmentSize/8)
	})
}

func TestTheBudgetHoldsWhereItIsSampled(t *testing.T) {
	if os.Getenv("ZKRECIPES_TEST_FULL") == "" {
		t.Skip("it stores 100,000 entries")
	}
	synctest.Test(t, func(t *testing.T) {
		const fit = 100_000
		client := zkrecipestest.Connect(t)
		var err error
		stored := 0
		for ; err == nil && stored < 2*fit; stored += SegmentSize {
			log := open(client) // it has measured nothing before
			log.Account.Asked.MaxBytes = fit * (1 + entryOverhead)
			err = log.Append(t.Context(), entries(SegmentSize))
		}
		require.ErrorIs(t, err, ErrFull)
		assert.InEpsilon(t, fit, stored, 0.05)
	})
}
