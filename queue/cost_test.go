package queue_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/queue"
)

// costs is what consumers ask of the server, which a busy machine does not blur as it does time.
type costs struct{ reads, names, delayedNames, mostNames, writes, refused atomic.Int64 }

type meteredConn struct {
	zkrecipes.Conn
	*costs
}

func (m meteredConn) Read(ctx context.Context, queries ...zkrecipes.Query) ([]zkrecipes.Result, error) {
	results, err := m.Conn.Read(ctx, queries...)
	m.reads.Add(int64(len(queries)))
	for _, result := range results {
		m.names.Add(int64(len(result.Children)))
		if strings.Contains(result.Path, "/delayed/") {
			m.delayedNames.Add(int64(len(result.Children)))
		}
		m.mostNames.Store(max(m.mostNames.Load(), int64(len(result.Children))))
	}
	return results, err
}

func (m meteredConn) Write(ctx context.Context, txn zkrecipes.Txn) (zkrecipes.Commit, error) {
	commit, err := m.Conn.Write(ctx, txn)
	if m.writes.Add(1); err != nil {
		m.refused.Add(1)
	}
	return commit, err
}

func liveHeap() int64 {
	var memory runtime.MemStats
	runtime.GC()
	runtime.GC() // pools empty in two steps
	runtime.ReadMemStats(&memory)
	return int64(memory.HeapAlloc)
}

func TestALongerBacklogCostsAConsumerNoMore(t *testing.T) {
	env := zktest.New(t)
	producer, short := open(env.DirectClient()), sized(2000, 20_000)
	// The heap is measured with and without the consumer, since an embedded server shares it.
	afterPutting := func(items int) (heap, mostNames int64) {
		put(t, producer, numbers(items)...)
		cost := &costs{}
		q := open(meteredConn{env.DirectClient(), cost})
		require.NoError(t, take(t, q).Nack(t.Context()))
		with := liveHeap()
		runtime.KeepAlive(q)
		return with - liveHeap(), cost.mostNames.Load()
	}
	shortHeap, shortNames := afterPutting(short)
	longHeap, longNames := afterPutting(9 * short)

	t.Logf("%d waiting: %d bytes, %d names; ten times as many: %d bytes, %d names", short, shortHeap, shortNames, longHeap, longNames)
	assert.Equal(t, shortNames, longNames)
	// The slack is less than a position for each further item.
	assert.Less(t, longHeap-shortHeap, int64(6*9*short))
}

// BenchmarkDrain has four sessions take 10,000 items off a backlog. The heap is
// the clients' alone only on real ZooKeeper.
func BenchmarkDrain(b *testing.B) {
	const taken = 10_000
	for _, c := range []struct{ workers, backlog int }{{1, 20_000}, {32, 20_000}, {32, 200_000}} {
		b.Run(fmt.Sprintf("workers=%d/backlog=%d", c.workers, c.backlog), func(b *testing.B) {
			env := zktest.New(b)
			producer, cost := open(env.DirectClient()), &costs{}
			put(b, producer, numbers(c.backlog)...)
			var queues []*queue.Queue[string]
			for range 4 {
				queues = append(queues, open(meteredConn{env.DirectClient(), cost}))
			}
			var heap int64
			for b.Loop() {
				ctx, stop := context.WithCancel(b.Context())
				var handled atomic.Int64
				var consumers sync.WaitGroup
				for _, q := range queues {
					consumers.Go(func() {
						assert.ErrorIs(b, q.Consume(ctx, func(context.Context, string) error {
							if handled.Add(1) == taken {
								heap = liveHeap()
								stop()
							}
							return nil
						}, queue.WithWorkers(c.workers)), context.Canceled)
					})
				}
				consumers.Wait()
				stop()
				b.StopTimer()
				put(b, producer, numbers(taken)...)
				b.StartTimer()
			}
			items := float64(b.N * taken)
			b.ReportMetric(items/b.Elapsed().Seconds(), "items/s")
			b.ReportMetric(float64(heap)/1e6, "heap-MB")
			b.ReportMetric(float64(cost.reads.Load())/items, "reads/item")
			b.ReportMetric(float64(cost.names.Load())/items, "names/item")
			b.ReportMetric(float64(cost.writes.Load())/items, "txns/item")
			b.ReportMetric(float64(cost.refused.Load())/items, "refused/item")
		})
	}
}
