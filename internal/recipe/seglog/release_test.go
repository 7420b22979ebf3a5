package seglog_test

import (
	"encoding/json"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/pubsub"
	"github.com/zkrecipes/zkrecipes/queue"
)

// restore creates the nodes that release a4df3db left behind, with their versions
// and their counts of children ever created. It returns the owner of the ephemeral ones.
func restore(t *testing.T, env *zktest.Env, name string) *zktest.Client {
	file, err := os.Open("testdata/" + name)
	require.NoError(t, err)
	defer file.Close()
	var ops []zkrecipes.Op
	gone := map[string]int{}
	for decoder := json.NewDecoder(file); decoder.More(); {
		var node struct {
			Path, Data       string
			Version, Created int
			Ephemeral        bool
		}
		require.NoError(t, decoder.Decode(&node))
		create := zkrecipes.CreateOp(node.Path, []byte(node.Data))
		if node.Ephemeral {
			create.Mode = zkrecipes.Ephemeral
		}
		ops = append(ops, create)
		ops = append(ops, slices.Repeat([]zkrecipes.Op{zkrecipes.SetOp(node.Path, create.Data, zkrecipes.AnyVersion)}, node.Version)...)
		gone[node.Path] = node.Created
		gone[zpath.Parent(node.Path)]--
	}
	for dir, count := range gone {
		for range count {
			ops = append(ops, zkrecipes.CreateOp(dir+"/gone", nil), zkrecipes.DeleteOp(dir+"/gone", 0))
		}
	}
	owner := env.Client()
	_, err = owner.Transact(zktest.Context(t), ops...)
	require.NoError(t, err)
	return owner
}

func TestAQueueOfTheFirstReleaseOpensWhole(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	oldConsumer := restore(t, env, "queue-a4df3db.jsonl")
	client := env.Client()
	stats, _, err := queue.Inspect(ctx, client, "/jobs")
	require.NoError(t, err)
	assert.Equal(t, queue.Stats{Items: 4, DeadLetters: 1}, stats)

	q := queue.New(client, "/jobs", codec.String())
	next := func(value string, id int64, attempt int) {
		t.Helper()
		d, err := q.Take(ctx)
		require.NoError(t, err)
		assert.Equal(t, []any{value, id, attempt}, []any{d.Value, d.ID, d.Attempt})
		require.NoError(t, d.Ack(ctx))
	}
	next("rejected twice", 999, 3)
	require.NoError(t, q.Put(ctx, "new"))
	for letter, err := range q.DeadLetters(ctx) {
		require.NoError(t, err)
		assert.Equal(t, []any{"dead", 3, "rejected"}, []any{letter.Value, letter.Attempts, letter.Reason})
		require.NoError(t, q.Requeue(ctx, letter.ID))
	}
	for i, value := range []string{"waiting", "two\nlines", "new", "dead"} {
		next(value, 10_000_000+int64(i), 1)
	}
	require.NoError(t, oldConsumer.Close())
	next("claimed", 998, 2)
}

func TestATopicOfTheFirstReleaseOpensWhole(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	restore(t, env, "topic-a4df3db.jsonl")
	news := pubsub.New(env.Client(), "/news", codec.JSON[int]())
	require.NoError(t, news.Publish(ctx, 1003))
	const gap = -1
	for name, want := range map[string][]int{"team/a": {1000, 1001, 1002, 1003}, "behind": {gap, 998, 999, 1000, 1001, 1002, 1003}} {
		s, err := news.Subscribe(ctx, pubsub.Named(name))
		require.NoError(t, err)
		var got []int
		for m := range s.Messages(ctx) {
			if m.Err != nil {
				require.ErrorIs(t, m.Err, pubsub.ErrGap)
				m.Value = gap
			}
			require.NoError(t, s.Commit(ctx, m))
			got = append(got, m.Value)
			if m.Value == 1003 {
				break
			}
		}
		assert.Equal(t, want, got, name)
	}
}
