package partition_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/partition"
)

var fullSize = os.Getenv("ZKRECIPES_TEST_FULL") != ""

// startMany starts from a stored plan except at full size, which spares the moves of a first start.
func (s simulation) startMany(members int, options ...partition.Option) (stops []func()) {
	var shares []string
	for i := range members {
		var parts []string
		for index := i; index < s.parts; index += members {
			parts = append(parts, fmt.Sprint(index))
		}
		shares = append(shares, fmt.Sprintf(`"host-%d":{"graceNanos":1000000000,"parts":[%s]}`, i, strings.Join(parts, ",")))
	}
	plan := fmt.Sprintf(`{"recipe":"partition","format":1,"parts":%d,"members":{%s}}`, s.parts, strings.Join(shares, ","))
	if !fullSize {
		_, err := s.connect().Create(s.t.Context(), path+"/plan", []byte(plan), zkrecipes.WithParents())
		require.NoError(s.t, err)
	}
	for i := range members {
		stops = append(stops, s.start(s.connect(), fmt.Sprint("host-", i), options...))
	}
	time.Sleep(time.Second)
	require.Len(s.t, s.snapshot(), s.parts)
	s.take()
	return stops
}

func TestAJoinMovesAFairShareQuickly(t *testing.T) {
	simulate(t, 1000, func(t *testing.T, s simulation) {
		s.startMany(50)
		client, began := s.connect(), time.Now()
		stop := s.start(client, "newcomer")
		for _, change := range []string{"join", "leave"} {
			time.Sleep(time.Second)
			starts, _ := s.take()
			trips := int(s.lastStart.Sub(began) / roundTrip)
			t.Logf("a %s moved %d parts in %d round trips", change, starts, trips)
			require.Len(t, s.snapshot(), 1000)
			require.Equal(t, 19, starts)
			require.LessOrEqual(t, trips, 25)
			began = time.Now()
			stop()
		}
	})
}

func TestARollingRestartWithinTheGracePeriodMovesNothing(t *testing.T) {
	parts, members := 200, 10
	if fullSize {
		parts, members = 1000, 50
	}
	simulate(t, parts, func(t *testing.T, s simulation) {
		grace := partition.WithGrace(time.Second)
		for i, stop := range s.startMany(members, grace) {
			stop()
			time.Sleep(500 * time.Millisecond)
			s.start(s.connect(), fmt.Sprint("host-", i), grace)
			time.Sleep(25 * roundTrip)
			require.Len(t, s.snapshot(), parts)
		}
		time.Sleep(2 * time.Second)
		starts, moves := s.take()
		require.Equal(t, parts, starts)
		require.Zero(t, moves)
	})
}

// meteredConn counts bytes both ways.
type meteredConn struct {
	net.Conn
	bytes *atomic.Int64
}

func (c meteredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.bytes.Add(int64(n))
	return n, err
}

func (c meteredConn) Write(p []byte) (int, error) {
	c.bytes.Add(int64(len(p)))
	return c.Conn.Write(p)
}

// lifeCost is what it takes to start five members one by one, and stop them.
func lifeCost(t *testing.T, parts int) (cost map[string]float64) {
	simulate(t, parts, func(t *testing.T, s simulation) {
		var bytes atomic.Int64
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		var stops []func()
		var requests []func() int
		for i := range 5 {
			link := s.server.NewLink()
			link.SetDelay(roundTrip)
			client, err := zkrecipes.Connect(t.Context(), link.Addr(), zkrecipes.WithDialer(func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := link.Dial(ctx, network, address)
				return meteredConn{conn, &bytes}, err
			}))
			require.NoError(t, err)
			defer client.Close()
			stops, requests = append(stops, s.start(client, fmt.Sprint(i))), append(requests, link.Requests)
			time.Sleep(time.Second)
		}
		cost = map[string]float64{}
		for i, stop := range stops {
			require.Len(t, s.snapshot(), parts)
			stop()
			time.Sleep(time.Second)
			cost["requests"] += float64(requests[i]())
		}
		runtime.ReadMemStats(&after)
		cost["bytes"], cost["allocations"] = float64(bytes.Load()), float64(after.Mallocs-before.Mallocs)
	})
	return cost
}

// Allocations stand in for CPU time, which a loaded machine would disturb.
func TestTenTimesThePartsCostAtMostTwelveTimesAsMuch(t *testing.T) {
	parts := 30
	if fullSize {
		parts = 1000
	}
	small, large := lifeCost(t, parts), lifeCost(t, 10*parts)
	for measure := range small {
		t.Logf("%s: %.0f and %.0f, %.1f times", measure, small[measure], large[measure], large[measure]/small[measure])
		require.LessOrEqual(t, large[measure], 12*small[measure], measure)
	}
}

// BenchmarkFiveMembersJoin uses only the clients' CPU if the server is a real one.
func BenchmarkFiveMembersJoin(b *testing.B) {
	for _, parts := range []int{300, 3000} {
		b.Run(fmt.Sprint("parts=", parts), func(b *testing.B) {
			env := zktest.New(b)
			for b.Loop() {
				f := newFleet(b, parts)
				for i := range 5 {
					f.start(env.DirectClient(), fmt.Sprint(i))
					zktest.EventuallyEqual(b, fmt.Sprint(slices.Repeat([]int{parts / (i + 1)}, i+1)), f.loads)
				}
				f.stopAll()
			}
		})
	}
}
