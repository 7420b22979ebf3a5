package subtree_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/idgen"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/pubsub"
	"github.com/zkrecipes/zkrecipes/queue"
	"github.com/zkrecipes/zkrecipes/subtree"
)

func TestMain(m *testing.M) { zktest.Main(m) }

func transact(t testing.TB, client zkrecipes.Conn, ops ...zkrecipes.Op) {
	t.Helper()
	for batch := range slices.Chunk(ops, 500) {
		_, err := client.Write(context.Background(), zkrecipes.Txn{Ops: batch})
		require.NoError(t, err)
	}
}

func create(t testing.TB, client zkrecipes.Conn, paths ...string) {
	t.Helper()
	var ops []zkrecipes.Op
	for _, node := range paths {
		ops = append(ops, zkrecipes.CreateOp(node, nil))
	}
	transact(t, client, ops...)
}

func records(t *testing.T, source subtree.Source) (all []subtree.Record) {
	t.Helper()
	for record, err := range source {
		require.NoError(t, err)
		all = append(all, record)
	}
	return all
}

func export(t *testing.T, conn zkrecipes.Conn, root string) []byte {
	t.Helper()
	var file bytes.Buffer
	_, err := subtree.Export(zktest.Context(t), conn, root, &file, subtree.ExportOptions{})
	require.NoError(t, err)
	return file.Bytes()
}

// assertRestored allows for the marker, which may have taken one of the root's sequence numbers.
func assertRestored(t *testing.T, want, got []subtree.Record) {
	t.Helper()
	if got[0].Creations == want[0].Creations+1 {
		got[0].Creations--
	}
	assert.Equal(t, want, got)
}

// growTree makes ann's nodes with any bytes, names that sort around the slash,
// versions, deleted children, and ACLs under which she cannot fill a node.
func growTree(t *testing.T, ann *zktest.Client, seed uint64, size int) (paths []string) {
	random := rand.New(rand.NewPCG(seed, 0))
	paths = []string{"/from"}
	ops := []zkrecipes.Op{zkrecipes.CreateOp("/from", []byte("root"))}
	for i := range size {
		parent := paths[random.IntN(1+random.IntN(len(paths)))]
		node := parent + "/" + []string{"a", "a-", "a b", ".", "é\"", "a\\"}[random.IntN(6)] + fmt.Sprint(i%7)
		if slices.Contains(paths, node) {
			continue
		}
		data := make([]byte, random.IntN(4)*random.IntN(20))
		for i := range data {
			data[i] = byte(random.IntN(128 << (len(data) % 2)))
		}
		ops = append(ops, zkrecipes.CreateOp(node, data))
		switch random.IntN(8) {
		case 0:
			ops = append(ops, zkrecipes.DeleteOp(node, 0))
			continue
		case 1:
			ops = append(ops, slices.Repeat([]zkrecipes.Op{zkrecipes.SetOp(node, data, zkrecipes.AnyVersion)}, 1+random.IntN(3))...)
		}
		paths = append(paths, node)
	}
	transact(t, ann, ops...)
	for range 12 {
		acl := []zkrecipes.ACL{zkrecipes.CreatorACL(zkrecipes.PermRead | zkrecipes.PermAdmin), zkrecipes.DigestACL(1+random.Int32N(31), "bob", "x")}
		_, err := ann.SetACL(zktest.Context(t), paths[random.IntN(1+random.IntN(len(paths)))], acl, zkrecipes.AnyVersion)
		require.NoError(t, err)
	}
	return paths
}

