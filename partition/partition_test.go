package partition_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/holdtest"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/partition"
)

func idle(ctx context.Context, _ partition.Part) error {
	<-ctx.Done()
	return nil
}

// Processes of one name contend for its one part as for a lock.
func TestHoldsOfOnePart(t *testing.T) {
	holdtest.RunRunner(t, holdtest.Runner{Dir: path + "/parts/0", DataWatches: 1, ChildWatches: 1, Run: func(ctx context.Context, conn zkrecipes.Conn, work func(context.Context, holdtest.Fence) error) error {
		return partition.New(conn, path, 1).Run(ctx, "a", func(ctx context.Context, part partition.Part) error { return work(ctx, part) })
	}})
}

func TestAWrapperThatFailsAtOnceIsNotHammered(t *testing.T) {
	holdtest.Paced(t, func(ctx context.Context, conn zkrecipes.Conn) { _ = partition.New(conn, path, 1).Run(ctx, "a", idle) })
	holdtest.Paced(t, func(ctx context.Context, conn zkrecipes.Conn) {
		for range partition.Watch(ctx, conn, path) {
		}
	})
}

func TestOnlyThePartsThatMustMoveDo(t *testing.T) {
	env, f := zktest.New(t), newFleet(t, 12)
	f.windDown = 20 * time.Millisecond
	var stops []func()
	for i, step := range []struct {
		loads  string
		starts int
	}{{"[12]", 12}, {"[6 6]", 6}, {"[4 4 4]", 4}, {"[3 3 3 3]", 3}, {"[2 2 2 3 3]", 2}} {
		stops = append(stops, f.start(env.Client(), fmt.Sprint("host/", i)))
		zktest.EventuallyEqual(t, step.loads, f.loads)
		starts, _ := f.take()
		require.Equal(t, step.starts, starts)
	}
	stops[0]() // the one that keeps the plan
	zktest.EventuallyEqual(t, "[3 3 3 3]", f.loads)
	starts, _ := f.take()
	require.Equal(t, 3, starts)
	for _, stop := range stops {
		stop()
	}
	zktest.EventuallyEqual(t, 0, env.Ephemerals)
}

func TestAnyoneReadsAndWatchesWhoOwnsWhat(t *testing.T) {
	ctx, env, f := zktest.Context(t), zktest.New(t), newFleet(t, 7)
	reader := env.Client()
	_, err := partition.Read(ctx, reader, path)
	require.ErrorIs(t, err, zkrecipes.ErrNoNode)
	for state, err := range partition.Watch(ctx, reader, path) {
		if errors.Is(err, zkrecipes.ErrNoNode) && state.Locate("key").Index == -1 && len(env.Nodes()) == 0 {
			f.start(env.Client(), "a/é")
			f.start(env.Client(), " b\r\n")
		}
		if state.Settled() && len(state.Members) == 2 && state.Parts[0].Owner != state.Parts[6].Owner {
			break
		}
	}
	zktest.EventuallyEqual(t, "[3 4]", f.loads)
	state, err := partition.Read(ctx, reader, path)
	require.NoError(t, err)
	require.Equal(t, []partition.Member{{Name: "a/é", Processes: 1}, {Name: "b", Processes: 1}}, state.Members)
	for index, name := range f.snapshot() {
		require.Equal(t, strings.TrimSpace(name), state.Parts[index].Owner)
	}
	// The XXH64 of "a" is 0xd24ec4f1a98c6e5b. Users' data is sharded by it, so it must never change.
	index, err := partition.New(reader, path, 7).PartOf("a")
	require.NoError(t, err)
	require.Equal(t, 0xd24ec4f1a98c6e5b%7, index)
	require.Equal(t, state.Parts[index], state.Locate("a"))
}

func TestAMemberWithAnotherNumberOfPartsFailsAlone(t *testing.T) {
	ctx, env, f := zktest.Context(t), zktest.New(t), newFleet(t, 4)
	stop := f.start(env.Client(), "a")
	zktest.EventuallyEqual(t, "[4]", f.loads)
	other := partition.New(env.Client(), path, 5, partition.WithGrace(time.Hour))
	err := other.Run(ctx, "b", idle)
	require.ErrorIs(t, err, partition.ErrMismatch)
	require.ErrorContains(t, err, "has 5 parts, but the path has 4")
	starts, _ := f.take()
	require.Equal(t, 4, starts)
	require.Equal(t, "[4]", f.loads())
	stop()
	require.ErrorIs(t, other.Run(ctx, "b", idle), partition.ErrMismatch)
}

func TestWhatIsNoPlanOfOursIsRefusedAndKept(t *testing.T) {
	ctx, client := zktest.Context(t), zktest.New(t).Client()
	for i, data := range []string{
		"", "my notes", `{"parts":4}`, `{"recipe":"partition","format":2,"parts":4}`,
		`{"recipe":"partition","format":1,"parts":-4}`, `{"recipe":"partition","format":1,"parts":4,"members":7}`,
	} {
		dir := fmt.Sprint(path, i)
		_, err := client.Create(ctx, dir+"/plan", []byte(data), zkrecipes.WithParents())
		require.NoError(t, err)
		err = partition.New(client, dir, 4).Run(ctx, "a", idle)
		require.ErrorIs(t, err, partition.ErrMismatch)
		require.ErrorContains(t, err, dir+"/plan")
		_, err = partition.Read(ctx, client, dir)
		require.ErrorIs(t, err, partition.ErrMismatch)
		kept, _, err := client.Get(ctx, dir+"/plan")
		require.NoError(t, err)
		require.Equal(t, data, string(kept))
	}
}

