// Package contend has the cases, all in simulated time, for recipes whose
// writers compete for one node.
package contend

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

// Call is one write.
type Call func(context.Context) error

// Open prepares a process's writes to the shared node.
type Open func(*testing.T, zkrecipes.Conn) Call

// Cost is what one call costs all sessions together.
type Cost struct{ Requests, RoundTrips float64 }

// WarmUp has the client's session make its receipt, which its first write would wait for.
func WarmUp(t *testing.T, client *zkrecipestest.Client) {
	_, err := client.Create(t.Context(), "/warm-", nil, zkrecipes.WithMode(zkrecipes.EphemeralSequential))
	require.NoError(t, err)
}

// OneThread is for measuring in simulated time. Callers share a request if they are
// back after a few yields, which on several threads depends on the machine's load.
func OneThread() (restore func()) {
	threads := runtime.GOMAXPROCS(1)
	return func() { runtime.GOMAXPROCS(threads) }
}

// Measure has each of the sessions make so many calls without a break. A session
// that has finished no longer counts, though it may go on watching the others.
func Measure(t *testing.T, sessions, each int, open Open) (cost Cost) {
	const roundTrip = 2 * time.Millisecond
	defer OneThread()()
	synctest.Test(t, func(t *testing.T) {
		server := zkrecipestest.NewServer(t)
		clients, calls := make([]*zkrecipestest.Client, sessions), make([]Call, sessions)
		for i := range clients {
			clients[i] = server.Connect(t)
			WarmUp(t, clients[i])
			calls[i] = open(t, clients[i])
			clients[i].Link.SetDelay(roundTrip)
		}
		var requests atomic.Int64
		var running sync.WaitGroup
		began := time.Now()
		for i, call := range calls {
			running.Go(func() {
				before := clients[i].Link.Requests()
				for range each {
					assert.NoError(t, call(t.Context()))
				}
				requests.Add(int64(clients[i].Link.Requests() - before))
			})
		}
		running.Wait()
		total := float64(sessions * each)
		cost = Cost{Requests: float64(requests.Load()) / total, RoundTrips: float64(time.Since(began)/roundTrip) / total}
	})
	return cost
}

// FarClientFinishes wants ten calls within ten seconds from a client that is
// 20 ms away, beside one that is 1 ms away and makes 60 calls a second, or all it can.
func FarClientFinishes(t *testing.T, open Open) {
	for _, pause := range []time.Duration{time.Second / 60, 0} {
		synctest.Test(t, func(t *testing.T) {
			near := zkrecipestest.Connect(t)
			far := near.Server.Connect(t)
			nearCall, farCall := open(t, near), open(t, far)
			near.Link.SetDelay(time.Millisecond)
			far.Link.SetDelay(20 * time.Millisecond)
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			var running sync.WaitGroup
			defer running.Wait()
			defer cancel()
			running.Go(func() {
				for ctx.Err() == nil {
					next := time.Now().Add(pause)
					assert.NoError(t, nearCall(t.Context()))
					time.Sleep(time.Until(next))
				}
			})
			began := time.Now()
			for range 10 {
				require.NoError(t, farCall(ctx))
			}
			t.Logf("ten calls took %v", time.Since(began))
		})
	}
}

// IsPaced wants at most 100 calls in a second of a connection that fails at once.
func IsPaced(t *testing.T, open Open) {
	for _, cause := range []error{zkrecipes.ErrConnectionLost, zkrecipes.ErrSessionExpired, zkrecipes.ErrUnknownOutcome, zkrecipes.ErrBadVersion} {
		for _, reads := range []bool{true, false} {
			synctest.Test(t, func(t *testing.T) {
				conn := &failing{Conn: zkrecipestest.Connect(t), cause: cause, reads: reads}
				call := open(t, conn)
				conn.broken.Store(true)
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				_ = call(ctx)
				require.LessOrEqual(t, conn.calls.Load(), int64(maxCalls), "%v, reads fail: %v", cause, reads)
				require.NotZero(t, conn.calls.Load())
				conn.broken.Store(false)
				time.Sleep(time.Second) // for work in the background to end
			})
		}
	}
}

const maxCalls = 100

type failing struct {
	zkrecipes.Conn
	cause  error
	reads  bool // fail too
	broken atomic.Bool
	calls  atomic.Int64
}

// fails lets time pass after too many calls, or a busy loop would never see its deadline.
func (f *failing) fails() bool {
	if !f.broken.Load() {
		return false
	}
	calls := f.calls.Add(1)
	if calls > maxCalls {
		time.Sleep(10 * time.Millisecond)
	}
	return f.broken.Load()
}

func (f *failing) Read(ctx context.Context, queries ...zkrecipes.Query) ([]zkrecipes.Result, error) {
	if f.fails() && f.reads {
		return nil, f.cause
	}
	return f.Conn.Read(ctx, queries...)
}

func (f *failing) Write(ctx context.Context, txn zkrecipes.Txn) (zkrecipes.Commit, error) {
	if f.fails() {
		return zkrecipes.Commit{}, &zkrecipes.Error{Op: "write", Path: txn.Ops[0].Path, Err: f.cause}
	}
	return f.Conn.Write(ctx, txn)
}
