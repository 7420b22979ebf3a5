package counter_test

import (
	"context"
	"errors"
	"math"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/counter"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
)

func TestMain(m *testing.M) { zktest.Main(m) }

func add(t *testing.T, c *counter.Counter, delta int64) int64 {
	t.Helper()
	value, err := c.Add(zktest.Context(t), delta)
	require.NoError(t, err)
	return value
}

func get(t *testing.T, c *counter.Counter) int64 {
	t.Helper()
	value, err := c.Get(zktest.Context(t))
	require.NoError(t, err)
	return value
}

func startAdd(ctx context.Context, c *counter.Counter, delta int64) <-chan error {
	return zktest.Go(func() error {
		_, err := c.Add(ctx, delta)
		return err
	})
}

func TestAMissingCounterIsZeroAndOnlyChangesCreateIt(t *testing.T) {
	ctx, env := zktest.Context(t), zktest.New(t)
	c := counter.New(env.Client(), "/a/n")
	require.Zero(t, get(t, c))
	swapped, err := c.CompareAndSet(ctx, 1, 2)
	require.NoError(t, err)
	require.False(t, swapped)
	require.Empty(t, env.Nodes())

	swapped, err = c.CompareAndSet(ctx, 0, 7)
	require.NoError(t, err)
	require.True(t, swapped)
	require.EqualValues(t, -3, add(t, c, -10))
	require.EqualValues(t, -3, add(t, c, 0))
}

func TestOverflowChangesNothing(t *testing.T) {
	client := zktest.New(t).Client()
	for path, limit := range map[string]int64{"/up": math.MaxInt64, "/down": math.MinInt64} {
		c := counter.New(client, path)
		add(t, c, limit)
		_, err := c.Add(zktest.Context(t), limit/math.MaxInt64)
		require.ErrorIs(t, err, counter.ErrOverflow)
		require.Equal(t, limit, get(t, c))
	}
}

func TestOtherDataIsLeftAlone(t *testing.T) {
	ctx, client := zktest.Context(t), zktest.New(t).Client()
	_, err := client.Create(ctx, "/n", []byte("42"))
	require.NoError(t, err)
	_, err = counter.New(client, "/n").Add(ctx, 1)
	require.ErrorIs(t, err, counter.ErrNotCounter)
	data, _, err := client.Get(ctx, "/n")
	require.NoError(t, err)
	require.Equal(t, "42", string(data))
	_, err = counter.New(client, "no-slash").Add(ctx, 1)
	require.ErrorIs(t, err, zkrecipes.ErrInvalidPath)
}

func TestAWrapperThatCannotBeComparedWorks(t *testing.T) {
	type tagged struct {
		zkrecipes.Conn
		tags []string
	}
	require.EqualValues(t, 1, add(t, counter.New(tagged{zktest.New(t).Client(), []string{"a"}}, "/n"), 1))
}

func TestConcurrentAddsMergeAndGetDistinctValues(t *testing.T) {
	const callers = 200
	ctx, client := zktest.Context(t), zktest.New(t).Client()
	client.SetDelay(20 * time.Millisecond)
	got, want := make([]int64, callers), make([]int64, callers)
	var adding sync.WaitGroup
	for i := range got {
		adding.Go(func() {
			value, err := counter.New(client, "/n").Add(ctx, 1)
			assert.NoError(t, err)
			got[i], want[i] = value, int64(i+1)
		})
	}
	adding.Wait()
	require.ElementsMatch(t, want, got)
	_, stat, err := client.Get(ctx, "/n")
	require.NoError(t, err)
	require.Less(t, int(stat.Version), callers/10)
}

func TestAnAddCountsOnceAcrossACut(t *testing.T) {
	client := zktest.New(t).Client()
	c := counter.New(client, "/n")
	for i, strike := range []func(faults.Match) <-chan struct{}{client.LoseReply, client.LoseReply, client.CutBefore} {
		struck := strike(faults.AnyWrite())
		require.EqualValues(t, i+1, add(t, c, 1))
		zktest.Receive(t, struck)
	}
	require.EqualValues(t, 3, get(t, c))
}

