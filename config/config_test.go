package config_test

import (
	"errors"
	"iter"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/config"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/pathcache"
)

func TestMain(m *testing.M) { zktest.Main(m) }

const path = "/app/workers"

var errNotPositive = errors.New("must be positive")

var positive = config.WithValidator(func(n int) error {
	if n <= 0 {
		return errNotPositive
	}
	return nil
})

func open[T any](t *testing.T, conn zkrecipes.Conn, options ...config.Option[T]) *config.Config[T] {
	t.Helper()
	cfg, err := config.Open(zktest.Context(t), conn, path, codec.JSON[T](), options...)
	require.NoError(t, err)
	t.Cleanup(func() { cfg.Close() })
	return cfg
}

func edit(t *testing.T, client *zktest.Direct, text string) {
	t.Helper()
	_, err := client.Set(zktest.Context(t), path, []byte(text), zkrecipes.AnyVersion)
	require.NoError(t, err)
}

func increment(n int) (int, error) { return n + 1, nil }

func TestWatchersSeeTheDefaultAndThenTheValueButNeverABlank(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	writer := env.Client()
	next, stop := iter.Pull(open(t, env.DirectClient(), config.WithDefault(4)).Watch(ctx))
	defer stop()
	state, _ := next()
	require.Equal(t, config.State[int]{Value: 4, Default: true}, state)
	require.Empty(t, env.Nodes())

	require.NoError(t, open[int](t, writer).Set(ctx, 8))
	state, _ = next()
	require.Equal(t, config.State[int]{Value: 8, Stat: state.Stat}, state)
	require.Zero(t, state.Stat.Version, "the node is born with its value")

	require.NoError(t, writer.DeleteAll(ctx, "/app"))
	state, _ = next()
	require.Equal(t, config.State[int]{Value: 4, Default: true}, state)
}

func TestABadValueKeepsTheLastGoodOne(t *testing.T) {
	client, ctx := zktest.New(t).DirectClient(), zktest.Context(t)
	cfg := open(t, client, config.WithDefault(4), positive)
	require.NoError(t, cfg.Set(ctx, 8))
	for text, cause := range map[string]string{"-1": "must be positive", "eight": "invalid character", "": "unexpected end"} {
		edit(t, client, text)
		require.NoError(t, cfg.Sync(ctx))
		require.Equal(t, 8, cfg.Get().Value)
		require.ErrorIs(t, cfg.Get().Err, config.ErrInvalid)
		require.ErrorContains(t, cfg.Get().Err, cause)
		_, err := cfg.Update(ctx, increment)
		require.ErrorIs(t, err, config.ErrInvalid)
	}

	late := open(t, client, config.WithDefault(4), positive).Get()
	require.Equal(t, 4, late.Value)
	require.ErrorIs(t, late.Err, config.ErrInvalid)
	_, err := config.Open(ctx, client, path, codec.JSON[int](), positive)
	require.ErrorIs(t, err, config.ErrInvalid)

	edit(t, client, "\ufeff 9\r\n")
	zktest.EventuallyEqual(t, 9, func() int { return cfg.Get().Value })
	require.NoError(t, cfg.Get().Err)
}

func TestAnInvalidDefaultIsNeverInForce(t *testing.T) {
	client, ctx := zktest.New(t).DirectClient(), zktest.Context(t)
	_, err := config.Open(ctx, client, path, codec.JSON[int](), positive, config.WithDefault(-1))
	require.ErrorIs(t, err, errNotPositive)
	_, err = config.Open(ctx, client, path, codec.JSON[int](), positive)
	require.ErrorIs(t, err, zkrecipes.ErrNoNode)

	require.NoError(t, open[int](t, client).Set(ctx, 8))
	cfg := open(t, client, positive)
	require.NoError(t, client.DeleteAll(ctx, path))
	require.NoError(t, cfg.Sync(ctx))
	require.Equal(t, 8, cfg.Get().Value)
	require.ErrorIs(t, cfg.Get().Err, zkrecipes.ErrNoNode)
}

func TestRefusedWritesChangeNothing(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.DirectClient()
	cfg := open(t, client, config.WithDefault(4), positive)
	require.ErrorIs(t, cfg.Set(ctx, 0), errNotPositive)
	_, err := cfg.Update(ctx, func(int) (int, error) { return 0, nil })
	require.ErrorIs(t, err, errNotPositive)
	_, err = cfg.Update(ctx, func(int) (int, error) { return 1, errors.ErrUnsupported })
	require.ErrorIs(t, err, errors.ErrUnsupported)
	require.ErrorIs(t, open[string](t, client).Set(ctx, strings.Repeat("x", 2<<20)), zkrecipes.ErrTooLarge)
	require.Empty(t, env.Nodes())
}

func TestUpdateGetsItsOwnCopyOfTheDefault(t *testing.T) {
	fallback := map[string]int{"a": 1}
	cfg := open(t, zktest.New(t).DirectClient(), config.WithDefault(fallback))
	_, err := cfg.Update(zktest.Context(t), func(m map[string]int) (map[string]int, error) {
		m["b"] = 2
		return m, nil
	})
	require.NoError(t, err)
	require.Equal(t, map[string]int{"a": 1, "b": 2}, cfg.Get().Value)
	require.Equal(t, map[string]int{"a": 1}, fallback)
}

