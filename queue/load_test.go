package queue_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/internal/testing/contend"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/queue"
	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

const roundTrip = 2 * time.Millisecond

// world is a queue in simulated time.
type world struct {
	*testing.T
	operator *zkrecipestest.Client
	queue    *queue.Queue[string] // the operator's
}

func simulate(t *testing.T, test func(world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		operator := zkrecipestest.Connect(t)
		test(world{t, operator, open(operator)})
	})
}

func (w world) connect(delay time.Duration) *zkrecipestest.Client {
	client := w.operator.Server.Connect(w.T, zkrecipes.WithSessionTimeout(30*time.Second))
	client.Link.SetDelay(delay)
	return client
}

// consume runs until stop is called, or the test ends.
func (w world) consume(conn zkrecipes.Conn, handle func(context.Context, string) error, options ...queue.ConsumeOption) (stop func()) {
	ctx, cancel := context.WithCancel(w.Context())
	done := zktest.Go(func() error { return open(conn).Consume(ctx, handle, options...) })
	stop = sync.OnceFunc(func() {
		cancel()
		assert.ErrorIs(w, <-done, context.Canceled)
	})
	w.Cleanup(stop)
	return stop
}

// countTo returns a handler, and a channel that is closed at its nth call.
func countTo(n int) (func(context.Context, string) error, <-chan struct{}) {
	var calls atomic.Int64
	reached := make(chan struct{})
	return func(context.Context, string) error {
		if calls.Add(1) == int64(n) {
			close(reached)
		}
		return nil
	}, reached
}

func (w world) timeUntil(reached <-chan struct{}) time.Duration {
	defer contend.OneThread()()
	began := time.Now()
	zktest.Receive(w, reached)
	return time.Since(began)
}

// longJobs leaves so many segments with one claimed item each.
func (w world) longJobs(segments int) {
	for segment := range int64(segments) {
		q := open(w.operator)
		require.NoError(w, q.Put(w.Context(), "long"))
		take(w.T, q)
		// As if the segment's other items had come and gone.
		name := strconv.FormatInt(1e12+segment, 10)[1:]
		require.NoError(w, w.operator.Server.SetSequence(path+"/items/"+name, 1000))
	}
}

func TestOneItemWakesNoHerd(t *testing.T) {
	simulate(t, func(w world) {
		const idle = 8
		var clients []*zkrecipestest.Client
		var deliveries []<-chan *queue.Delivery[string]
		for i := range idle {
			clients = append(clients, w.connect(0))
			deliveries = append(deliveries, takeLater(w.T, open(clients[i])))
			time.Sleep(10 * time.Millisecond)
		}
		put(w, w.queue, "x")
		assert.Equal(w, "x", zktest.Receive(w, deliveries[0]).Value)
		time.Sleep(10 * time.Millisecond)
		for _, client := range clients[2:] {
			assert.Zero(w, client.Link.Events())
		}
		put(w, w.queue, numbers(idle-1)...)
		for i, delivery := range deliveries[1:] {
			assert.Equal(w, strconv.Itoa(i), zktest.Receive(w, delivery).Value)
		}
	})
}

func TestIdleConsumersStartTogether(t *testing.T) {
	consumers := sized(100, 200)
	for _, perPut := range []int{consumers, 10} {
		simulate(t, func(w world) {
			count, allAtWork := countTo(consumers)
			for range consumers {
				w.consume(w.connect(roundTrip), func(ctx context.Context, item string) error {
					_ = count(ctx, item)
					<-ctx.Done()
					return nil
				})
			}
			time.Sleep(500 * time.Millisecond)
			began := time.Now()
			for range consumers / perPut {
				put(w, w.queue, numbers(perPut)...)
				time.Sleep(roundTrip)
			}
			zktest.Receive(w, allAtWork)
			w.Logf("%d items a put: all at work after %d round trips", perPut, time.Since(began)/roundTrip)
			assert.LessOrEqual(w, time.Since(began), 50*roundTrip)
		})
	}
}

// busyServer serves one request at a time, at about the cost that a real server
// has for it. Without that, more consumers would always be faster in simulated time.
type busyServer struct {
	mu   sync.Mutex
	free time.Time
}

