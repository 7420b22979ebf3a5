package barrier_test

import (
	"context"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/barrier"
	"github.com/zkrecipes/zkrecipes/embedded"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/holdtest"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
)

type member struct {
	*barrier.Double
	client  *zktest.Client
	entered <-chan error
}

func newMember(env *zktest.Env, size int) *member {
	client := env.Client()
	return &member{Double: barrier.NewDouble(client, path, size), client: client}
}

// inLine counts the members' own nodes.
func inLine(env *zktest.Env) func() int {
	return func() int {
		return len(slices.DeleteFunc(env.Children(path), func(name string) bool { return strings.HasPrefix(name, "member-tally-") }))
	}
}

// arrive starts to enter, and returns once the member stands in line.
func (m *member) arrive(t *testing.T, env *zktest.Env) *member {
	t.Helper()
	before := inLine(env)()
	m.entered = start(zktest.Context(t), m.Enter)
	zktest.EventuallyEqual(t, before+1, inLine(env))
	return m
}

func fullRound(t *testing.T, env *zktest.Env) (a, b *member) {
	t.Helper()
	a, b = newMember(env, 2).arrive(t, env), newMember(env, 2).arrive(t, env)
	succeed(t, a.entered, b.entered)
	return a, b
}

func TestALoneMemberWaitsThroughCutsAndExpiry(t *testing.T) {
	env := zktest.New(t)
	a := newMember(env, 3).arrive(t, env)
	disturb(t, a.client, a.entered)
	zktest.EventuallyEqual(t, 1, env.Ephemerals)
	b := newMember(env, 3).arrive(t, env)
	zktest.Silent(t, a.entered, moment)
	succeed(t, newMember(env, 3).arrive(t, env).entered, a.entered, b.entered)
}

func TestASurplusMemberWaitsForTheNextRound(t *testing.T) {
	ctx, env := zktest.Context(t), zktest.New(t)
	a, b := fullRound(t, env)
	surplus := newMember(env, 2).arrive(t, env)
	require.ErrorIs(t, briefly(t, a.Leave), context.DeadlineExceeded)
	succeed(t, start(ctx, a.Leave), start(ctx, b.Leave))
	zktest.Silent(t, surplus.entered, moment)

	succeed(t, a.arrive(t, env).entered, surplus.entered)
	succeed(t, start(ctx, a.Leave), start(ctx, surplus.Leave))
	require.ErrorIs(t, briefly(t, b.Enter), context.DeadlineExceeded)
	zktest.EventuallyEqual(t, 0, env.Ephemerals)
	zktest.EventuallyEqual(t, 0, env.Watches)
	env.SweepContainers(path)
}

func TestRoundsInsideTogetherLeaveSeparately(t *testing.T) {
	ctx, env := zktest.Context(t), zktest.New(t)
	a, b := fullRound(t, env)
	c, d := fullRound(t, env)
	leaving := start(ctx, a.Leave)
	succeed(t, start(ctx, c.Leave), start(ctx, d.Leave))
	zktest.Silent(t, leaving, moment)
	succeed(t, start(ctx, b.Leave), leaving)
}

func TestAMemberThatDiesInsideBreaksTheRound(t *testing.T) {
	ctx, env := zktest.Context(t), zktest.New(t)
	a, b := fullRound(t, env)
	leaving := start(ctx, a.Leave)
	zktest.EventuallyEqual(t, 1, inLine(env))
	disturb(t, a.client, leaving)
	b.client.Expire()
	require.ErrorIs(t, zktest.Receive(t, leaving), barrier.ErrBroken)
	require.ErrorIs(t, b.Leave(ctx), zkrecipes.ErrLost)
	succeed(t, start(ctx, a.Enter), start(ctx, b.Enter))
}

func TestTheNextInLineStandsInForADeadAdmitter(t *testing.T) {
	env := zktest.New(t)
	a, admitter := newMember(env, 2).arrive(t, env), newMember(env, 2)
	held := admitter.client.HoldRequest(faults.Sets(path))
	admitter.arrive(t, env)
	zktest.Receive(t, held.Arrived())
	c := newMember(env, 2).arrive(t, env)
	zktest.Silent(t, c.entered, moment)
	admitter.client.Refuse()
	admitter.client.Expire()
	succeed(t, a.entered, c.entered)
}

func TestADeadWaiterDoesNotCount(t *testing.T) {
	env := zktest.New(t)
	dead, b := newMember(env, 2).arrive(t, env), newMember(env, 2)
	held := b.client.HoldRequest(faults.Sets(path))
	b.arrive(t, env)
	zktest.Receive(t, held.Arrived())
	dead.client.Refuse()
	dead.client.Expire()
	held.Release()
	zktest.Silent(t, b.entered, moment)
	succeed(t, newMember(env, 2).arrive(t, env).entered, b.entered)
}

