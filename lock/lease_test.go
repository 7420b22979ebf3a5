package lock_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/embedded"
	"github.com/zkrecipes/zkrecipes/internal/testing/holdtest"
	"github.com/zkrecipes/zkrecipes/lock"
)

// These tests run on simulated time, which makes their instants exact.
const timeout = 16 * time.Second

func simulate(t *testing.T, name string, test func(t *testing.T, server *embedded.Server)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			server, err := embedded.Start(embedded.WithoutListener())
			require.NoError(t, err)
			t.Cleanup(func() { server.Close() })
			test(t, server)
		})
	})
}

func connect(t *testing.T, server *embedded.Server) (*lock.Lock, *embedded.Link) {
	link := server.NewLink()
	link.SetDelay(2 * time.Millisecond)
	client, err := zkrecipes.Connect(t.Context(), "embedded", zkrecipes.WithDialer(link.Dial), zkrecipes.WithSessionTimeout(timeout))
	require.NoError(t, err)
	t.Cleanup(func() { client.Close() })
	return lock.New(client, path), link
}

// atEveryPhase varies how long the client was idle before it acquired, and how
// long it has held, so that faults fall everywhere between pings and probes.
func atEveryPhase(t *testing.T, test func(t *testing.T, server *embedded.Server, link *embedded.Link, hold *lock.Hold)) {
	for _, idle := range []time.Duration{0, 3 * time.Second, 9300 * time.Millisecond, 57300 * time.Millisecond, 59 * time.Second} {
		for held := time.Duration(0); held < timeout*3/4; held += 990 * time.Millisecond {
			simulate(t, fmt.Sprint(idle, "+", held), func(t *testing.T, server *embedded.Server) {
				mu, link := connect(t, server)
				time.Sleep(idle)
				asked := time.Now()
				hold, err := mu.Acquire(t.Context())
				require.NoError(t, err)
				require.Less(t, time.Since(asked), 20*time.Millisecond, "an idle client must not wait for probes")
				time.Sleep(held)
				test(t, server, link, hold)
			})
		}
	}
}

func TestAHoldSurvivesAShortBlip(t *testing.T) {
	for name, fault := range map[string]func(*embedded.Link){"blackhole": (*embedded.Link).Blackhole, "refuse": (*embedded.Link).Refuse} {
		t.Run(name, func(t *testing.T) {
			atEveryPhase(t, func(t *testing.T, _ *embedded.Server, link *embedded.Link, hold *lock.Hold) {
				fault(link)
				time.Sleep(timeout/4 - time.Millisecond)
				link.Heal()
				time.Sleep(2 * timeout)
				require.NoError(t, context.Cause(hold.Context()))
			})
		})
	}
}

func TestAHoldEndsWellBeforeTheNextGrant(t *testing.T) {
	atEveryPhase(t, func(t *testing.T, server *embedded.Server, link *embedded.Link, hold *lock.Hold) {
		other, _ := connect(t, server)
		link.Blackhole()
		next := holdtest.Start(t.Context(), other)
		<-hold.Context().Done()
		lost := time.Now()
		require.NoError(t, (<-next).Err)
		require.GreaterOrEqual(t, time.Since(lost), timeout/16)
	})
}

func TestOnlyHoldersSendProbes(t *testing.T) {
	simulate(t, "", func(t *testing.T, server *embedded.Server) {
		observer, err := zkrecipes.Connect(t.Context(), "embedded", zkrecipes.WithDialer(server.Dial))
		require.NoError(t, err)
		defer observer.Close()
		writesIn := func(period time.Duration) int64 {
			before, err := observer.Read(t.Context(), zkrecipes.StatQuery("/"))
			require.NoError(t, err)
			time.Sleep(period)
			after, err := observer.Read(t.Context(), zkrecipes.StatQuery("/"))
			require.NoError(t, err)
			return after[0].Zxid - before[0].Zxid
		}
		holder, _ := connect(t, server)
		waiter, _ := connect(t, server)
		hold, err := holder.Acquire(t.Context())
		require.NoError(t, err)
		next := holdtest.Start(t.Context(), waiter)
		require.InDelta(t, 40, writesIn(10*timeout), 4)

		released := time.Now()
		require.NoError(t, hold.Release(t.Context()))
		granted := <-next
		require.NoError(t, granted.Err)
		require.Less(t, time.Since(released), 20*time.Millisecond)
		require.NoError(t, granted.Hold.Release(t.Context()))
		require.LessOrEqual(t, writesIn(10*timeout), int64(1), "only the server's reaping of the directory")
	})
}

func TestALapsedLeaseInALiveSession(t *testing.T) {
	outage := func(link *embedded.Link, held context.Context) {
		time.Sleep(timeout/4 - time.Second)
		link.Blackhole()
		<-held.Done()
		link.Heal()
		time.Sleep(timeout)
	}
	simulate(t, "removes the node of an Acquire", func(t *testing.T, server *embedded.Server) {
		mu, link := connect(t, server)
		time.Sleep(timeout)
		hold, err := mu.Acquire(t.Context())
		require.NoError(t, err)
		session := link.SessionID()
		outage(link, hold.Context())
		require.Equal(t, session, link.SessionID())
		require.Zero(t, server.Stats().Ephemerals)
	})
	simulate(t, "keeps the node of a Do until it returns", func(t *testing.T, server *embedded.Server) {
		mu, link := connect(t, server)
		time.Sleep(timeout)
		require.ErrorIs(t, mu.Do(t.Context(), func(ctx context.Context, _ *lock.Hold) error {
			outage(link, ctx)
			require.Len(t, contenders(t, mu), 1)
			return nil
		}), zkrecipes.ErrLost)
		require.Empty(t, contenders(t, mu))
	})
}

func contenders(t *testing.T, mu *lock.Lock) []lock.Contender {
	found, err := mu.Contenders(t.Context())
	require.NoError(t, err)
	return found
}

func TestADeleteThatAnACLHidIsFoundWithinTheSessionTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clients := holdtest.Fleet(t, 3)
		hold, waiters := lineUp(t, t.Context(), clients[:2]...)
		time.Sleep(2 * time.Second) // past the waiter's look at the head of the line
		operator, node := clients[2], hold.Guard().Path
		_, err := operator.SetACL(t.Context(), node, []zkrecipes.ACL{zkrecipes.DigestACL(zkrecipes.PermAll, "someone", "else")}, zkrecipes.AnyVersion)
		require.NoError(t, err)
		require.NoError(t, operator.Delete(t.Context(), node, zkrecipes.AnyVersion))
		require.Zero(t, operator.Server.Stats().EventsSent)
		time.Sleep(hold.Guard().Node.Session().Timeout())
		require.Equal(t, zkrecipes.ErrLost, context.Cause(hold.Context()))
		require.Len(t, waiters[0], 1)
		require.NoError(t, (<-waiters[0]).Err)
	})
}

func TestDoReportsAReleaseThatASilentServerNeverConfirmed(t *testing.T) {
	for sixteenths := range time.Duration(8) {
		synctest.Test(t, func(t *testing.T) {
			client := holdtest.Fleet(t, 1)[0]
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			err := lock.New(client, path).Do(ctx, func(_ context.Context, hold *lock.Hold) error {
				time.Sleep(sixteenths*hold.Guard().Node.Session().Timeout()/16 + 2*holdtest.RoundTrip)
				client.Link.Blackhole()
				cancel()
				return nil
			})
			require.ErrorIs(t, err, zkrecipes.ErrLost)
		})
	}
}