func TestUpdateAppliesOnceWhenItsReplyIsLost(t *testing.T) {
	client, ctx := zktest.New(t).Client(), zktest.Context(t)
	cfg := open[int](t, client)
	for i, write := range []faults.Match{faults.Creates(path), faults.Sets(path)} {
		lost := client.LoseReply(write)
		stored, err := cfg.Update(ctx, increment)
		require.NoError(t, err)
		zktest.Receive(t, lost)
		require.Equal(t, i+1, stored)
		require.NoError(t, cfg.Sync(ctx))
		require.Equal(t, i+1, cfg.Get().Value)
	}
}

func TestRacingUpdatesApplyOnceEachUnderFaults(t *testing.T) {
	const callers, each = 4, 25
	env, ctx := zktest.New(t), zktest.Context(t)
	clients := []*zktest.Client{env.Client(), env.Client()}
	configs := []*config.Config[int]{open[int](t, clients[0]), open[int](t, clients[1])}
	stop := zktest.Chaos{Seed: 1, Every: 10 * time.Millisecond, NoExpiry: true}.Start(t, clients...)
	var updates errgroup.Group
	for caller := range callers {
		updates.Go(func() (err error) {
			for i := 0; i < each && err == nil; i++ {
				_, err = configs[caller%2].Update(ctx, increment)
			}
			return err
		})
	}
	require.NoError(t, updates.Wait())
	stop()
	require.Equal(t, callers*each, open[int](t, env.DirectClient()).Get().Value)
}

func TestUpdateNoticesANodeThatWasRecreatedWithTheSameVersion(t *testing.T) {
	client, ctx := zktest.New(t).DirectClient(), zktest.Context(t)
	cfg := open[int](t, client)
	require.NoError(t, cfg.Set(ctx, 1))
	stored, err := cfg.Update(ctx, func(n int) (int, error) {
		if n == 1 {
			require.NoError(t, client.DeleteAll(ctx, path))
			require.NoError(t, cfg.Set(ctx, 100))
		}
		return n + 1, nil
	})
	require.NoError(t, err)
	require.Equal(t, 101, stored)
}

func TestUpdatesSurviveTheVersionWrapping(t *testing.T) {
	env, ctx := zktest.NewEmbedded(t), zktest.Context(t)
	slow := env.Client()
	cfg, rival := open[int](t, slow), open[int](t, env.DirectClient())
	require.NoError(t, cfg.Set(ctx, 0))
	require.NoError(t, env.Server.SetVersion(env.Path(path), math.MaxInt32))
	for want := range 2 {
		_, err := cfg.Update(ctx, increment)
		require.NoError(t, err)
		require.Equal(t, want+1, cfg.Get().Value)
	}

	require.NoError(t, env.Server.SetVersion(env.Path(path), zkrecipes.AnyVersion))
	held := slow.HoldRequest(faults.Sets(path))
	stored := zktest.Go(func() int {
		n, _ := cfg.Update(ctx, increment)
		return n
	})
	zktest.Receive(t, held.Arrived())
	_, err := rival.Update(ctx, increment)
	require.NoError(t, err)
	held.Release()
	require.Equal(t, 4, zktest.Receive(t, stored))
}

func TestGetShowsOwnWritesAllocatesNothingAndOutlastsAnOutage(t *testing.T) {
	client := zktest.New(t).Client()
	cfg := open[int](t, client)
	for n := range 20 {
		require.NoError(t, cfg.Set(zktest.Context(t), n))
		require.Equal(t, n, cfg.Get().Value)
	}
	var state config.State[int]
	require.Zero(t, testing.AllocsPerRun(1000, func() { state = cfg.Get() }))

	client.Refuse()
	zktest.Eventually(t, func() bool { return cfg.Get().Stale })
	require.Equal(t, state.Value, cfg.Get().Value)
	cfg.Close()
	for state = range cfg.Watch(zktest.Context(t)) {
	}
	require.ErrorIs(t, state.Err, zkrecipes.ErrClosed)
}

func TestUpdateNoticesANodeThatWasRecreatedInAnOutage(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client, operator := env.Client(), env.DirectClient()
	cfg := open[int](t, client)
	require.NoError(t, cfg.Set(ctx, 1))
	client.RefuseNew()
	cut := client.CutBefore(faults.Sets(path))
	stored := zktest.Go(func() int {
		n, err := cfg.Update(ctx, increment)
		assert.NoError(t, err)
		return n
	})
	zktest.Receive(t, cut)
	_, err := operator.Transact(ctx, zkrecipes.DeleteOp(path, 0), zkrecipes.CreateOp(path, []byte("100")))
	require.NoError(t, err)
	client.Heal()
	require.Equal(t, 101, zktest.Receive(t, stored))
}

func TestAPathCacheSeesNothingOfCompetingUpdates(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.DirectClient()
	cfg, rival := open[int](t, client), open[int](t, env.DirectClient())
	require.NoError(t, cfg.Set(ctx, 1))
	_, err := client.Create(ctx, path+"/child", nil)
	require.NoError(t, err)
	cache, err := pathcache.Open(ctx, client, path)
	require.NoError(t, err)
	defer cache.Close()
	_, err = cfg.Update(ctx, func(n int) (int, error) {
		if n == 1 {
			return 0, rival.Set(ctx, 2)
		}
		require.NoError(t, cache.Sync(ctx))
		require.Equal(t, 1, cache.Snapshot().Len())
		return n + 1, nil
	})
	require.NoError(t, err)
	require.Equal(t, 3, cfg.Get().Value)
	require.Equal(t, []string{"child"}, env.Children(path))
}
