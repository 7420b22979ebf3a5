package main

import (
	"testing"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/embedded"
	"github.com/zkrecipes/zkrecipes/internal/testing/realzk"
)

func TestLeftoverNodesAreFound(t *testing.T) {
	server, err := embedded.Start()
	require.NoError(t, err)
	defer server.Close()
	conn, err := realzk.DialStock(t.Context(), server.Addr())
	require.NoError(t, err)
	defer conn.Close()
	create := func(path string, flags int32) {
		_, err := conn.Create(path, nil, flags, zk.WorldACL(zk.PermAll))
		require.NoError(t, err)
	}
	for _, path := range []string{"/own", "/own/data", "/recipes", "/recipes/group"} {
		create(path, 0)
	}
	require.NoError(t, leftoverNodes(conn, false))

	for path, flags := range map[string]int32{"/stray": 0, "/recipes/lock": 0, "/recipes/group/member": 0, "/own/held": zk.FlagEphemeral} {
		create(path, flags)
		require.ErrorContains(t, leftoverNodes(conn, true), path)
		require.NoError(t, conn.Delete(path, -1))
	}

	create("/zookeeper/receipt", zk.FlagEphemeral)
	require.NoError(t, leftoverNodes(conn, true))
	require.ErrorContains(t, leftoverNodes(conn, false), "/zookeeper/receipt")
}
