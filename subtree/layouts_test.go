package subtree_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/config"
	"github.com/zkrecipes/zkrecipes/counter"
	"github.com/zkrecipes/zkrecipes/cron"
	"github.com/zkrecipes/zkrecipes/idgen"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/lock"
	"github.com/zkrecipes/zkrecipes/partition"
	"github.com/zkrecipes/zkrecipes/pubsub"
	"github.com/zkrecipes/zkrecipes/semaphore"
	"github.com/zkrecipes/zkrecipes/subtree"
)

func copyTree(t *testing.T, conn zkrecipes.Conn, options subtree.ImportOptions) {
	t.Helper()
	_, _, err := subtree.Copy(zktest.Context(t), conn, "/from", conn, "/to", subtree.ExportOptions{}, options)
	require.NoError(t, err)
}

// dying is the connection of a process that is killed after so many writes.
type dying struct {
	zkrecipes.Conn
	writes int
}

func (d *dying) Write(ctx context.Context, txn zkrecipes.Txn) (zkrecipes.Commit, error) {
	if d.writes == 0 && !txn.Repeatable { // rehearsals are repeatable
		return zkrecipes.Commit{}, errors.New("killed")
	}
	if !txn.Repeatable {
		d.writes--
	}
	return d.Conn.Write(ctx, txn)
}

func TestAnImportThatIsCutShortIsNoticed(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.DirectClient()
	for name, nodes := range map[string][]string{
		"version":  {`{"path":"/","version":1500}`},
		"sequence": {`{"path":"/","creations":600}`},
		"below":    {`{"path":"/"}`, `{"path":"/ids","version":1500}`},
	} {
		file := fmt.Sprintf("{\"format\":\"zkrecipes-subtree\",\"version\":1}\n%s\n{\"end\":{\"nodes\":%d,\"zxid\":\"0x1\"}}", strings.Join(nodes, "\n"), len(nodes))
		create(t, client, "/"+name, "/"+name+"/empty")
		for _, root := range []string{"/" + name + "/empty", "/" + name + "/missing"} {
			_, err := subtree.Import(ctx, &dying{client, 1}, root, strings.NewReader(file), subtree.ImportOptions{})
			require.ErrorContains(t, err, "killed")
			assert.ErrorIs(t, subtree.CheckComplete(ctx, client, root+"/ids"), subtree.ErrIncomplete, root)
			_, err = subtree.Export(ctx, client, "/"+name, io.Discard, subtree.ExportOptions{})
			assert.ErrorIs(t, err, subtree.ErrIncomplete, root)
			_, err = subtree.Import(ctx, client, root, strings.NewReader(file), subtree.ImportOptions{})
			assert.ErrorIs(t, err, subtree.ErrIncomplete, root)

			require.NoError(t, client.DeleteAll(ctx, root))
			_, err = subtree.Import(ctx, client, root, strings.NewReader(file), subtree.ImportOptions{})
			require.NoError(t, err)
			assert.NoError(t, subtree.CheckComplete(ctx, client, root+"/ids"), root)
		}
	}
}

func TestASubscriberOfAnEarlierLogSkipsNothingAfterACopy(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.DirectClient()
	require.NoError(t, pubsub.New(client, "/from", codec.String()).Publish(ctx, "a", "b"))
	_, err := pubsub.New(client, "/from", codec.String()).Subscribe(ctx, pubsub.Named("ann"))
	require.NoError(t, err)
	require.NoError(t, client.DeleteAll(ctx, "/from/messages"))
	require.NoError(t, pubsub.New(client, "/from", codec.String()).Publish(ctx, "c", "d", "e"))
	copyTree(t, client, subtree.ImportOptions{})

	subscription, err := pubsub.New(client, "/to", codec.String()).Subscribe(ctx, pubsub.Named("ann"))
	require.NoError(t, err)
	var seen []string
	for m := range subscription.Messages(ctx) {
		if errors.Is(m.Err, pubsub.ErrGap) {
			m.Value = "gap"
		}
		seen = append(seen, m.Value)
		if m.Value == "e" {
			break
		}
	}
	assert.Equal(t, []string{"gap", "c", "d", "e"}, seen)
}

