package group_test

import (
	"fmt"
	"math"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/embedded"
	"github.com/zkrecipes/zkrecipes/group"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

const timeout = 4 * time.Second

// afterLongOutage returns a member whose servers were down for so long that its
// client gave up the session, which they still have. Its link is refused.
func afterLongOutage(t *testing.T) (*zkrecipestest.Client, *group.Membership, observer) {
	client := zkrecipestest.Connect(t, zkrecipes.WithSessionTimeout(timeout), zkrecipes.WithRetryPolicy(zkrecipes.RetryPolicy{MaxDelay: 50 * time.Millisecond}))
	a := join(t, client, "a", "mine")
	require.True(t, a.Listed())
	client.Link.Refuse()
	client.Server.Stop()
	time.Sleep(3 * timeout)
	require.False(t, a.Listed())
	client.Server.Restart()
	return client, a, observer{group.New(client.Server.Connect(t), path), t}
}

func TestALiveMemberIsNeverUnlistedAfterALongOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, a, o := afterLongOutage(t)
		client.Link.SetDelay(5 * time.Millisecond)
		client.Link.Heal()
		for range 2 * timeout / (4 * time.Millisecond) {
			require.Equal(t, "a=mine", o.sees())
			time.Sleep(4 * time.Millisecond)
		}
		require.Equal(t, client.Link.SessionID(), o.members()[0].Session)
		require.True(t, a.Listed())
		require.NoError(t, a.Leave(t.Context()))
		require.False(t, a.Listed())
		require.Empty(t, o.sees())
	})
}

// Here the server keeps the old session because someone else has taken it over.
func TestAMemberReplacesTheNodeOfASessionThatItGaveUp(t *testing.T) {
	env := zktest.New(t)
	o, client := observe(t, env), env.Client(zkrecipes.WithSessionTimeout(time.Second))
	a := join(t, client, "a", "mine")
	old := client.SessionID()
	id, password := client.Credentials()
	client.Refuse()
	keepAlive(t, env, id, password)
	zktest.Eventually(t, func() bool { return client.State() == zkrecipes.Expired })
	require.Equal(t, old, o.members()[0].Session)
	client.Heal()
	zktest.Eventually(t, func() bool {
		require.Equal(t, "a=mine", o.sees())
		return a.Listed()
	})
	require.NotEqual(t, old, o.members()[0].Session)
}

func TestReplacingAnOldNodeDoesNotCostANamesakeItsID(t *testing.T) {
	for _, cut := range []bool{true, false} {
		t.Run(fmt.Sprint("cut=", cut), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client, a, o := afterLongOutage(t)
				old := o.members()[0].Session
				client.Link.Heal()
				replace := client.Link.Hold(embedded.Deletes(path + "/a"))
				<-replace.Arrived()
				if cut {
					client.Link.Refuse()
				}
				client.Server.Expire(old)
				join(t, client.Server.Connect(t), "a", "namesake")
				before := o.members()
				time.Sleep(time.Millisecond)
				if !cut {
					replace.Release()
				}
				client.Link.Heal()
				time.Sleep(timeout)
				require.Equal(t, "a=namesake", o.sees())
				require.False(t, a.Listed())
				if cut {
					require.Equal(t, before, o.members(), "the node was touched")
				}
			})
		})
	}
}

// keepAlive takes a session over and pings in its name until the test ends.
func keepAlive(t *testing.T, env *zktest.Env, id int64, password []byte) {
	address, _, _ := strings.Cut(strings.TrimSuffix(env.Addr(), env.Root), ",")
	conn, err := net.Dial("tcp", address)
	require.NoError(t, err)
	exchange := func(encode func(*wire.Codec)) error {
		out := wire.Encoder(nil)
		start := out.BeginFrame()
		encode(&out)
		out.EndFrame(start)
		if _, err := conn.Write(out.Bytes()); err != nil {
			return err
		}
		_, err := wire.ReadFrame(conn, nil, math.MaxUint16)
		return err
	}
	require.NoError(t, exchange(func(c *wire.Codec) {
		c.ConnectRequest(&wire.ConnectRequest{TimeoutMillis: 20_000, SessionID: id, Password: password})
	}))
	var pinging sync.WaitGroup
	t.Cleanup(func() {
		conn.Close()
		pinging.Wait()
	})
	pinging.Go(func() {
		for exchange(func(c *wire.Codec) { c.RequestHeader(&wire.RequestHeader{Xid: -2, Op: wire.OpPing}) }) == nil {
			time.Sleep(50 * time.Millisecond)
		}
	})
}

func TestALostReplyToTheReplacementLeavesNoGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, a, o := afterLongOutage(t)
		client.Link.SetDelay(5 * time.Millisecond)
		client.Link.Heal()
		lost := client.Link.LoseReply(embedded.Deletes(path + "/a"))
		for range 500 {
			require.Equal(t, "a=mine", o.sees())
			time.Sleep(2 * time.Millisecond)
		}
		<-lost
		require.True(t, a.Listed())
	})
}