func TestASlowLeaverIgnoresARecreatedDirectory(t *testing.T) {
	ctx, env := zktest.Context(t), zktest.New(t)
	slow, b := fullRound(t, env)
	held := slow.client.HoldRequest(faults.Lists(path))
	leaving := start(ctx, slow.Leave)
	zktest.Receive(t, held.Arrived())
	require.NoError(t, b.Leave(ctx))
	require.NoError(t, b.client.DeleteAll(ctx, path))
	fullRound(t, env)
	held.Release()
	require.ErrorContains(t, zktest.Receive(t, leaving), "the count of those who left is gone")
}

func TestMisuseIsRefused(t *testing.T) {
	ctx, env := zktest.Context(t), zktest.New(t)
	a := newMember(env, 2)
	require.ErrorIs(t, a.Leave(ctx), barrier.ErrNotEntered)
	a.arrive(t, env)
	require.ErrorIs(t, a.Enter(ctx), barrier.ErrEntered)
	for size, want := range map[int]error{
		1: barrier.ErrMismatch, 3: barrier.ErrMismatch, 0: zkrecipes.ErrInvalidArgument, barrier.MaxSize + 1: zkrecipes.ErrInvalidArgument,
	} {
		require.ErrorIs(t, barrier.NewDouble(a.client, path, size).Enter(ctx), want)
	}
	require.ErrorIs(t, barrier.NewDouble(a.client, "", 1).Enter(ctx), zkrecipes.ErrInvalidPath)
	_, err := a.client.Create(ctx, path+"/notes", nil)
	require.NoError(t, err)
	zktest.Silent(t, a.entered, moment)
	succeed(t, start(ctx, newMember(env, 2).Enter), a.entered)
	require.ErrorIs(t, a.Enter(ctx), barrier.ErrEntered)
}

func TestRoundsStayInStepUnderCutsAndLostReplies(t *testing.T) {
	const size, rounds = 6, 40
	ctx, env := zktest.Context(t), zktest.New(t)
	clients := []*zktest.Client{env.Client(), env.Client(), env.Client()}
	stop := zktest.Chaos{Seed: 2, Every: 5 * time.Millisecond, NoExpiry: true}.Start(t, clients...)
	var arrived, finished atomic.Int64
	var members sync.WaitGroup
	for i := range size {
		members.Go(func() {
			m := barrier.NewDouble(clients[i%len(clients)], path, size)
			for due := int64(size); due <= size*rounds && !t.Failed(); due += size {
				arrived.Add(1)
				assert.NoError(t, m.Enter(ctx))
				assert.Equal(t, due, arrived.Load())
				finished.Add(1)
				assert.NoError(t, m.Leave(ctx))
				assert.Equal(t, due, finished.Load())
			}
		})
	}
	members.Wait()
	require.NotZero(t, stop())
	zktest.EventuallyEqual(t, 0, env.Ephemerals)
	require.Less(t, len(env.Children(path)), rounds/2, "tallies pile up")
}

func TestACrowdPassesInRounds(t *testing.T) {
	ctx, env := zktest.Context(t), zktest.New(t)
	clients := []*zktest.Client{env.Client(), env.Client()}
	passed := make(chan error, 101)
	for i := range cap(passed) {
		m := barrier.NewDouble(clients[i%2], path, 5)
		go func() { passed <- m.Enter(ctx) }()
	}
	for range 100 {
		succeed(t, passed)
	}
	zktest.Silent(t, passed, moment)
}

func TestWorksPastTheLastSequenceNumber(t *testing.T) {
	for _, options := range [][]embedded.Option{nil, {embedded.WithWrappingSequence()}} {
		ctx, env := zktest.Context(t), zktest.NewEmbedded(t, options...)
		a, b := fullRound(t, env)
		waiting := newMember(env, 2).arrive(t, env)
		require.NoError(t, env.Server.SetSequence(env.Path(path), math.MaxInt32))
		late := start(ctx, newMember(env, 2).Enter)
		zktest.Silent(t, late, moment)
		succeed(t, start(ctx, a.Leave), start(ctx, b.Leave), waiting.entered, late)

		_, err := a.client.Set(ctx, path, []byte("mine"), zkrecipes.AnyVersion)
		require.NoError(t, err)
		require.NoError(t, env.Server.SetSequence(env.Path(path), math.MaxInt32))
		require.ErrorIs(t, a.Enter(ctx), zkrecipes.ErrExhausted)
	}
}

