//go:build unix

package main

import (
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/internal/testing/realzk"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
)

func serveForJava(t *testing.T) (addr string) {
	if !onRealZooKeeper() {
		t.Skip("needs Java; runs when " + realzk.ServersEnv + " is set")
	}
	t.Parallel()
	_, addr = serve(t, "--data-dir", t.TempDir())
	return addr
}

func TestZkCliWorksAgainstServe(t *testing.T) {
	addr := serveForJava(t)
	printed(t, "-s", addr, "create", "/ours", "from zkr")
	zkCli, err := realzk.ZkCli(zktest.Context(t), "-server", addr)
	require.NoError(t, err)
	zkCli.Stdin = strings.NewReader("get /ours\ncreate /theirs first\nset /theirs second\ncreate -s /theirs/n\nls -R /theirs\ndeleteall /ours\nquit\n")
	said, err := zkCli.CombinedOutput()
	require.NoError(t, err, "%s", said)
	assert.Contains(t, string(said), "from zkr")
	assert.Equal(t, "second", printed(t, "-s", addr, "get", "/theirs"))
	assert.Equal(t, "/theirs\n/theirs/n0000000000\n", printed(t, "-s", addr, "ls", "-r", "/theirs"))
	assert.Equal(t, "theirs\nzookeeper\n", printed(t, "-s", addr, "ls"))
}

func TestCuratorWorksAgainstServe(t *testing.T) {
	addr := serveForJava(t)
	curator, err := realzk.StartJava(zktest.Context(t), realzk.Program{Sources: []string{"testdata/Recipes.java"}, JVMFlags: realzk.QuickJVM(), Args: []string{addr}})
	require.NoError(t, err)
	defer curator.Close()
	for _, want := range []string{"mutex true false true", "semaphore true false", "latch first second", "barrier false true", "counter 7", "cache two", "transaction 2", "ttl true"} {
		got, err := curator.Receive(zktest.Context(t))
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	assert.Equal(t, "7\n", printed(t, "-s", addr, "counter", "get", "/counter"))
	assert.Equal(t, exitBusy, start(t, "-s", addr, "lock", "/mutex", "--interop", "--try", "--", "true").exitCode(t))
}

func TestTheStockDriverWorksAgainstServe(t *testing.T) {
	_, addr := serve(t, "--data-dir", t.TempDir())
	conn, err := realzk.DialStock(zktest.Context(t), addr)
	require.NoError(t, err)
	defer conn.Close()
	mutex := zk.NewLock(conn, "/l", zk.WorldACL(zk.PermAll))
	require.NoError(t, mutex.Lock())
	_, _, changed, err := conn.ChildrenW("/l")
	require.NoError(t, err)
	waiter := start(t, "-s", addr, "lock", "/l", "--interop", "--", "echo", "granted")
	assert.Equal(t, zk.EventNodeChildrenChanged, zktest.Receive(t, changed).Type)
	assert.Empty(t, waiter.stdout.String())
	require.NoError(t, mutex.Unlock())
	waiter.stdout.await(t, "granted")
}
