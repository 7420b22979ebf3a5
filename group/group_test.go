package group_test

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/embedded"
	"github.com/zkrecipes/zkrecipes/group"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
)

func TestMain(m *testing.M) { zktest.Main(m) }

const path = "/app/workers"

func join(t *testing.T, conn zkrecipes.Conn, id, data string, options ...group.Option) *group.Membership {
	t.Helper()
	member, err := group.New(conn, path, options...).Join(zktest.Context(t), id, []byte(data))
	require.NoError(t, err)
	return member
}

func describe(members []group.Member) string {
	var words []string
	for _, member := range members {
		words = append(words, member.ID+"="+string(member.Data))
	}
	return strings.Join(words, " ")
}

// observer lists the group through a client that suffers no faults.
type observer struct {
	*group.Group
	t *testing.T
}

func observe(t *testing.T, env *zktest.Env) observer {
	return observer{group.New(env.DirectClient(), path), t}
}

func (o observer) members() []group.Member {
	members, err := o.List(zktest.Context(o.t))
	require.NoError(o.t, err)
	return members
}

func (o observer) sees() string { return describe(o.members()) }

func ended(t *testing.T) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	return ctx
}

func TestJoinUpdateLeave(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	o, client := observe(t, env), env.Client()
	next, stop := iter.Pull(o.Watch(ctx))
	defer stop()
	expect := func(want string) {
		t.Helper()
		require.Equal(t, want, o.sees())
		state, _ := next()
		require.Equal(t, want, describe(state.Members))
	}
	expect("")
	require.NoError(t, o.Create(ctx))
	require.NoError(t, o.Create(ctx))
	expect("")

	a := join(t, client, "a", "1")
	expect("a=1")
	require.Equal(t, client.SessionID(), o.members()[0].Session)
	join(t, client, "b/../🙂", "2")
	expect("a=1 b/../🙂=2")
	require.NoError(t, a.Update(ctx, []byte("3")))
	expect("a=3 b/../🙂=2")
	require.NoError(t, a.Leave(ctx))
	expect("b/../🙂=2")

	require.NoError(t, a.Leave(ctx))
	require.ErrorIs(t, a.Update(ctx, nil), group.ErrLeft)
	require.NotEqual(t, join(t, client, "", "").ID(), join(t, client, "", "").ID())
}

func TestARestartedMemberWaitsForItsPredecessorToExpire(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	o, crashed, restarted := observe(t, env), env.Client(), env.Client()
	join(t, crashed, "a", "old")
	crashed.Refuse()

	joined := zktest.Go(func() error {
		_, err := group.New(restarted, path).Join(ctx, "a", []byte("new"))
		return err
	})
	zktest.Eventually(t, func() bool { return restarted.Requests() > 0 })
	zktest.Silent(t, joined, 100*time.Millisecond)
	require.Equal(t, "a=old", o.sees())
	crashed.Expire()
	require.NoError(t, zktest.Receive(t, joined))
	require.Equal(t, "a=new", o.sees())
	require.Equal(t, restarted.SessionID(), o.members()[0].Session)
}

func TestALiveNamesakeIsNeverEvicted(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	o, first := observe(t, env), env.Client()
	a := join(t, first, "a", "first")
	impatient := group.New(env.DirectClient(zkrecipes.WithSessionTimeout(500*time.Millisecond)), path)
	_, err := impatient.Join(ctx, "a", []byte("second"))
	require.ErrorIs(t, err, group.ErrTaken)
	require.NoError(t, ctx.Err())
	require.Equal(t, "a=first", o.sees())

	// The id changes hands while its member is away.
	first.Refuse()
	first.Expire()
	successor := join(t, env.DirectClient(), "a", "second")
	first.Heal()
	updated := zktest.Go(func() error { return a.Update(ctx, []byte("back")) })
	zktest.Silent(t, updated, 200*time.Millisecond)
	require.Equal(t, "a=second", o.sees())
	require.NoError(t, successor.Leave(ctx))
	require.NoError(t, zktest.Receive(t, updated))
	require.Equal(t, "a=back", o.sees())

	_, err = first.Create(ctx, path+"/static", nil)
	require.NoError(t, err)
	_, err = o.Join(ctx, "static", nil)
	require.ErrorContains(t, err, "persistent")
}