func (s *busyServer) serve(requests, nodes int, results []zkrecipes.Result) {
	cost := time.Duration(requests)*100*time.Microsecond + time.Duration(nodes)*5*time.Microsecond
	for _, result := range results {
		cost += time.Duration(len(result.Children)) * 250 * time.Nanosecond
	}
	s.mu.Lock()
	s.free = time.Now().Add(max(time.Until(s.free), 0) + cost)
	wait := time.Until(s.free)
	s.mu.Unlock()
	time.Sleep(wait)
}

type busyConn struct {
	zkrecipes.Conn
	server *busyServer
}

func (c busyConn) Read(ctx context.Context, queries ...zkrecipes.Query) ([]zkrecipes.Result, error) {
	results, err := c.Conn.Read(ctx, queries...)
	c.server.serve(1, len(queries), results)
	return results, err
}

func (c busyConn) Write(ctx context.Context, txn zkrecipes.Txn) (zkrecipes.Commit, error) {
	commit, err := c.Conn.Write(ctx, txn)
	c.server.serve(1+min(len(txn.Then), 1), 2*len(txn.Ops)+len(txn.Then), commit.Reads)
	return commit, err
}

// rate has single workers take items from a backlog, and returns how many a second.
func (w world) rate(sessions, items int) float64 {
	put(w, w.queue, numbers(items+items/2)...)
	server := &busyServer{}
	handle, done := countTo(items)
	for range sessions {
		w.consume(busyConn{w.connect(roundTrip), server}, handle)
	}
	return float64(items) / w.timeUntil(done).Seconds()
}

func TestTheRateDoesNotFallWithMoreConsumers(t *testing.T) {
	if sized(0, 1) == 0 {
		t.Skip("it takes 30,000 items")
	}
	const few, many, items = 20, 200, 15_000
	rates := map[int]float64{}
	for _, sessions := range []int{few, many} {
		simulate(t, func(w world) { rates[sessions] = w.rate(sessions, items) })
	}
	t.Logf("items a second, by sessions: %v", rates)
	assert.GreaterOrEqual(t, rates[many], 0.8*rates[few])
}

func TestTheRateDoesNotFallWithLongJobs(t *testing.T) {
	rates := map[int]float64{}
	for _, segments := range []int{0, 100} {
		simulate(t, func(w world) {
			w.longJobs(segments)
			rates[segments] = w.rate(4, sized(600, 5000))
		})
	}
	t.Logf("items a second, by long jobs: %v", rates)
	assert.GreaterOrEqual(t, rates[100], 0.8*rates[0])
}

func TestAShortTakeGetsPastLongJobs(t *testing.T) {
	simulate(t, func(w world) {
		w.longJobs(100)
		put(w, w.queue, numbers(sized(2000, 29_000))...)
		for delay, tries := range map[time.Duration]int{roundTrip: 1, 20 * time.Millisecond: 1, 40 * time.Millisecond: 2} {
			q, err := open(w.connect(delay)), assert.AnError
			for ; err != nil && tries > 0; tries-- {
				ctx, cancel := context.WithTimeout(w.Context(), 250*time.Millisecond)
				_, err = q.Take(ctx)
				cancel()
			}
			require.NoError(w, err, "%v away", delay)
		}
	})
}

func TestWorkersDoNotSleepThroughARetryDelay(t *testing.T) {
	simulate(t, func(w world) {
		items := numbers(1000)
		for i := range 10 {
			items[100*i] = "bad"
		}
		put(w, w.queue, items...)
		count, done := countTo(990)
		w.consume(w.connect(roundTrip), func(ctx context.Context, item string) error {
			if item == "bad" {
				return errors.New("bad")
			}
			return count(ctx, item)
		}, queue.WithWorkers(4))
		took := w.timeUntil(done)
		w.Logf("the 990 took %v", took)
		assert.Less(w, took, 2*time.Second)
		time.Sleep(30 * time.Second)
		assert.Empty(w, deadLetters(w.T, w.queue), "the delays add up to 38 s")
		time.Sleep(10 * time.Second)
		assert.Len(w, deadLetters(w.T, w.queue), 10)
	})
}

