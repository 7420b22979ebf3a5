package idgen_test

import (
	"context"
	"errors"
	"math"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/counter"
	"github.com/zkrecipes/zkrecipes/embedded"
	"github.com/zkrecipes/zkrecipes/idgen"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/contend"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
)

func TestMain(m *testing.M) { zktest.Main(m) }

const path = "/ids/orders"

type kind struct {
	name    string
	open    func(zkrecipes.Conn, string) *idgen.Generator
	ordered bool
}

func blocksOfTen(conn zkrecipes.Conn, path string) *idgen.Generator {
	return idgen.New(conn, path, idgen.WithBlockSize(10))
}

func forEachKind(t *testing.T, test func(*testing.T, *zktest.Env, kind)) {
	for _, k := range []kind{{"blocks", blocksOfTen, false}, {"versioned", idgen.NewVersioned, true}, {"sequential", idgen.NewSequential, true}} {
		t.Run(k.name, func(t *testing.T) { test(t, zktest.New(t), k) })
	}
}

func next(t *testing.T, g *idgen.Generator) int64 {
	t.Helper()
	id, err := g.Next(zktest.Context(t))
	require.NoError(t, err)
	return id
}

func requireDistinct(t *testing.T, ids []int64) {
	t.Helper()
	sorted := slices.Sorted(slices.Values(ids))
	require.Positive(t, sorted[0])
	require.Zero(t, len(ids)-len(slices.Compact(sorted)), "repeated ids")
}

func TestIdsCountFromOneAndLeaveOnlyTheirNode(t *testing.T) {
	forEachKind(t, func(t *testing.T, env *zktest.Env, k kind) {
		g := k.open(env.Client(), path)
		for want := range int64(25) {
			require.Equal(t, want+1, next(t, g))
		}
		require.Equal(t, []string{"/ids", path}, env.Nodes())
	})
}

func TestNoRepeatUnderChaos(t *testing.T) {
	total := int64(3000)
	if os.Getenv("ZKRECIPES_TEST_FULL") == "1" {
		total = 100_000
	}
	forEachKind(t, func(t *testing.T, env *zktest.Env, k kind) {
		clients := make([]*zktest.Client, 8)
		for i := range clients {
			clients[i] = env.Client()
		}
		stop := zktest.Chaos{Seed: 9, Every: 2 * time.Millisecond}.Start(t, clients...)
		ids := make([]int64, total)
		var started, lastGiven atomic.Int64
		var drawing sync.WaitGroup
		for _, client := range clients {
			g := k.open(client, path)
			for range 4 {
				drawing.Go(func() {
					for i := started.Add(1); i <= total && !t.Failed(); i = started.Add(1) {
						ctx, cancel := context.WithTimeout(t.Context(), zktest.Patience)
						before := lastGiven.Load()
						id, err := g.Next(ctx)
						cancel()
						assert.NoError(t, err)
						assert.True(t, !k.ordered || id > before, "%d came after %d", id, before)
						ids[i-1] = id
						lastGiven.Store(id)
					}
				})
			}
		}
		drawing.Wait()
		t.Logf("%d ids up to %d, %+v", total, slices.Max(ids), stop())
		requireDistinct(t, ids)
		zktest.EventuallyEqual(t, 0, env.Ephemerals)
	})
}

func TestAReservationInDoubtIsDiscarded(t *testing.T) {
	forEachKind(t, func(t *testing.T, env *zktest.Env, k kind) {
		unlucky, other := env.Client(), k.open(env.Client(), path)
		ids := []int64{next(t, other)}
		unlucky.RefuseNew()
		lost := unlucky.LoseReply(faults.AnyWrite())
		drawn := zktest.Go(func() int64 {
			id, err := k.open(unlucky, path).Next(zktest.Context(t))
			assert.NoError(t, err)
			return id
		})
		zktest.Receive(t, lost)
		for range 30 {
			ids = append(ids, next(t, other))
		}
		unlucky.Expire()
		unlucky.Heal()
		id := zktest.Receive(t, drawn)
		require.Greater(t, id, slices.Max(ids))
		requireDistinct(t, append(ids, id, next(t, other)))
	})
}

func TestADeletedNodeStopsTheGenerator(t *testing.T) {
	forEachKind(t, func(t *testing.T, env *zktest.Env, k kind) {
		ctx, client := zktest.Context(t), env.Client()
		g := k.open(client, path)
		ids := []int64{next(t, g), next(t, g)}
		require.NoError(t, client.Delete(ctx, path, zkrecipes.AnyVersion))
		refusals := 0
		for range 40 {
			if id, err := g.Next(ctx); err == nil {
				require.Zero(t, refusals, "the error is final")
				ids = append(ids, id)
			} else {
				require.ErrorIs(t, err, idgen.ErrRestarted)
				refusals++
			}
		}
		require.Positive(t, refusals)
		requireDistinct(t, ids)
	})
}

