package waitline

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAPartyFormsOnlyInACrowdedLineThatMoves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p party
		delay := func() time.Duration {
			start := time.Now()
			require.NoError(t, p.await(t.Context()))
			return time.Since(start)
		}
		for range crowd + 2 {
			p.stand()
		}
		require.Zero(t, delay(), "nobody has been granted")

		p.stepOut(true)
		require.Equal(t, partyTime, delay())
		require.Zero(t, delay(), "the line has stopped")

		p.stepOut(true)
		ended, end := context.WithCancel(t.Context())
		end()
		require.ErrorIs(t, p.await(ended), context.Canceled)
		time.AfterFunc(time.Millisecond, func() { p.stepOut(true) })
		require.Equal(t, time.Millisecond, delay(), "the crowd has thinned")
		require.Zero(t, delay())
	})
}