func TestIdleConsumersThatAreCutOffHoldUpNoItem(t *testing.T) {
	for _, c := range []struct{ idle, cutOff int }{{2, 1}, {20, 1}, {20, 8}} {
		simulate(t, func(w world) {
			handle, handled := countTo(1)
			clients := make([]*zkrecipestest.Client, c.idle)
			for i := range clients {
				clients[i] = w.connect(roundTrip)
				w.consume(clients[i], handle)
				time.Sleep(50 * time.Millisecond)
			}
			time.Sleep(5 * time.Second)
			for _, client := range clients[:c.cutOff] {
				client.Link.Blackhole()
			}
			put(w, w.queue, "x")
			assert.Less(w, w.timeUntil(handled), 3*time.Second, "%+v", c)
		})
	}
}

func TestAFarProducerFinishesBesideABusyOne(t *testing.T) {
	simulate(t, func(w world) {
		near, far := open(w.connect(time.Millisecond)), open(w.connect(40*time.Millisecond))
		ctx, cancel := context.WithTimeout(w.Context(), 10*time.Second)
		var running sync.WaitGroup
		defer running.Wait()
		defer cancel()
		running.Go(func() {
			for batch := numbers(1000); ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
				assert.NoError(w, near.Put(w.Context(), batch...))
			}
		})
		began := time.Now()
		for range sized(3, 10) {
			require.NoError(w, far.Put(ctx, "far"))
		}
		w.Logf("the far puts took %v", time.Since(began))
	})
}

func boundedPut(_ *testing.T, conn zkrecipes.Conn) contend.Call {
	q := open(conn, queue.WithMaxLen(100_000))
	return func(ctx context.Context) error { return q.Put(ctx, "x") }
}

func TestABoundedPutCostsNoMoreInACrowd(t *testing.T) {
	alone, crowd := contend.Measure(t, 1, 200, boundedPut), contend.Measure(t, 100, sized(8, 40), boundedPut)
	t.Logf("alone %+v, with 100 sessions %+v", alone, crowd)
	assert.LessOrEqual(t, crowd.Requests, 12.0)
	assert.GreaterOrEqual(t, alone.RoundTrips/crowd.RoundTrips, 0.7)
}

func TestAFarBoundedProducerFinishes(t *testing.T) { contend.FarClientFinishes(t, boundedPut) }

func TestPutsAndTakesArePaced(t *testing.T) {
	contend.IsPaced(t, boundedPut)
	contend.IsPaced(t, func(t *testing.T, conn zkrecipes.Conn) contend.Call {
		q := open(conn)
		put(t, q, "x")
		return func(ctx context.Context) error { return q.Consume(ctx, succeed, queue.WithWorkers(500)) }
	})
}

func TestAPlainPutTakeAndAckTakeOneRoundTripEach(t *testing.T) {
	simulate(t, func(w world) {
		q := open(w.connect(roundTrip))
		put(w, q, numbers(10)...)
		require.NoError(w, take(w.T, q).Ack(w.Context()))
		began := time.Now()
		for range 5 {
			put(w, q, "x")
			require.NoError(w, take(w.T, q).Ack(w.Context()))
		}
		assert.Equal(w, 15*roundTrip, time.Since(began))
	})
}

func TestTenThousandWorkersOnALongPathGoOn(t *testing.T) {
	simulate(t, func(w world) {
		// A longer path and a chroot reach the session's limit with fewer workers.
		workers, padding := sized(450, 10_000), sized(3900, 129)
		for _, chroot := range []bool{false, true} {
			long := "/" + strings.Repeat("p", padding)
			conn, at := zkrecipes.Conn(w.connect(0)), long
			if chroot {
				conn, at = zktest.Prefixed{Conn: conn, Prefix: long}, path
			}
			q := queue.New(conn, at, codec.String())
			put(w, q, numbers(workers+workers/2)...)
			count, done := countTo(workers + workers/2)
			ctx, cancel := context.WithCancel(w.Context())
			outcome := zktest.Go(func() error {
				return q.Consume(ctx, func(ctx context.Context, item string) error {
					time.Sleep(time.Second)
					return count(ctx, item)
				}, queue.WithWorkers(workers))
			})
			time.Sleep(10 * time.Second)
			cancel()
			require.ErrorIs(w, <-outcome, context.Canceled)
			zktest.Receive(w, done)
		}
	})
}
