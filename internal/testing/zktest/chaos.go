package zktest

import (
	"cmp"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/zkrecipes/zkrecipes/internal/server/faults"
)

// Chaos injects random faults into clients. The seed fixes the choices, though
// not how they interleave with the test.
type Chaos struct {
	Seed     uint64
	Every    time.Duration // the mean time between faults; 20ms if zero
	NoExpiry bool          // sessions survive
}

// Injected counts the faults that struck.
type Injected struct{ Cuts, LostReplies, Expiries int }

// A client that was struck is spared until it has sent so many requests or sat
// out so many turns. Otherwise nothing would get done on a slow machine.
const (
	spareRequests = 10
	spareTurns    = 10
)

type victim struct {
	*Client
	requestsAtStrike, turnsSpared int
}

// Start injects cuts, lost replies and expiries, and sweeps containers, until
// stop is called or the test ends. stop disarms the clients' links.
func (c Chaos) Start(t testing.TB, clients ...*Client) (stop func() Injected) {
	t.Logf("chaos seed %d", c.Seed)
	quit := make(chan struct{})
	injected := Go(func() Injected { return c.run(clients, quit) })
	stop = sync.OnceValue(func() Injected {
		close(quit)
		return <-injected
	})
	t.Cleanup(func() { stop() })
	return stop
}

func (c Chaos) run(clients []*Client, quit <-chan struct{}) (injected Injected) {
	random := rand.New(rand.NewPCG(c.Seed, 0))
	victims := make([]victim, len(clients))
	for i, client := range clients {
		victims[i].Client = client
	}
	var replies []<-chan struct{}
	for {
		pause := time.Duration(random.Int64N(int64(2 * cmp.Or(c.Every, 20*time.Millisecond))))
		v, dice := &victims[random.IntN(len(victims))], random.IntN(6)
		select {
		case <-time.After(pause):
		case <-quit:
			for _, client := range clients {
				client.Disarm()
			}
			injected.LostReplies = countClosed(replies)
			return injected
		}
		if v.spared() {
			continue
		}
		v.Disarm() // faults must not pile up on a client that seldom writes
		switch {
		case dice == 0 && !c.NoExpiry:
			v.Expire()
			injected.Expiries++
		case dice <= 2:
			v.Cut()
			injected.Cuts++
		default:
			replies = append(replies, v.LoseReply(faults.AnyWrite()))
		}
		if !v.env.Real() {
			v.env.Server.SweepContainers()
		}
	}
}

func (v *victim) spared() bool {
	requests := v.Requests()
	v.turnsSpared++
	if requests < v.requestsAtStrike+spareRequests && v.turnsSpared <= spareTurns {
		return true
	}
	v.requestsAtStrike, v.turnsSpared = requests, 0
	return false
}

func countClosed(channels []<-chan struct{}) (closed int) {
	for _, ch := range channels {
		select {
		case <-ch:
			closed++
		default:
		}
	}
	return closed
}
