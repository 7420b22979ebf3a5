package waitline

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestNewcomersJoinTogetherOnlyInABusyLineThatMoves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b joinBatch
		delay := func() time.Duration {
			start := time.Now()
			require.NoError(t, b.await(t.Context()))
			return time.Since(start)
		}
		for range busyLine + 2 {
			b.joined()
		}
		require.Zero(t, delay(), "nobody has been granted")

		b.left(true)
		require.Equal(t, longestDelay, delay())
		require.Zero(t, delay(), "the line has stopped")

		b.left(true)
		ended, end := context.WithCancel(t.Context())
		end()
		require.ErrorIs(t, b.await(ended), context.Canceled)
		time.AfterFunc(time.Millisecond, func() { b.left(true) })
		require.Equal(t, time.Millisecond, delay(), "the line has shortened")
		require.Zero(t, delay())
	})
}