func TestTheLargestRoundFitsOneTransaction(t *testing.T) {
	if os.Getenv("ZKRECIPES_TEST_FULL") != "1" {
		t.Skip("runs when ZKRECIPES_TEST_FULL=1")
	}
	env := zktest.New(t)
	client, longPath := env.DirectClient(), "/"+strings.Repeat("p", 149-len(env.Root))
	var members sync.WaitGroup
	ctx := zktest.Context(t)
	for range barrier.MaxSize {
		members.Go(func() {
			m := barrier.NewDouble(client, longPath, barrier.MaxSize)
			if assert.NoError(t, m.Enter(ctx)) {
				assert.NoError(t, m.Leave(ctx))
			}
		})
	}
	members.Wait()
}

func TestAWrapperThatFailsAtOnceIsNotHammered(t *testing.T) {
	holdtest.Paced(t, func(ctx context.Context, conn zkrecipes.Conn) { _ = barrier.NewDouble(conn, path, 1).Enter(ctx) })
}

func TestAMemberThatIsCutOffStopsBeforeTheOthersGoOn(t *testing.T) {
	ctx, env := zktest.Context(t), zktest.New(t)
	client := env.Client(zkrecipes.WithSessionTimeout(holdtest.ShortTimeout))
	cutOff := &member{Double: barrier.NewDouble(client, path, 2), client: client}
	require.Error(t, cutOff.Context().Err())
	other := newMember(env, 2).arrive(t, env)
	succeed(t, cutOff.arrive(t, env).entered, other.entered)
	inside := cutOff.Context()
	require.NoError(t, inside.Err())
	client.Blackhole()
	require.ErrorIs(t, other.Leave(ctx), barrier.ErrBroken)
	require.Equal(t, zkrecipes.ErrLost, context.Cause(inside))
}

func TestAMemberThatLeftAndExitedHasFinished(t *testing.T) {
	ctx, env := zktest.Context(t), zktest.New(t)
	early, late := fullRound(t, env)
	zktest.EventuallyEqual(t, 4, env.Ephemerals) // both have pinned the tally
	require.ErrorIs(t, briefly(t, early.Leave), context.DeadlineExceeded)
	zktest.EventuallyEqual(t, 1, inLine(env))
	require.NoError(t, early.client.Close())
	if !env.Real() {
		env.Server.SweepContainers()
	}
	inside := late.Context()
	require.NoError(t, late.Leave(ctx))
	require.Equal(t, context.Canceled, context.Cause(inside))
	env.SweepContainers(path)
}

func TestAPersistentNodeIsNoMember(t *testing.T) {
	for _, size := range []int{2, 3} {
		ctx, client := zktest.Context(t), zktest.New(t).Client()
		stale, err := client.Create(ctx, fmt.Sprintf("%s/member-%d-01000005d10e0001-", path, size), nil,
			zkrecipes.WithParents(), zkrecipes.WithMode(zkrecipes.PersistentSequential))
		require.NoError(t, err)
		err = barrier.NewDouble(client, path, size).Enter(ctx)
		require.ErrorIs(t, err, barrier.ErrMismatch)
		require.ErrorContains(t, err, stale)
	}
}

// A member of layout 1 has no suffix, reads and writes two numbers, and leaves by a plain delete.
func TestARoundMayHaveMembersOfTheFirstLayout(t *testing.T) {
	for _, oldAdmits := range []bool{false, true} {
		ctx, env := zktest.Context(t), zktest.New(t)
		old, ours := env.Client(), newMember(env, 2)
		if oldAdmits {
			ours.arrive(t, env)
		}
		node, err := old.Create(ctx, path+"/member-2-01000005d10e0001-", nil, zkrecipes.WithParents(), zkrecipes.WithMode(zkrecipes.EphemeralSequential))
		require.NoError(t, err)
		if oldAdmits {
			for _, name := range env.Children(path) {
				_, err = old.Set(ctx, path+"/"+name, []byte("0 1"), 0)
				require.NoError(t, err)
			}
		} else {
			ours.arrive(t, env)
		}
		succeed(t, ours.entered)
		data, _, err := old.Get(ctx, node)
		require.NoError(t, err)
		var first, last int
		_, err = fmt.Sscanf(string(data), "%d %d", &first, &last)
		require.NoError(t, err)
		require.Equal(t, []int{0, 1}, []int{first, last})
		leaving := start(ctx, ours.Leave)
		zktest.Silent(t, leaving, moment)
		require.NoError(t, env.Raw().Delete(env.Path(node), -1))
		succeed(t, leaving)
	}
}

func TestAMemberThatStopsWaitingLeavesNothingOnceTheOthersAreOut(t *testing.T) {
	ctx, env := zktest.Context(t), zktest.New(t)
	impatient, other := fullRound(t, env)
	require.ErrorIs(t, briefly(t, impatient.Leave), context.DeadlineExceeded)
	require.NoError(t, other.Leave(ctx))
	zktest.EventuallyEqual(t, 0, env.Ephemerals)
	env.SweepContainers(path)
	require.NoError(t, impatient.Leave(ctx), "it has kept the outcome")
}
