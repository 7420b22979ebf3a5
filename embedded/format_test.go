package embedded

import (
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// formatOneDirectory unpacks a directory that the first release wrote. Users
// have such files: never write this one anew to pass.
func formatOneDirectory(t *testing.T) string {
	packed, err := os.Open("testdata/format1/znodes.db.gz")
	require.NoError(t, err)
	defer packed.Close()
	in, err := gzip.NewReader(packed)
	require.NoError(t, err)
	content, err := io.ReadAll(in)
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "znodes.db"), content, 0o600))
	return dir
}

func TestDirectoryOfTheFirstReleaseOpensWhole(t *testing.T) {
	const (
		written = 1799082530000 // ms
		session = 117904672749453313
	)
	// As that release's server reported them.
	nodes := map[string]struct {
		data []byte
		stat zk.Stat
	}{
		"/app":                 {nil, zk.Stat{Czxid: 2, Mzxid: 2, Pzxid: 9, Ctime: 980, Mtime: 980, Cversion: 5, NumChildren: 3}},
		"/app/données":         {[]byte("second\x00\xff"), zk.Stat{Czxid: 3, Mzxid: 4, Pzxid: 3, Ctime: 983, Mtime: 988, Version: 1, DataLength: 8}},
		"/app/secret":          {[]byte("hidden"), zk.Stat{Czxid: 5, Mzxid: 5, Pzxid: 5, Ctime: 990, Mtime: 990, Aversion: 1, DataLength: 6}},
		"/app/lock-0000000003": {[]byte{}, zk.Stat{Czxid: 9, Mzxid: 9, Pzxid: 9, Ctime: 998, Mtime: 998, EphemeralOwner: session}},
		"/box":                 {nil, zk.Stat{Czxid: 10, Mzxid: 10, Pzxid: 11, Ctime: 999, Mtime: 999, Cversion: 1, NumChildren: 1}},
		"/box/item":            {[]byte("item"), zk.Stat{Czxid: 11, Mzxid: 11, Pzxid: 11, Ctime: 1000, Mtime: 1000, DataLength: 4}},
		"/brief":               {[]byte("brief"), zk.Stat{Czxid: 12, Mzxid: 12, Pzxid: 12, Ctime: 1004, Mtime: 1004, DataLength: 5}},
	}
	inBubble(t, func(t *testing.T, srv *Server) {
		require.Equal(t, Stats{Sessions: 1, Ephemerals: 1, Nodes: 4 + len(nodes)}, srv.Stats())
		p := connect(t, srv)
		require.Equal(t, wire.ErrNoAuth, p.do(get("/app/secret")).Err)
		p.must(login("ann:1"))
		for path, want := range nodes {
			got := p.must(get(path))
			got.Stat.Ctime -= written
			got.Stat.Mtime -= written
			require.Equal(t, want.data, got.Data, path)
			require.Equal(t, want.stat, got.Stat, path)
		}
		next := p.must(create("/app/n-", zkconn.PersistentSequential))
		require.Equal(t, "/app/n-0000000004", next.Path)
		require.EqualValues(t, 14, next.Stat.Czxid)
		p.must(remove("/box/item"))

		time.Sleep(testTimeout - time.Second)
		require.True(t, p.has("/app/lock-0000000003"))
		time.Sleep(2 * time.Second)
		require.False(t, p.has("/app/lock-0000000003"))

		srv.Stop()
		time.Sleep(time.Until(time.UnixMilli(written).Add(59 * time.Minute)))
		srv.Restart()
		srv.SweepContainers()
		require.Equal(t, []string{"app", "brief", "zookeeper"}, connect(t, srv).children("/"))
		time.Sleep(3 * time.Minute)
		require.Equal(t, []string{"app", "zookeeper"}, connect(t, srv).children("/"))
	}, WithDataDir(formatOneDirectory(t)))
}