func TestACancelledAddSaysWhetherItMayCount(t *testing.T) {
	ctx, client := zktest.Context(t), zktest.New(t).Client()
	c := counter.New(client, "/n")
	add(t, c, 1)
	held := client.HoldRequest(faults.Sets("/n"))
	sentCtx, cancelSent := context.WithCancel(ctx)
	sent := startAdd(sentCtx, c, 10)
	zktest.Receive(t, held.Arrived())
	patient := startAdd(ctx, c, 100)

	brief, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
	defer cancel()
	_, err := c.Add(brief, 1000)
	require.True(t, zkrecipes.IsRecoverable(err), err)
	cancelSent()
	require.ErrorIs(t, zktest.Receive(t, sent), zkrecipes.ErrUnknownOutcome)
	held.Release()
	require.NoError(t, zktest.Receive(t, patient))
	require.EqualValues(t, 111, get(t, c))
}

// An errgroup ends its context with another call's error as the cause.
func TestAnAddInFlightIsInDoubtWhateverEndedItsContext(t *testing.T) {
	client := zktest.New(t).Client()
	c := counter.New(client, "/n")
	add(t, c, 1)
	held := client.HoldRequest(faults.Sets("/n"))
	ctx, cancel := context.WithCancelCause(zktest.Context(t))
	adding := startAdd(ctx, c, 10)
	zktest.Receive(t, held.Arrived())
	cancel(zkrecipes.ErrBadVersion)
	require.ErrorIs(t, zktest.Receive(t, adding), zkrecipes.ErrUnknownOutcome)
	held.Release()
	require.EqualValues(t, 11, get(t, c))
}

func TestClosingTheClientEndsAnAdd(t *testing.T) {
	client := zktest.New(t).Client()
	client.Refuse()
	adding := startAdd(zktest.Context(t), counter.New(client, "/n"), 1)
	require.NoError(t, client.Close())
	require.ErrorIs(t, zktest.Receive(t, adding), zkrecipes.ErrClosed)
}

func TestVersionWrap(t *testing.T) {
	ctx, env := zktest.Context(t), zktest.NewEmbedded(t)
	slow := env.Client()
	a, b := counter.New(slow, "/n"), counter.New(env.Client(), "/n")
	add(t, a, 1)
	require.NoError(t, env.Server.SetVersion(env.Path("/n"), math.MaxInt32))
	add(t, a, 1)
	require.EqualValues(t, 3, add(t, b, 1))

	require.NoError(t, env.Server.SetVersion(env.Path("/n"), -1))
	held := slow.HoldRequest(faults.Sets("/n"))
	late := zktest.Go(func() bool {
		swapped, err := a.CompareAndSet(ctx, 3, 10)
		assert.NoError(t, err)
		return swapped
	})
	zktest.Receive(t, held.Arrived())
	swapped, err := b.CompareAndSet(ctx, 3, 20)
	require.NoError(t, err)
	require.True(t, swapped)
	held.Release()
	require.False(t, zktest.Receive(t, late))
	require.EqualValues(t, 20, get(t, a))
}

func TestTheSumHoldsUnderChaos(t *testing.T) {
	adds := int64(1500)
	if os.Getenv("ZKRECIPES_TEST_FULL") == "1" {
		adds = 100_000
	}
	env := zktest.New(t)
	clients := make([]*zktest.Client, 8)
	for i := range clients {
		clients[i] = env.Client()
	}
	stop := zktest.Chaos{Seed: 4, Every: 3 * time.Millisecond}.Start(t, clients...)
	var acknowledged, unknown atomic.Int64
	var values sync.Map
	var adding sync.WaitGroup
	for caller := range 4 * len(clients) {
		adding.Go(func() {
			for c := counter.New(clients[caller%len(clients)], "/n"); acknowledged.Load() < adds; {
				ctx, cancel := context.WithTimeout(t.Context(), zktest.Patience)
				value, err := c.Add(ctx, 1)
				cancel()
				if errors.Is(err, zkrecipes.ErrUnknownOutcome) {
					unknown.Add(1)
					continue
				} else if !assert.NoError(t, err) {
					return
				}
				acknowledged.Add(1)
				_, repeat := values.LoadOrStore(value, true)
				assert.False(t, repeat, "%d came twice", value)
			}
		})
	}
	adding.Wait()
	injected, total := stop(), get(t, counter.New(env.Client(), "/n"))
	t.Logf("value %d, acknowledged %d, unknown %d, %+v", total, acknowledged.Load(), unknown.Load(), injected)
	require.GreaterOrEqual(t, total, acknowledged.Load())
	require.LessOrEqual(t, total, acknowledged.Load()+unknown.Load())
	require.NotZero(t, injected)
}

