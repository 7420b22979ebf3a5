package session

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestLease(t *testing.T) {
	at := func(seconds int) time.Time { return time.Unix(int64(1000+seconds), 0) }
	var l lease
	l.connected(at(0), 16*time.Second, false)
	require.Equal(t, at(15), l.end(), "creating the session vouches for itself")

	l.answered(at(2), at(3), false)
	l.answered(at(8), at(8), false)
	require.Equal(t, at(15), l.end(), "replies without a quorum prove nothing")

	l.answered(at(9), at(10), true)
	require.Equal(t, at(2+15), l.end(), "a write vouches only for what was answered a quarter timeout before it")
	l.answered(at(13), at(13), true)
	require.Equal(t, at(8+15), l.end())

	l.connected(at(20), 16*time.Second, true)
	require.Equal(t, at(8+15), l.end(), "a deposed leader can resume a session")
	require.False(t, l.canGrant(at(20)))
	l.answered(at(21), at(21), true)
	require.Equal(t, at(20+15), l.end())
	require.True(t, l.canGrant(at(21)))

	l.connected(at(22), 160*time.Second, true)
	require.False(t, l.end().After(at(20+15)), "a longer timeout does not stretch what was proved")
}
