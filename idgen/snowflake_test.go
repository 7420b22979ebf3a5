package idgen_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/idgen"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

// host has a wall clock that stands still unless the test moves it.
type host struct {
	*idgen.Snowflake
	millis atomic.Int64
}

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func openHost(t *testing.T, conn zkrecipes.Conn, now time.Time) *host {
	t.Helper()
	h := &host{}
	h.millis.Store(now.UnixMilli())
	var err error
	h.Snowflake, err = idgen.OpenSnowflakeWithClock(zktest.Context(t), conn, path, func() time.Time { return time.UnixMilli(h.millis.Load()) })
	require.NoError(t, err)
	t.Cleanup(func() { h.Close() })
	return h
}

// draw makes an id at each of some milliseconds.
func (h *host) draw(t *testing.T, n int) (ids []int64) {
	t.Helper()
	for range n {
		id, err := h.Next(zktest.Context(t))
		require.NoError(t, err)
		ids = append(ids, id)
		h.millis.Add(1)
	}
	return ids
}

func requireIncreasing(t *testing.T, ids ...[]int64) {
	t.Helper()
	all := slices.Concat(ids...)
	requireDistinct(t, all)
	require.True(t, slices.IsSorted(all))
}

func TestSnowflakesFollowTheClockButNeverBack(t *testing.T) {
	env := zktest.New(t)
	a, b := openHost(t, env.Client(), noon), openHost(t, env.Client(), noon)
	first := a.draw(t, 10)
	require.Equal(t, noon, idgen.SnowflakeTime(first[0]).UTC())
	requireDistinct(t, slices.Concat(first, b.draw(t, 10)))

	a.millis.Add(-10)
	afterStepBack := a.draw(t, 20)
	a.millis.Add(time.Hour.Milliseconds())
	afterLeap := a.draw(t, 10)
	requireIncreasing(t, first, afterStepBack, afterLeap)
	require.WithinDuration(t, noon.Add(time.Hour), idgen.SnowflakeTime(afterLeap[0]), time.Second)
}

func TestASlotPassesToAHostWithASlowerClock(t *testing.T) {
	env := zktest.New(t)
	fast := openHost(t, env.Client(), noon)
	before := fast.draw(t, 10)
	require.NoError(t, fast.Close())
	_, err := fast.Next(t.Context())
	require.ErrorIs(t, err, zkrecipes.ErrClosed)

	after := openHost(t, env.Client(), noon.Add(-5*time.Millisecond)).draw(t, 20)
	requireIncreasing(t, before, after)
	require.WithinDuration(t, noon, idgen.SnowflakeTime(after[0]), 20*time.Millisecond, "Close hands back the unused time")
}

// A process that was paused, or is cut off, does not know that its slot has gone.
func TestAHolderThatMissedItsLossRepeatsNoId(t *testing.T) {
	env := zktest.New(t)
	client := env.Client()
	unaware := openHost(t, client, noon)
	client.Blackhole()
	client.Expire()
	successor := openHost(t, env.Client(), noon)
	late, early := unaware.draw(t, 100), successor.draw(t, 100)
	require.Equal(t, late[0]>>12&1023, early[0]>>12&1023, "they have one slot")

	unaware.millis.Store(idgen.SnowflakeTime(early[0]).UnixMilli())
	brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := unaware.Next(brief)
	require.ErrorIs(t, err, context.DeadlineExceeded, "that time is not reserved")

	client.Heal()
	again := unaware.draw(t, 100)
	requireIncreasing(t, late, again)
	requireDistinct(t, slices.Concat(late, early, again))
}

func TestSnowflakesComeAtTheLayoutsLimitWithoutRequestsOrAllocations(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, ctx := zkrecipestest.Connect(t), t.Context()
		ids := openHost(t, client, noon)
		time.Sleep(time.Second) // the hold sets its watch
		requests, began, last := client.Link.Requests(), time.Now(), int64(0)
		const ticks = 60
		require.Zero(t, testing.AllocsPerRun(ticks*4096, func() {
			id, err := ids.Next(ctx)
			if err != nil || id <= last {
				t.Fatal(id, "after", last, err)
			}
			last = id
		}))
		require.InDelta(t, ticks-10, time.Since(began).Milliseconds(), 1, "the first ten are a burst")
		require.Equal(t, requests, client.Link.Requests())
	})
}

func TestASnowflakeRefusesMarksThatItCannotRead(t *testing.T) {
	ctx, client := zktest.Context(t), zktest.New(t).DirectClient()
	require.NoError(t, openHost(t, client, noon).Close())
	for _, c := range []struct {
		node, data string
		want       error
	}{
		{"/marks/0", "soon", zkrecipes.ErrInvalidArgument},
		{"/marks/0", "9999999999999\n", zkrecipes.ErrExhausted},
		{"/marks", "snowflake 2", zkrecipes.ErrUnsupported},
	} {
		_, err := client.Set(ctx, path+c.node, []byte(c.data), zkrecipes.AnyVersion)
		require.NoError(t, err)
		_, err = idgen.OpenSnowflake(ctx, client, path)
		require.ErrorIs(t, err, c.want)
		names, err := client.Children(ctx, path)
		require.NoError(t, err)
		require.Equal(t, []string{"marks"}, names)
	}
}

func TestClosingTheClientEndsASnowflake(t *testing.T) {
	client := zktest.New(t).DirectClient()
	ids := openHost(t, client, noon)
	require.NoError(t, client.Close())
	zktest.Eventually(t, func() bool {
		_, err := ids.Next(zktest.Context(t))
		return errors.Is(err, zkrecipes.ErrClosed)
	})
}

func BenchmarkSnowflake(b *testing.B) {
	ids, err := idgen.OpenSnowflake(b.Context(), zkrecipestest.Connect(b), path)
	require.NoError(b, err)
	defer ids.Close()
	b.ReportAllocs()
	for ctx := b.Context(); b.Loop(); {
		if _, err := ids.Next(ctx); err != nil {
			b.Fatal(err)
		}
	}
}
