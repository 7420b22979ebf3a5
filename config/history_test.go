package config_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/config"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/lock"
)

var withHistory = config.WithHistory[int]()

func recorded(t *testing.T, cfg *config.Config[int]) (values []int) {
	t.Helper()
	revisions, err := cfg.History(zktest.Context(t))
	require.NoError(t, err)
	for _, revision := range revisions {
		values = append(values, revision.Value)
	}
	return values
}

func TestAProcessThatStartsDuringABadPushGetsTheLastGoodValue(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.DirectClient()
	running := open(t, client, positive, config.WithDefault(4), withHistory)
	require.NoError(t, running.Set(ctx, 8))
	edit(t, client, "9")
	zktest.EventuallyEqual(t, 2, func() int { return len(recorded(t, running)) })
	require.NoError(t, open(t, client, withHistory).Set(ctx, -1), "it has no validator")
	edit(t, client, "ten")

	late := open(t, env.DirectClient(), positive, withHistory)
	state := late.Get()
	require.Equal(t, 9, state.Value)
	require.False(t, state.Default)
	require.ErrorIs(t, state.Err, config.ErrInvalid)

	revisions, err := late.History(ctx)
	require.NoError(t, err)
	require.ErrorIs(t, revisions[0].Err, config.ErrInvalid)
	require.ErrorIs(t, late.Rollback(ctx, revisions[0].ID), config.ErrInvalid)
	require.NoError(t, late.Rollback(ctx, state.Stat.Mzxid))
	require.NoError(t, late.Get().Err)
	require.Equal(t, []int{9, -1, 9, 8}, recorded(t, open(t, client, withHistory)))
}

func TestTheHistoryIsBoundedAndGoesWithItsNode(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.DirectClient()
	cfg, other := open(t, client, withHistory), open(t, env.DirectClient(), withHistory)
	require.NoError(t, cfg.Set(ctx, 0))
	first := cfg.Get().Stat.Mzxid
	for range config.HistoryLength {
		_, err := cfg.Update(ctx, increment)
		require.NoError(t, err)
	}
	require.NoError(t, other.Sync(ctx))
	values := recorded(t, other)
	require.Len(t, values, config.HistoryLength)
	require.Equal(t, config.HistoryLength, values[0])
	require.ErrorIs(t, cfg.Rollback(ctx, first), zkrecipes.ErrNoNode)
	require.NoError(t, client.DeleteAll(ctx, path))
	require.Empty(t, recorded(t, cfg))
}

func TestAHistoryThatIsOffOrOfAnotherFormatIsRefused(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.DirectClient()
	_, err := open[int](t, client).History(ctx)
	require.ErrorIs(t, err, zkrecipes.ErrInvalidArgument)
	require.ErrorIs(t, open[int](t, client).Rollback(ctx, 1), zkrecipes.ErrInvalidArgument)

	require.NoError(t, open(t, client, withHistory).Set(ctx, 1))
	_, err = client.Set(ctx, path+"/"+env.Children(path)[0], []byte("config history 2"), zkrecipes.AnyVersion)
	require.NoError(t, err)
	_, err = config.Open(ctx, client, path, codec.JSON[int](), withHistory)
	require.ErrorIs(t, err, zkrecipes.ErrUnsupported)
}

func TestAWriteAndItsOperationsApplyTogetherOrNotAtAll(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.DirectClient()
	cfg := open[int](t, client)
	hold, err := lock.New(client, "/lock").Acquire(ctx)
	require.NoError(t, err)
	once := cfg.Along(hold.Guard(), zkrecipes.CreateOp("/audit", nil))
	require.NoError(t, once.Set(ctx, 1))
	_, updateErr := once.Update(ctx, increment)
	for _, err := range []error{once.Set(ctx, 5), updateErr} {
		require.ErrorIs(t, err, zkrecipes.ErrNodeExists)
		failure, _ := errors.AsType[*zkrecipes.Error](err)
		require.Equal(t, 1, failure.Index)
	}

	guarded := cfg.Along(hold.Guard())
	_, err = guarded.Update(ctx, increment)
	require.NoError(t, err)
	require.NoError(t, hold.Release(ctx))
	require.ErrorIs(t, guarded.Set(ctx, 5), zkrecipes.ErrLost)
	_, err = guarded.Update(ctx, increment)
	require.ErrorIs(t, err, zkrecipes.ErrLost)
	require.Equal(t, 2, open[int](t, client).Get().Value)
}

func TestMetricsShowAStaleOrInvalidConfig(t *testing.T) {
	env, reader := zktest.New(t), metric.NewManualReader()
	client := env.Client(zkrecipes.WithMeterProvider(metric.NewMeterProvider(metric.WithReader(reader))))
	reaches := func(want int64, name string) {
		t.Helper()
		zktest.EventuallyEqual(t, want, func() int64 {
			var collected metricdata.ResourceMetrics
			require.NoError(t, reader.Collect(t.Context(), &collected))
			for _, m := range collected.ScopeMetrics[0].Metrics {
				if m.Name == "zkrecipes.config."+name {
					return m.Data.(metricdata.Sum[int64]).DataPoints[0].Value
				}
			}
			return -1
		})
	}
	cfg := open[int](t, client)
	require.NoError(t, cfg.Set(zktest.Context(t), 1))
	reaches(0, "invalid")
	edit(t, env.DirectClient(), "one")
	reaches(1, "invalid")
	reaches(0, "stale")
	client.Refuse()
	reaches(1, "stale")
	cfg.Close()
	reaches(-1, "stale")
}