func TestAConfigsHistoryKeepsItsOrderWhereZxidsAreLower(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.DirectClient()
	history := func(root string) (values []string) {
		c, err := config.Open(ctx, client, root, codec.String(), config.WithHistory[string]())
		require.NoError(t, err)
		defer c.Close()
		revisions, err := c.History(ctx)
		require.NoError(t, err)
		for _, r := range revisions {
			values = append(values, r.Value)
		}
		return values
	}
	transact(t, client, zkrecipes.CreateOp("/from", []byte("old")))
	history("/from")
	file := export(t, client, "/from")
	for root, c := range map[string]struct {
		file    []byte
		want    []string
		leftOut int
	}{
		"/same":  {file, []string{"new", "old"}, 0},
		"/lower": {bytes.Replace(file, []byte("99/0"), []byte("99/8"), 1), []string{"new"}, 1},
	} {
		done, err := subtree.Import(ctx, client, root, bytes.NewReader(c.file), subtree.ImportOptions{ResetTokens: true})
		require.NoError(t, err)
		assert.Equal(t, c.leftOut, done.Revisions, root)
		transact(t, client, zkrecipes.SetOp(root, []byte("new"), zkrecipes.AnyVersion))
		assert.Equal(t, c.want, history(root), root)
	}
}

func TestASnowflakeMovesWhateverItsAge(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.DirectClient()
	next := func(root string) int64 {
		ids, err := idgen.OpenSnowflake(ctx, client, root)
		require.NoError(t, err)
		defer ids.Close()
		id, err := ids.Next(ctx)
		require.NoError(t, err)
		return id
	}
	next("/from")
	ahead := time.Now().Add(time.Hour)
	for range 20 {
		transact(t, client, zkrecipes.SetOp("/from/marks/0", fmt.Append(nil, ahead.UnixMilli()), zkrecipes.AnyVersion))
	}
	copyTree(t, client, subtree.ImportOptions{MaxReplay: 10})
	assert.Greater(t, idgen.SnowflakeTime(next("/to")).UnixMilli(), ahead.UnixMilli())
}

func TestStoredRulesAndRunsSurviveACopy(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.DirectClient()
	tick := func(root string) bool {
		ran, err := cron.New(client, root+"/job", "@yearly").RunOnce(ctx, func(context.Context, cron.Tick) error { return nil })
		require.NoError(t, err)
		return ran
	}
	own := func(root, name string, then func()) (token int64) {
		running, stop := context.WithCancel(ctx)
		defer stop()
		_ = partition.New(client, root+"/parts", 1).Run(running, name, func(_ context.Context, part partition.Part) error {
			token = part.Token()
			then()
			stop()
			return nil
		})
		return token
	}
	require.True(t, tick("/from"))
	require.NoError(t, semaphore.New(client, "/from/permits", 1).SetLimit(ctx, 3))
	_, err := lock.New(client, "/from/both").Acquire(ctx)
	require.NoError(t, err)
	_, err = counter.New(client, "/from/both").Add(ctx, 7)
	require.NoError(t, err)
	create(t, client, "/from/both/"+zpath.TurnsName)
	_, stat, err := client.Get(ctx, "/from/both")
	require.NoError(t, err)
	require.EqualValues(t, 3, stat.NumChildren, "a holder and two hidden children")

	before := own("/from", "ann", func() { copyTree(t, client, subtree.ImportOptions{}) })
	assert.Greater(t, own("/to", "bob", func() {}), before)
	assert.False(t, tick("/to"))
	limit, err := semaphore.New(client, "/to/permits", 1).Limit(ctx)
	require.NoError(t, err)
	assert.Equal(t, 3, limit)
	assert.Equal(t, records(t, subtree.FromNodes(ctx, client, "/from/both", true)), records(t, subtree.FromNodes(ctx, client, "/to/both", true)))
}
