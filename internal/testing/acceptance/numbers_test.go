package acceptance

import (
	"context"
	"encoding/json"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/config"
	"github.com/zkrecipes/zkrecipes/counter"
	"github.com/zkrecipes/zkrecipes/idgen"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/lock"
	"github.com/zkrecipes/zkrecipes/twophase"
)

// restoreNumbers creates the persistent nodes that release a4df3db left behind,
// with their versions and sequence numbers.
func restoreNumbers(t *testing.T, client *zktest.Direct) {
	text, err := os.ReadFile("testdata/numbers-a4df3db.json")
	require.NoError(t, err)
	var nodes []struct {
		Path               string
		Data               []byte
		Version, Creations int32
	}
	require.NoError(t, json.Unmarshal(text, &nodes))
	for _, node := range nodes {
		ops := []zkrecipes.Op{zkrecipes.CreateOp(node.Path, node.Data)}
		for version := range node.Version {
			ops = append(ops, zkrecipes.SetOp(node.Path, node.Data, version))
		}
		for range node.Creations {
			ops = append(ops, zkrecipes.CreateOp(node.Path+"/x", nil), zkrecipes.DeleteOp(node.Path+"/x", 0))
		}
		_, err := client.Transact(zktest.Context(t), ops...)
		require.NoError(t, err)
	}
}

func storedConfig[T any](t *testing.T, conn zkrecipes.Conn, path string, format codec.Codec[T], fallback T) T {
	cfg, err := config.Open(zktest.Context(t), conn, path, format, config.WithDefault(fallback))
	require.NoError(t, err)
	defer cfg.Close()
	require.NoError(t, cfg.Get().Err)
	return cfg.Get().Value
}

func TestNumbersAndConfigsOfTheLastReleaseOpenWhole(t *testing.T) {
	ctx, client := zktest.Context(t), zktest.New(t).DirectClient()
	restoreNumbers(t, client)
	for path, want := range map[string]int64{"/r/visits": -42, "/r/nanos": 1798761600000000000} {
		sum, err := counter.New(client, path).Add(ctx, 1)
		require.NoError(t, err)
		require.Equal(t, want+1, sum)
	}
	for g, want := range map[*idgen.Generator]int64{
		idgen.New(client, "/r/blocks"): 1001, idgen.NewVersioned(client, "/r/versioned"): 6, idgen.NewSequential(client, "/r/sequential"): 6,
	} {
		id, err := g.Next(ctx)
		require.NoError(t, err)
		require.InDelta(t, want+1, id, 1)
	}
	type limits struct{ Workers, Timeout int }
	require.Equal(t, limits{8, 0}, storedConfig(t, client, "/r/limits", codec.JSON[limits](), limits{4, 30}))
	require.Empty(t, storedConfig(t, client, "/r/empty", codec.String(), "default"))
	require.Nil(t, storedConfig(t, client, "/r/nil", codec.JSON[[]string](), []string{"default"}))
}

func TestOpenTransactionsOfTheLastReleaseAreFinished(t *testing.T) {
	env := zktest.New(t)
	client := env.DirectClient()
	restoreNumbers(t, client)
	calls := make(chan string, 100)
	ctx, stop := context.WithCancel(zktest.Context(t))
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	for _, name := range []string{"a", "b"} {
		note := func(call string) func(context.Context, twophase.Transaction) error {
			return func(_ context.Context, tx twophase.Transaction) error {
				calls <- name + " " + call + " " + string(tx.Payload)
				return nil
			}
		}
		participant := twophase.NewParticipant(client, "/r/tx", name, twophase.Handlers{Prepare: note("prepares"), Commit: note("commits"), Abort: note("aborts")})
		running.Go(func() { assert.ErrorIs(t, participant.Run(ctx), context.Canceled) })
	}
	zktest.Eventually(t, func() bool { return len(env.Children("/r/tx/transactions")) == 0 })
	var got []string
	for len(calls) > 0 {
		got = append(got, <-calls)
	}
	require.ElementsMatch(t, []string{
		"a commits committed", "b commits committed", "a aborts aborted", "b aborts aborted", "a aborts undecided", "b aborts undecided",
	}, got)
}

func TestWhatIsStoredOnALocksDirectoryOutlastsTheSweep(t *testing.T) {
	const path = "/accounts/42"
	type step func(context.Context, zkrecipes.Conn) (int64, error) // each returns more than the last
	ids := func(open func(zkrecipes.Conn, string) *idgen.Generator) step {
		return func(ctx context.Context, conn zkrecipes.Conn) (int64, error) { return open(conn, path).Next(ctx) }
	}
	configured := func(write func(context.Context, *config.Config[int64]) error) step {
		return func(ctx context.Context, conn zkrecipes.Conn) (int64, error) {
			cfg, err := config.Open(ctx, conn, path, codec.JSON[int64](), config.WithDefault[int64](0))
			if err != nil {
				return 0, err
			}
			defer cfg.Close()
			err = write(ctx, cfg)
			return cfg.Get().Value, err
		}
	}
	for name, advance := range map[string]step{
		"counter": func(ctx context.Context, conn zkrecipes.Conn) (int64, error) {
			return counter.New(conn, path).Add(ctx, 100)
		},
		"blocks":     ids(func(conn zkrecipes.Conn, path string) *idgen.Generator { return idgen.New(conn, path) }),
		"versioned":  ids(idgen.NewVersioned),
		"sequential": ids(idgen.NewSequential),
		"set":        configured(func(ctx context.Context, cfg *config.Config[int64]) error { return cfg.Set(ctx, cfg.Get().Value+1) }),
		"update": configured(func(ctx context.Context, cfg *config.Config[int64]) error {
			_, err := cfg.Update(ctx, func(n int64) (int64, error) { return n + 1, nil })
			return err
		}),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, env := zktest.Context(t), zktest.New(t)
			client := env.DirectClient()
			var first int64
			require.NoError(t, lock.New(client, path).Do(ctx, func(ctx context.Context, _ *lock.Hold) (err error) {
				first, err = advance(ctx, client)
				return err
			}))
			require.NoError(t, lock.New(client, "/unused").Do(ctx, func(context.Context, *lock.Hold) error { return nil }))
			env.SweepContainers("/unused")
			second, err := advance(ctx, client)
			require.NoError(t, err)
			require.Greater(t, second, first)
			require.NoError(t, lock.New(client, path).Do(ctx, func(context.Context, *lock.Hold) error { return nil }))
		})
	}
}
