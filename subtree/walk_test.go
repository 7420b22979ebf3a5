package subtree_test

import (
	"context"
	"fmt"
	"path"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/subtree"
)

// watchedConn counts calls, and lets a test act before a write.
type watchedConn struct {
	zkrecipes.Conn
	reads, largestReply int
	beforeWrite         func(zkrecipes.Txn)
}

func (c *watchedConn) Read(ctx context.Context, queries ...zkrecipes.Query) ([]zkrecipes.Result, error) {
	results, err := c.Conn.Read(ctx, queries...)
	size := 0
	for _, result := range results {
		size += len(result.Data)
	}
	c.reads, c.largestReply = c.reads+1, max(c.largestReply, size)
	return results, err
}

func (c *watchedConn) Write(ctx context.Context, txn zkrecipes.Txn) (zkrecipes.Commit, error) {
	c.beforeWrite(txn)
	return c.Conn.Write(ctx, txn)
}

func TestAWalkReadsManyDirectoriesAtOnceButLittleData(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.DirectClient()
	paths := []string{"/t"}
	for i := range 500 {
		paths = append(paths, fmt.Sprint("/t/", i), fmt.Sprint("/t/", i, "/a"), fmt.Sprint("/t/", i, "/a/b"))
	}
	create(t, client, paths...)
	for i := range 7 {
		transact(t, client, zkrecipes.CreateOp(fmt.Sprint("/t/z", i), make([]byte, 900_000)))
	}
	t.Cleanup(func() { _ = client.DeleteAll(context.Background(), "/t") })
	conn := &watchedConn{Conn: client}
	assert.Len(t, records(t, subtree.FromNodes(ctx, conn, "/t", false)), len(paths)+7)
	assert.Less(t, conn.reads, 20)
	assert.Less(t, conn.largestReply, 5<<20)
}

// wideConn plays a root with 120 directories of 1,000 leaves each.
type wideConn struct {
	zkrecipes.Conn
	names  []string
	listed int
}

func (c *wideConn) Read(_ context.Context, queries ...zkrecipes.Query) ([]zkrecipes.Result, error) {
	results := make([]zkrecipes.Result, len(queries))
	for i, query := range queries {
		if query.Path == "/t" {
			results[i].Children = c.names[:120]
		} else if path.Dir(query.Path) == "/t" {
			results[i].Children = c.names
		}
		c.listed += len(results[i].Children)
	}
	return results, nil
}

func TestAWalkKeepsFewNamesAhead(t *testing.T) {
	conn := new(wideConn)
	for i := range 1000 {
		conn.names = append(conn.names, fmt.Sprintf("%03d", i))
	}
	visited, ahead := 0, 0
	for range subtree.Walk(t.Context(), conn, "/t", subtree.WalkOptions{}) {
		visited++
		ahead = max(ahead, conn.listed-visited)
	}
	assert.Equal(t, 120_121, visited)
	assert.Less(t, ahead, 100_000)
}

func TestDeleteStopsAtAHolderThatCameAfterTheCheckAndSaysWhatIsGone(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.DirectClient()
	paths := []string{"/t", "/t/z"}
	for i := range 1200 {
		paths = append(paths, fmt.Sprintf("/t/%04d", i))
	}
	create(t, client, paths...)
	conn := &watchedConn{Conn: client}
	conn.beforeWrite = func(txn zkrecipes.Txn) {
		if txn.Ops[0].Path == "/t/0000" {
			transact(t, client, zkrecipes.CreateOp("/t/z/holder", nil, zkrecipes.WithMode(zkrecipes.Ephemeral)))
		}
	}
	deleted, err := subtree.Delete(ctx, conn, "/t", subtree.DeleteOptions{})
	require.ErrorIs(t, err, subtree.ErrInUse)
	assert.ErrorContains(t, err, fmt.Sprintf("%d of 1202 nodes are gone: /t/%04d and", deleted, deleted-1))
	assert.Len(t, env.Children("/t"), 1201-deleted)
	assert.Equal(t, []string{"holder"}, env.Children("/t/z"))
}