func TestNextEndsWithItsContextOrItsClient(t *testing.T) {
	forEachKind(t, func(t *testing.T, env *zktest.Env, k kind) {
		client := env.Client()
		g := k.open(client, path)
		held := client.HoldRequest(faults.AnyWrite())
		ctx, cancel := context.WithCancel(zktest.Context(t))
		drawing := startNext(ctx, g)
		zktest.Receive(t, held.Arrived())
		cancel()
		err := zktest.Receive(t, drawing)
		require.ErrorIs(t, err, context.Canceled)
		require.True(t, zkrecipes.IsRecoverable(err), err)
		held.Release()
		next(t, g)

		require.NoError(t, client.Close())
		_, err = k.open(client, path).Next(zktest.Context(t))
		require.ErrorIs(t, err, zkrecipes.ErrClosed)
	})
}

func startNext(ctx context.Context, g *idgen.Generator) <-chan error {
	return zktest.Go(func() error {
		_, err := g.Next(ctx)
		return err
	})
}

// An errgroup ends its context with another call's error as the cause.
func TestTheCauseOfAnEndedContextDoesNotEndTheSeries(t *testing.T) {
	forEachKind(t, func(t *testing.T, env *zktest.Env, k kind) {
		g := k.open(env.Client(), path)
		for _, cause := range []error{zkrecipes.ErrExhausted, zkrecipes.ErrNoNode, zkrecipes.ErrNodeExists, zkrecipes.ErrUnknownOutcome} {
			ctx, cancel := context.WithCancelCause(t.Context())
			cancel(cause)
			require.ErrorIs(t, zktest.Receive(t, startNext(ctx, g)), context.Canceled)
			next(t, g)
		}
	})
}

func TestNextFollowsTheRetryPolicy(t *testing.T) {
	forEachKind(t, func(t *testing.T, env *zktest.Env, k kind) {
		client := env.Client(zkrecipes.WithRetryPolicy(zkrecipes.RetryPolicy{GiveUpAfter: 500 * time.Millisecond}))
		g := k.open(client, path)
		client.Refuse()
		require.ErrorIs(t, zktest.Receive(t, startNext(t.Context(), g)), zkrecipes.ErrConnectionLost)
		client.Heal()
		zktest.Eventually(t, func() bool { return <-startNext(t.Context(), g) == nil }, "an id after the outage")
	})
}

func TestTheNextBlockIsFetchedAhead(t *testing.T) {
	ctx, env := zktest.Context(t), zktest.New(t)
	client, reserved := env.Client(), counter.New(env.Client(), path)
	g := blocksOfTen(client, path)
	for range 6 {
		next(t, g)
	}
	zktest.EventuallyEqual(t, 20, func() int64 {
		value, _ := reserved.Get(ctx)
		return value
	})
	require.NoError(t, client.Sync(ctx)) // its reply is behind that of the reservation
	client.Refuse()
	for want := int64(7); want <= 20; want++ {
		require.Equal(t, want, next(t, g))
	}
}

func TestBlocksPass32BitsAndStopAt63(t *testing.T) {
	ctx, env := zktest.Context(t), zktest.New(t)
	a, b := env.Client(), env.Client()
	_, err := counter.New(a, path).Add(ctx, math.MaxInt32-3)
	require.NoError(t, err)
	lost := a.LoseReply(faults.Sets(path))
	var ids []int64
	for _, g := range slices.Repeat([]*idgen.Generator{blocksOfTen(a, path), blocksOfTen(b, path)}, 10) {
		ids = append(ids, next(t, g))
	}
	zktest.Receive(t, lost)
	requireDistinct(t, ids)
	require.Greater(t, slices.Max(ids), int64(math.MaxInt32))

	_, err = counter.New(a, "/last").Add(ctx, math.MaxInt64-10)
	require.NoError(t, err)
	g := blocksOfTen(a, "/last")
	for left := int64(9); left >= 0; left-- {
		require.Equal(t, math.MaxInt64-left, next(t, g))
	}
	_, err = g.Next(ctx)
	require.ErrorIs(t, err, zkrecipes.ErrExhausted)
}