func TestSharesAPathWithCurator(t *testing.T) {
	env := zktest.New(t)
	curator, c := env.Curator("testdata/Adder.java"), counter.New(env.Client(), "/n")
	require.Equal(t, "-5000000000", curator.Ask("-5000000000 1"))
	require.EqualValues(t, -1, add(t, c, 4_999_999_999))
	curator.Send("1000 200")
	for range 200 {
		add(t, c, 1)
	}
	curator.Receive()
	require.Equal(t, "200199", curator.Ask("0 0"))
	require.EqualValues(t, 200199, get(t, c))
}

func TestEightBytesOfTextAreLeftAlone(t *testing.T) {
	ctx, client := zktest.Context(t), zktest.New(t).DirectClient()
	c := counter.New(client, "/n")
	_, err := c.CompareAndSet(ctx, 0, 0x6161616161616161)
	require.ErrorIs(t, err, counter.ErrOverflow, "it could not be read back")
	add(t, c, 1)
	for _, text := range []string{"db1:5432", "12345678", "100000\r\n", "münchen", "\ufeffhello"} {
		_, err := client.Set(ctx, "/n", []byte(text), zkrecipes.AnyVersion)
		require.NoError(t, err)
		_, err = c.Add(ctx, 1)
		require.ErrorIs(t, err, counter.ErrNotCounter, "%q", text)
		_, err = c.Get(ctx)
		require.ErrorIs(t, err, counter.ErrNotCounter)
		data, _, err := client.Get(ctx, "/n")
		require.NoError(t, err)
		require.Equal(t, text, string(data))
	}
}

func TestWrappersOfOneSessionKeepTheirCountersApart(t *testing.T) {
	ctx, client := zktest.Context(t), zktest.New(t).Client()
	client.SetDelay(5 * time.Millisecond)
	a, b := counter.New(zktest.Prefixed{Conn: client, Prefix: "/a"}, "/n"), counter.New(zktest.Prefixed{Conn: client, Prefix: "/b"}, "/n")
	adding := startAdd(ctx, a, 1)
	require.EqualValues(t, 10, add(t, b, 10))
	require.NoError(t, zktest.Receive(t, adding))
	require.EqualValues(t, 1, get(t, a))
}

func TestAnAddNoticesANodeThatWasRecreatedInAnOutage(t *testing.T) {
	ctx, env := zktest.Context(t), zktest.New(t)
	client, operator := env.Client(), env.DirectClient()
	c := counter.New(client, "/n")
	add(t, c, 1)
	client.RefuseNew()
	cut := client.CutBefore(faults.Sets("/n"))
	adding := startAdd(ctx, c, 1)
	zktest.Receive(t, cut)
	require.NoError(t, operator.Delete(ctx, "/n", 0))
	add(t, counter.New(operator, "/n"), 100)
	client.Heal()
	require.NoError(t, zktest.Receive(t, adding))
	require.EqualValues(t, 101, get(t, c))
}

func TestAnAddNoticesANodeThatWasRecreatedWhileItLookedForALock(t *testing.T) {
	ctx, env := zktest.Context(t), zktest.New(t)
	client, operator := env.Client(), env.DirectClient()
	add(t, counter.New(operator, "/n"), 1)
	_, err := operator.Create(ctx, "/n/note", nil)
	require.NoError(t, err)
	client.RefuseNew()
	cut := client.CutBefore(faults.Reads(zpath.KeepName))
	c := counter.New(client, "/n")
	adding := startAdd(ctx, c, 1)
	zktest.Receive(t, cut)
	require.NoError(t, operator.DeleteAll(ctx, "/n"))
	add(t, counter.New(operator, "/n"), 100)
	client.Heal()
	require.NoError(t, zktest.Receive(t, adding))
	require.EqualValues(t, 101, get(t, c))
}