func TestARandomTreeSurvivesExportAndImport(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			env, ctx := zktest.New(t), zktest.Context(t)
			ann := env.Client(zkrecipes.WithDigest("ann", "secret"))
			paths := growTree(t, ann, seed, 1200>>(2*seed))
			before := records(t, subtree.FromNodes(ctx, ann, "/from", true))
			slices.SortFunc(paths, func(a, b string) int { return slices.Compare(strings.Split(a, "/"), strings.Split(b, "/")) })
			var walked []string
			for _, record := range before {
				walked = append(walked, path.Join("/from", record.Path))
			}
			require.Equal(t, paths, walked)

			file := export(t, ann, "/from")
			lost := ann.LoseReply(faults.Creates("/to/here/a"))
			done, err := subtree.Import(ctx, ann, "/to/here", io.MultiReader(bytes.NewReader(file)), subtree.ImportOptions{})
			require.NoError(t, err)
			zktest.Receive(t, lost)
			assert.Equal(t, len(paths), done.Nodes)
			assertRestored(t, before, records(t, subtree.FromNodes(ctx, ann, "/to/here", true)))
			for d, err := range subtree.Diff(subtree.FromExport(bytes.NewReader(file)), subtree.FromNodes(ctx, ann, "/to/here", true)) {
				t.Errorf("%+v, %v", d, err)
			}
		})
	}
}

func TestRecipesGoOnWhereTheyWereAfterACopy(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.DirectClient()
	draw := func(root string) (ids []int64) {
		for _, next := range []func(context.Context) (int64, error){
			idgen.NewVersioned(client, root+"/versioned").Next, idgen.NewSequential(client, root+"/sequential").Next,
		} {
			id, err := next(ctx)
			require.NoError(t, err)
			ids = append(ids, id)
		}
		jobs := queue.New(client, root+"/jobs", codec.Bytes())
		require.NoError(t, jobs.Put(ctx, []byte("job")))
		delivery, err := jobs.Take(ctx)
		require.NoError(t, err)
		require.NoError(t, delivery.Ack(ctx))
		require.NoError(t, pubsub.New(client, root+"/news", codec.Bytes()).Publish(ctx, []byte("news")))
		stats, _, err := pubsub.Inspect(ctx, client, root+"/news")
		require.NoError(t, err)
		return append(ids, delivery.ID, int64(stats.End))
	}
	for range 3 {
		draw("/from")
	}
	transact(t, client, zkrecipes.CreateOp("/from/live", nil, zkrecipes.WithMode(zkrecipes.Ephemeral)))
	_, _, err := subtree.Copy(ctx, client, "/from", client, "/from/copy", subtree.ExportOptions{}, subtree.ImportOptions{})
	require.NoError(t, err)
	assert.NotContains(t, env.Children("/from/copy"), "live")
	assert.Equal(t, draw("/from"), draw("/from/copy"))
}

func TestANamedSubscriberMissesNothingAfterACopy(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.DirectClient()
	readUntil := func(root, last string) (seen []string) {
		subscription, err := pubsub.New(client, root, codec.Bytes()).Subscribe(ctx, pubsub.Named("ann"), pubsub.FromOldest())
		require.NoError(t, err)
		for m := range subscription.Messages(ctx) {
			seen = append(seen, string(m.Value))
			if string(m.Value) == last {
				require.NoError(t, subscription.Commit(ctx, m))
				break
			}
		}
		return seen
	}
	require.NoError(t, pubsub.New(client, "/from", codec.Bytes()).Publish(ctx, []byte("a"), []byte("b"), []byte("c")))
	readUntil("/from", "a")
	_, _, err := subtree.Copy(ctx, client, "/from", client, "/to", subtree.ExportOptions{}, subtree.ImportOptions{})
	require.NoError(t, err)
	assert.Subset(t, readUntil("/to", "c"), []string{"b", "c"})
}