func TestOrderedIdsStopAt31Bits(t *testing.T) {
	for name, c := range map[string]struct {
		open    func(zkrecipes.Conn, string) *idgen.Generator
		preset  func(*embedded.Server, string, int32) error
		options []embedded.Option
	}{
		"version":           {idgen.NewVersioned, (*embedded.Server).SetVersion, nil},
		"sticking sequence": {idgen.NewSequential, (*embedded.Server).SetSequence, nil},
		"wrapping sequence": {idgen.NewSequential, (*embedded.Server).SetSequence, []embedded.Option{embedded.WithWrappingSequence()}},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, env := zktest.Context(t), zktest.NewEmbedded(t, c.options...)
			a, b := env.Client(), env.Client()
			generators := []*idgen.Generator{c.open(a, path), c.open(b, path)}
			ids := []int64{next(t, generators[0])}
			require.NoError(t, c.preset(env.Server, env.Path(path), math.MaxInt32-5))
			a.LoseReply(faults.AnyWrite())
			for _, g := range slices.Repeat(generators, 5) {
				if id, err := g.Next(ctx); !errors.Is(err, zkrecipes.ErrExhausted) {
					require.NoError(t, err)
					ids = append(ids, id)
				}
			}
			requireDistinct(t, ids)
			require.InDelta(t, 5, len(ids), 1)
			for _, g := range append(generators, c.open(a, path), c.open(b, path)) {
				_, err := g.Next(ctx)
				require.ErrorIs(t, err, zkrecipes.ErrExhausted)
			}
			require.Empty(t, env.Children(path))
		})
	}
}

func TestBadInputIsRefused(t *testing.T) {
	ctx, client := zktest.Context(t), zktest.New(t).Client()
	_, err := client.Create(ctx, "/config", []byte("mine"))
	require.NoError(t, err)
	for g, want := range map[*idgen.Generator]error{
		idgen.New(client, path, idgen.WithBlockSize(0)): zkrecipes.ErrInvalidArgument,
		idgen.New(client, "/config"):                    counter.ErrNotCounter,
		idgen.NewVersioned(client, "/config"):           zkrecipes.ErrInvalidArgument,
		idgen.NewSequential(client, "ids"):              zkrecipes.ErrInvalidPath,
		idgen.NewSequential(client, ""):                 zkrecipes.ErrInvalidPath,
	} {
		_, err := g.Next(ctx)
		require.ErrorIs(t, err, want)
	}
	data, _, err := client.Get(ctx, "/config")
	require.NoError(t, err)
	require.Equal(t, "mine", string(data))
}

func TestVersionedIdsLeaveDataThatCameLaterAlone(t *testing.T) {
	for _, generators := range []int{1, 2} {
		env, ctx := zktest.New(t), zktest.Context(t)
		operator := env.DirectClient()
		all := make([]*idgen.Generator, generators)
		for i := range all {
			all[i] = idgen.NewVersioned(env.DirectClient(), path)
		}
		var last int64
		for i := range 6 {
			last = next(t, all[i%generators])
		}
		time.Sleep(time.Millisecond) // a caller that is back sooner relies on its last reply
		_, err := operator.Set(ctx, path, []byte("a note"), zkrecipes.AnyVersion)
		require.NoError(t, err)
		for _, g := range all {
			_, err = g.Next(ctx)
			require.ErrorIs(t, err, zkrecipes.ErrInvalidArgument)
		}
		data, _, err := operator.Get(ctx, path)
		require.NoError(t, err)
		require.Equal(t, "a note", string(data))

		_, err = operator.Set(ctx, path, nil, zkrecipes.AnyVersion)
		require.NoError(t, err)
		require.Greater(t, next(t, all[0]), last)
	}
}

func TestANilConnectionIsRefused(t *testing.T) {
	for _, g := range []*idgen.Generator{idgen.New(nil, path), idgen.NewVersioned(nil, path), idgen.NewSequential(nil, path)} {
		_, err := g.Next(t.Context())
		require.ErrorIs(t, err, zkrecipes.ErrInvalidArgument)
	}
	_, err := idgen.OpenSnowflake(t.Context(), nil, path)
	require.ErrorIs(t, err, zkrecipes.ErrInvalidArgument)
	_, err = counter.New(nil, path).Get(t.Context())
	require.ErrorIs(t, err, zkrecipes.ErrInvalidArgument)
}

func TestAVersionedIdCostsABusyCallerOneRoundTrip(t *testing.T) {
	for _, sessions := range []int{1, 10} {
		cost := contend.Measure(t, sessions, 50, func(_ *testing.T, conn zkrecipes.Conn) contend.Call {
			g := idgen.NewVersioned(conn, path)
			return func(ctx context.Context) error {
				_, err := g.Next(ctx)
				return err
			}
		})
		t.Logf("%d sessions: %+v", sessions, cost)
		require.Less(t, cost.Requests, 1.5)
	}
}