func TestComesBackWithItsLatestData(t *testing.T) {
	env := zktest.New(t)
	o, client := observe(t, env), env.Client()
	a := join(t, client, "a", "1")
	require.NoError(t, a.Update(zktest.Context(t), []byte("2")))
	client.Expire()
	zktest.EventuallyEqual(t, "a=2", o.sees)

	client.Refuse()
	client.Expire()
	require.ErrorIs(t, a.Update(ended(t), []byte("3")), context.Canceled)
	client.Heal()
	zktest.EventuallyEqual(t, "a=3", o.sees)
	stat, _, err := client.Exists(zktest.Context(t), path+"/a")
	require.NoError(t, err)
	require.Zero(t, stat.Version, "older data came back first")
}

func TestAMemberThatLeftInAnOutageStaysAway(t *testing.T) {
	for _, expired := range []bool{false, true} {
		t.Run(fmt.Sprint("expired=", expired), func(t *testing.T) {
			env := zktest.New(t)
			o, client := observe(t, env), env.Client()
			a := join(t, client, "a", "")
			join(t, client, "b", "")
			client.Refuse()
			if expired {
				client.Expire()
			}
			require.ErrorIs(t, a.Leave(ended(t)), context.Canceled)
			client.Heal()
			zktest.EventuallyEqual(t, "b=", o.sees)
			client.Expire()
			zktest.EventuallyEqual(t, "b=", o.sees)
		})
	}
}

func TestRestoresItsNodeAfterMeddling(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	o, operator := observe(t, env), env.DirectClient()
	join(t, env.DirectClient(), "a", "mine")
	require.NoError(t, operator.Delete(ctx, path+"/a", zkrecipes.AnyVersion))
	zktest.EventuallyEqual(t, "a=mine", o.sees)
	_, err := operator.Set(ctx, path+"/a", []byte("theirs"), zkrecipes.AnyVersion)
	require.NoError(t, err)
	zktest.EventuallyEqual(t, "a=mine", o.sees)
}

func TestRefusedDataIsNotKeptForTheNextSession(t *testing.T) {
	env := zktest.New(t)
	o, client := observe(t, env), env.Client()
	a := join(t, client, "a", "1")
	require.ErrorIs(t, a.Update(zktest.Context(t), make([]byte, 2<<20)), zkrecipes.ErrTooLarge)
	client.Expire()
	zktest.EventuallyEqual(t, "a=1", o.sees)
}

func TestARefusedUpdateDoesNotDropOneThatGoesOnInTheBackground(t *testing.T) {
	env := zktest.New(t)
	o, client := observe(t, env), env.Client()
	a := join(t, client, "a", "1")
	client.Refuse()
	zktest.Eventually(t, func() bool { return client.State() != zkrecipes.Connected })
	require.ErrorIs(t, a.Update(ended(t), []byte("2")), context.Canceled)
	refused := zktest.Go(func() error { return a.Update(zktest.Context(t), make([]byte, 2<<20)) })
	zktest.Silent(t, refused, 100*time.Millisecond)
	client.Heal()
	require.ErrorIs(t, zktest.Receive(t, refused), zkrecipes.ErrTooLarge)
	zktest.EventuallyEqual(t, "a=2", o.sees)
}

func TestLeaveWaitsForARejoinWhoseReplyWasLost(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	o, client := observe(t, env), env.Client()
	a := join(t, client, "a", "")
	zktest.Eventually(t, func() bool { return env.Watches() > 0 })
	client.RefuseNew()
	lost := client.LoseReply(faults.Creates(path + "/a"))
	require.NoError(t, env.Raw().Delete(env.Path(path+"/a"), zkrecipes.AnyVersion))
	zktest.Receive(t, lost)
	require.Equal(t, "a=", o.sees())

	left := zktest.Go(func() error { return a.Leave(ctx) })
	zktest.Silent(t, left, 100*time.Millisecond)
	removal := client.HoldRequest(faults.Deletes(path + "/a"))
	client.Heal()
	zktest.Receive(t, removal.Arrived())
	zktest.Silent(t, left, 100*time.Millisecond)
	removal.Release()
	require.NoError(t, zktest.Receive(t, left))
	require.Empty(t, o.sees())

	join(t, client, "a", "next")
	require.NoError(t, a.Leave(ctx))
	require.Equal(t, "a=next", o.sees())
}