func TestARestoredMemberNodeIsRefused(t *testing.T) {
	ctx, client := zktest.Context(t), zktest.New(t).Client()
	ghost := path + "/members/member-0000000000000001-4-0-old-0000000000"
	_, err := client.Create(ctx, ghost, nil, zkrecipes.WithParents())
	require.NoError(t, err)
	err = partition.New(client, path, 4).Run(ctx, "a", idle)
	require.ErrorIs(t, err, partition.ErrMismatch)
	require.ErrorContains(t, err, ghost)
}

func TestBadArgumentsAreRefusedBeforeAnythingIsSent(t *testing.T) {
	ctx, env := zktest.Context(t), zktest.New(t)
	client := env.Client()
	good := partition.New(client, path, 4)
	for cause, err := range map[string]error{
		"not 0":             partition.New(client, path, 0).Run(ctx, "a", idle),
		"not 16385":         partition.New(client, path, partition.MaxParts+1).Run(ctx, "a", idle),
		"negative":          partition.New(client, path, 4, partition.WithGrace(-1)).Run(ctx, "a", idle),
		"option is nil":     partition.New(client, path, 4, nil).Run(ctx, "a", idle),
		"connection is nil": partition.New(nil, path, 4).Run(ctx, "a", idle),
		"function is nil":   good.Run(ctx, "a", nil),
		`not ""`:            good.Run(ctx, " ", idle),
		"255 bytes":         good.Run(ctx, strings.Repeat("x", 256), idle),
		"UTF-8":             good.Run(ctx, "\xff", idle),
	} {
		require.ErrorIs(t, err, zkrecipes.ErrInvalidArgument)
		require.ErrorContains(t, err, cause)
	}
	require.ErrorIs(t, partition.New(client, "", 4).Run(ctx, "a", idle), zkrecipes.ErrInvalidPath)
	_, err := partition.New(client, path, 0).PartOf("key")
	require.ErrorIs(t, err, zkrecipes.ErrInvalidArgument)
	_, err = partition.Read(ctx, nil, path)
	require.ErrorIs(t, err, zkrecipes.ErrInvalidArgument)
	for _, err = range partition.Watch(ctx, nil, path) {
	}
	require.ErrorIs(t, err, zkrecipes.ErrInvalidArgument)
	require.Empty(t, env.Nodes())
}

func TestAFullFleetRefusesAnother(t *testing.T) {
	simulate(t, 1, func(t *testing.T, s simulation) {
		client := s.connect()
		join := zkrecipes.CreateOp(path+"/members/member-1-1-0-x-", nil, zkrecipes.WithMode(zkrecipes.EphemeralSequential), zkrecipes.WithParents())
		for range partition.MaxMembers {
			_, err := client.Transact(t.Context(), join)
			require.NoError(t, err)
		}
		require.ErrorIs(t, partition.New(client, path, 1).Run(t.Context(), "a", idle), zkrecipes.ErrTooLarge)
	})
}

func TestAFunctionThatReturnsEarlyRunsAgainAlone(t *testing.T) {
	simulate(t, 3, func(t *testing.T, s simulation) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var calls [3]atomic.Int32
		err := partition.New(s.connect(), path, 3).Run(ctx, "a", func(ctx context.Context, part partition.Part) error {
			calls[part.Index].Add(1)
			if part.Index == 0 {
				return idle(ctx, part)
			}
			return []error{1: nil, 2: zkrecipes.ErrClosed}[part.Index]
		})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.EqualValues(t, 1, calls[0].Load())
		require.InDelta(t, 15, calls[1].Load(), 7)
		require.InDelta(t, 15, calls[2].Load(), 7)
	})
}

func TestAGuardStandsWhileAMovedPartWindsDown(t *testing.T) {
	simulate(t, 2, func(t *testing.T, s simulation) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		client, moved := s.connect(), make(chan partition.Part, 2)
		done := zktest.Go(func() error {
			return partition.New(client, path, 2).Run(ctx, "a", func(held context.Context, part partition.Part) error {
				<-held.Done()
				time.Sleep(20 * time.Second)
				_, err := client.Transact(context.Background(), part.Guard())
				assert.NoError(t, err)
				moved <- part
				return nil
			})
		})
		time.Sleep(time.Second)
		s.start(s.connect(), "b")
		s.expect(19*time.Second, "[]")
		s.expect(2*time.Second, "[1]")
		_, err := client.Transact(ctx, (<-moved).Guard())
		require.ErrorIs(t, err, zkrecipes.ErrLost)
		<-done
		require.Len(t, moved, 1, "Run waits for its functions")
	})
}
