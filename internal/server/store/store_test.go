package store

import (
	"bytes"
	"encoding/hex"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"

	"github.com/zkrecipes/zkrecipes/internal/server/tree"
)

var sample = State{
	Zxid: 1, LastSession: 2,
	Sessions: []Session{{ID: 2, TimeoutMillis: 3, Password: []byte{4}}},
	Nodes: []tree.Node{{
		ID: 1, Czxid: 2, Mzxid: 3, Pzxid: 4, Ctime: 5, Mtime: 6, Owner: 7, TTLMillis: 8,
		Version: 9, Aversion: 10, Creations: 11, Container: true,
		Path: "/", ACL: []zk.ACL{{Perms: 12, Scheme: "s", ID: "i"}}, Data: []byte("precious"),
	}},
}

func saved(t *testing.T, batches ...Batch) (dir string) {
	dir = filepath.Join(t.TempDir(), "not", "yet")
	s, state, err := Open(dir)
	require.NoError(t, err)
	require.Zero(t, state)
	require.False(t, s.db.NoSync || s.db.NoGrowSync)
	for i := range batches {
		require.NoError(t, s.Save(&batches[i]))
	}
	require.NoError(t, s.Close())
	return dir
}

func loaded(t *testing.T, dir string) State {
	s, state, err := Open(dir)
	require.NoError(t, err)
	require.NoError(t, s.Close())
	return state
}

func inFile(t *testing.T, dir string, do func(*bolt.Tx) error) {
	db, err := bolt.Open(filepath.Join(dir, fileName), 0o600, nil)
	require.NoError(t, err)
	require.NoError(t, db.Update(do))
	require.NoError(t, db.Close())
}

func TestBatchesAddUp(t *testing.T) {
	first := Batch{State: sample}
	require.Equal(t, sample, loaded(t, saved(t, first)))
	require.Equal(t, State{Zxid: 5}, loaded(t, saved(t, first, Batch{State: State{Zxid: 5}, DeletedNodes: []int64{1}, EndedSessions: []int64{2}})))
	require.Zero(t, loaded(t, saved(t, first, Batch{Wipe: true})))
}

// Directories in the field have these bytes: never change them to pass.
func TestFormatOneIsFixed(t *testing.T) {
	inFile(t, saved(t, Batch{State: sample}), func(tx *bolt.Tx) error {
		require.Equal(t, "1", string(tx.Bucket([]byte("meta")).Get([]byte("format"))))
		for _, record := range []struct{ bucket, key, want string }{
			{"meta", "counters", "0000000000000001 0000000000000002 15ce3e3a"},
			{"sessions", "\x00\x00\x00\x00\x00\x00\x00\x02", "0000000000000002 00000003 00000001 04 55f8a676"},
			{"nodes", "\x00\x00\x00\x00\x00\x00\x00\x01", `
				0000000000000001 0000000000000002 0000000000000003 0000000000000004
				0000000000000005 0000000000000006 0000000000000007 0000000000000008
				00000009 0000000a 0000000b 01 00000001 2f
				00000001 0000000c 00000001 73 00000001 69 00000008 70726563696f7573 f76552cd`},
		} {
			got := tx.Bucket([]byte(record.bucket)).Get([]byte(record.key))
			require.Equal(t, strings.Join(strings.Fields(record.want), ""), hex.EncodeToString(got))
		}
		return nil
	})
}

func TestUnreadableFileIsRefusedAndLeftAlone(t *testing.T) {
	rewrite := func(change func([]byte) []byte) func(string) {
		return func(dir string) {
			content, err := os.ReadFile(filepath.Join(dir, fileName))
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(filepath.Join(dir, fileName), change(content), 0o600))
		}
	}
	headerSize := 2 * os.Getpagesize()
	for _, damage := range []struct {
		cause string
		apply func(dir string)
	}{
		{`format "2"`, func(dir string) {
			inFile(t, dir, func(tx *bolt.Tx) error { return tx.Bucket(metaBucket).Put(formatKey, []byte("2")) })
		}},
		{"another program", func(dir string) {
			inFile(t, dir, func(tx *bolt.Tx) error { return tx.DeleteBucket(metaBucket) })
		}},
		{"checksum", rewrite(func(b []byte) []byte { return bytes.ReplaceAll(b, []byte("precious"), []byte("specious")) })},
		{"damaged", rewrite(func(b []byte) []byte { clear(b[headerSize:]); return b })},
		{"invalid", rewrite(func(b []byte) []byte { return bytes.Repeat([]byte("text"), len(b)) })},
	} {
		dir := saved(t, Batch{State: sample})
		damage.apply(dir)
		before, err := os.ReadFile(filepath.Join(dir, fileName))
		require.NoError(t, err)
		_, _, err = Open(dir)
		require.ErrorContains(t, err, damage.cause)
		after, err := os.ReadFile(filepath.Join(dir, fileName))
		require.NoError(t, err)
		require.True(t, bytes.Equal(before, after), damage.cause)
	}
}

func TestFileThatWasCutShortIsRefusedAndLeftAlone(t *testing.T) {
	large := sample
	large.Nodes = []tree.Node{{ID: 1, Path: "/", Data: make([]byte, 200_000)}}
	dir := saved(t, Batch{State: large})
	path := filepath.Join(dir, fileName)
	for _, size := range []int64{200_000, 40_000, 16_384, 8192, 4096, 100, 1, 0} {
		require.NoError(t, os.Truncate(path, size))
		_, _, err := Open(dir)
		if size == 0 {
			require.ErrorContains(t, err, "znodes.db is empty")
		} else {
			require.ErrorContains(t, err, "znodes.db is cut short", size)
		}
		info, err := os.Stat(path)
		require.NoError(t, err)
		require.Equal(t, size, info.Size())
	}
}

func TestZooKeepersOwnDirectoryIsRefusedAndLeftAlone(t *testing.T) {
	for file, given := range map[string]string{
		"version-2/log.1":      ".",
		"version-2/log.2":      "version-2",
		"myid":                 ".",
		"copy/snapshot.1a0.gz": "copy",
	} {
		root := t.TempDir()
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, file)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(root, file), nil, 0o600))
		_, _, err := Open(filepath.Join(root, given))
		require.ErrorContains(t, err, "Apache ZooKeeper's", file)
		require.NoFileExists(t, filepath.Join(root, given, fileName))
	}
}

func TestOurFileOpensBesideZooKeepers(t *testing.T) {
	dir := saved(t, Batch{State: sample})
	require.NoError(t, os.Mkdir(filepath.Join(dir, "version-2"), 0o700))
	require.Equal(t, sample, loaded(t, dir))
}
