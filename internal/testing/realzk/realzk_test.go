package realzk

import (
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"
)

func TestCuratorReadsWhatSurvivedAKill(t *testing.T) {
	server := NewServer(t)

	conn, _, err := zk.Connect([]string{server.Addr()}, 10*time.Second, zk.WithLogInfo(false))
	require.NoError(t, err)
	_, err = conn.Create("/kept", []byte("héllo"), zk.FlagPersistent, zk.WorldACL(zk.PermAll))
	conn.Close()
	require.NoError(t, err)

	server.Kill()
	_, err = FourLetterWord(t.Context(), server.Addr(), "ruok")
	require.Error(t, err)
	require.NoError(t, server.Restart(t.Context()))

	java, err := StartJava(t.Context(), Program{Sources: []string{"testdata/Reader.java"}, JVMFlags: QuickJVM(), Args: []string{server.Addr()}})
	require.NoError(t, err)
	defer java.Close()
	require.NoError(t, java.Send("/kept"))
	data, err := java.Receive(t.Context())
	require.NoError(t, err)
	require.Equal(t, "héllo", data)

	require.NoError(t, java.Send("/missing"))
	_, err = java.Receive(t.Context())
	require.ErrorContains(t, err, "NoNode")
}