// Here the member's last node is gone with its session, so releasing that waits for nothing.
func TestLeaveWaitsForARejoinInANewSession(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	o, client := observe(t, env), env.Client()
	a := join(t, client, "a", "")
	rejoin := client.HoldRequest(faults.Creates(path + "/a"))
	client.Expire()
	zktest.Receive(t, rejoin.Arrived())

	left := zktest.Go(func() error { return a.Leave(ctx) })
	zktest.Silent(t, left, 100*time.Millisecond)
	removal := client.HoldRequest(faults.Deletes(path + "/a"))
	rejoin.Release()
	zktest.Receive(t, removal.Arrived())
	zktest.Silent(t, left, 100*time.Millisecond)
	removal.Release()
	require.NoError(t, zktest.Receive(t, left))
	require.Empty(t, o.sees())
}

func TestJoinSurvivesALostReplyAndACancelledOneLeavesNothing(t *testing.T) {
	env := zktest.New(t)
	o, client := observe(t, env), env.Client()
	lost := client.LoseReply(faults.Creates(path + "/a"))
	join(t, client, "a", "")
	zktest.Receive(t, lost)

	held := client.HoldRequest(faults.Creates(path + "/b"))
	ctx, cancel := context.WithCancel(t.Context())
	failed := zktest.Go(func() error {
		_, err := group.New(client, path).Join(ctx, "b", nil)
		return err
	})
	zktest.Receive(t, held.Arrived())
	cancel()
	require.ErrorIs(t, zktest.Receive(t, failed), context.Canceled)
	held.Release()
	join(t, client, "c", "") // behind b's create
	zktest.EventuallyEqual(t, "a= c=", o.sees)
}

func TestDeleteEndsMembershipsUnlessTheGroupIsPermanent(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	o, client := observe(t, env), env.DirectClient()
	a := join(t, client, "a", "")
	require.NoError(t, o.Delete(ctx))
	zktest.Receive(t, a.Context().Done())
	require.ErrorIs(t, context.Cause(a.Context()), group.ErrDeleted)
	require.Empty(t, env.Children("/app"))
	require.NoError(t, o.Delete(ctx))

	b := join(t, client, "b", "", group.Permanent())
	require.NoError(t, o.Delete(ctx))
	zktest.EventuallyEqual(t, "b=", o.sees)
	client.Close()
	zktest.Receive(t, b.Context().Done())
	require.ErrorIs(t, context.Cause(b.Context()), zkrecipes.ErrClosed)
}

func TestComesBackOnAServerThatLostItsState(t *testing.T) {
	env := zktest.NewEmbedded(t, embedded.WithZxidsFromZero())
	join(t, env.DirectClient(zkrecipes.WithSessionTimeout(time.Second)), "a", "1")
	env.Server.RestartEmpty()
	zktest.EventuallyEqual(t, "a=1", observe(t, env).sees)
}

func TestMembersEndUpAsTheyWishUnderFaults(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	o, client := observe(t, env), env.Client()
	stays := join(t, client, "stays", "")
	stop := zktest.Chaos{Seed: 1, Every: 8 * time.Millisecond}.Start(t, client)
	for i := range 60 {
		guest := join(t, client, "guest", "")
		require.NoError(t, stays.Update(ctx, fmt.Append(nil, i)))
		require.NoError(t, guest.Leave(ctx))
	}
	stop()
	zktest.EventuallyEqual(t, "stays=59", o.sees)
}

func TestWatchReportsWhatItCannotRead(t *testing.T) {
	for state := range group.New(zktest.New(t).DirectClient(), "workers").Watch(zktest.Context(t)) {
		require.ErrorIs(t, state.Err, zkrecipes.ErrInvalidPath)
		return
	}
	t.Fatal("the stream ended without a reason")
}