func TestAnImportThatIsRefusedWritesNothing(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.DirectClient()
	create(t, client, "/from", "/from/a", "/from/z", "/full", "/full/x")
	good := string(export(t, client, "/from"))
	edited := func(old, with string) string {
		require.Contains(t, good, old)
		return strings.Replace(good, old, with, 1)
	}
	nodes := env.Nodes()
	for name, c := range map[string]struct {
		root, file string
		want       error
	}{
		"occupied":       {"/full", good, zkrecipes.ErrNodeExists},
		"empty":          {"/to", "", subtree.ErrFormat},
		"cut short":      {"/to", good[:strings.Index(good, `{"end"`)], subtree.ErrFormat},
		"two exports":    {"/to", good + good, subtree.ErrFormat},
		"later version":  {"/to", edited(`"version":1`, `"version":2`), subtree.ErrFormat},
		"escaping path":  {"/to", edited(`"/z"`, `"/../z"`), subtree.ErrFormat},
		"orphan":         {"/to", edited(`"/z"`, `"/y/z"`), subtree.ErrFormat},
		"repeat":         {"/to", edited(`"/z"`, `"/a"`), subtree.ErrFormat},
		"misspelt field": {"/to", edited(`"/z"`, `"/z","date":"x"`), subtree.ErrFormat},
		"not UTF-8":      {"/to", edited(`"/z"`, `"/z","data":"`+"\xe9"+`"`), subtree.ErrFormat},
		"too large":      {"/to", edited(`"/z"`, `"/z","data":"`+strings.Repeat("x", 1<<20)+`"`), zkrecipes.ErrTooLarge},
		"unknown scheme": {"/to", edited(`"/z","acl":[`, `"/z","acl":[{"perms":1,"scheme":"nope","id":"x"},`), zkrecipes.ErrInvalidACL},
		"high version":   {"/to", edited(`"/z"`, `"/z","version":-5`), subtree.ErrCounter},
		"high sequence":  {"/to", edited(`"/z"`, `"/z","creations":2000000`), subtree.ErrCounter},
		"higher zxid":    {"/to", good[:strings.Index(good, `"zxid"`)] + `"zxid":"0x7fffffff00000000"}}`, subtree.ErrTokens},
	} {
		_, err := subtree.Import(ctx, client, c.root, strings.NewReader(c.file), subtree.ImportOptions{})
		assert.ErrorIs(t, err, c.want, name)
		require.Equal(t, nodes, env.Nodes(), name)
	}
	done, err := subtree.Import(ctx, client, "/to", strings.NewReader(edited(`"/z"`, `"/z","version":-5`)), subtree.ImportOptions{ResetCounters: true})
	require.NoError(t, err)
	assert.Equal(t, 1, done.Reset)
}

func TestAWholeServerMovesToAnother(t *testing.T) {
	connect := func() *zkrecipes.Client {
		client, err := zkrecipes.Connect(zktest.Context(t), zktest.NewEmbedded(t).Server.Addr())
		require.NoError(t, err)
		t.Cleanup(func() { _ = client.Close() })
		results, err := client.Children(zktest.Context(t), "/")
		require.NoError(t, err)
		for _, name := range slices.DeleteFunc(results, func(name string) bool { return name == "zookeeper" }) {
			require.NoError(t, client.DeleteAll(zktest.Context(t), "/"+name))
		}
		return client
	}
	from, to, ctx := connect(), connect(), zktest.Context(t)
	create(t, from, "/a", "/a/b", "/zz")
	exported, _, err := subtree.Copy(ctx, from, "/", to, "/", subtree.ExportOptions{}, subtree.ImportOptions{ResetTokens: true})
	require.NoError(t, err)
	assert.Equal(t, subtree.Exported{Nodes: 4}, exported)
	assertRestored(t, records(t, subtree.FromNodes(ctx, from, "/", true)), records(t, subtree.FromNodes(ctx, to, "/", true)))
}

func FuzzAnExportYieldsNodesBelowTheirParents(f *testing.F) {
	f.Add(`{"format":"zkrecipes-subtree","version":1}
{"path":"/"}
{"path":"/a","dataBase64":"/w=="}
{"path":"/a/b","acl":[{"perms":31,"scheme":"world","id":"anyone"}]}
{"end":{"nodes":3,"zxid":"0x1"}}`)
	f.Fuzz(func(t *testing.T, file string) {
		seen := map[string]bool{}
		for record, err := range subtree.FromExport(strings.NewReader(file)) {
			if err == nil {
				require.False(t, seen[record.Path])
				seen[record.Path] = true
				require.True(t, seen[path.Dir(record.Path)])
			}
		}
	})
}
