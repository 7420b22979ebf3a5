package partition_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/lock"
	"github.com/zkrecipes/zkrecipes/partition"
)

func TestPartsWaitForTheGracePeriodAndNoLonger(t *testing.T) {
	simulate(t, 12, func(t *testing.T, s simulation) {
		grace := partition.WithGrace(time.Minute)
		stops := map[string]func(){}
		for _, name := range []string{"a", "b", "c"} {
			stops[name] = s.start(s.connect(), name, grace)
			time.Sleep(time.Second)
		}
		stops["c"]()
		s.expect(30*time.Second, "[4 4]")
		state, err := partition.Read(t.Context(), s.connect(), path)
		require.NoError(t, err)
		require.False(t, state.Settled())
		require.Zero(t, state.Members[2].Processes)
		require.WithinDuration(t, time.Now().Add(30*time.Second), state.Members[2].Until, time.Second)

		// The period goes on although all who saw it begin restart.
		s.take()
		for _, name := range []string{"a", "b"} {
			stops[name]()
		}
		for _, name := range []string{"a", "b"} {
			s.start(s.connect(), name, grace)
		}
		s.expect(29*time.Second, "[4 4]")
		_, moves := s.take()
		require.Zero(t, moves)
		s.expect(2*time.Second, "[6 6]")
	})
}

func TestACrashedMembersPartsMoveWhenItsSessionEnds(t *testing.T) {
	simulate(t, 12, func(_ *testing.T, s simulation) {
		oldest := s.connect()
		s.start(oldest, "a")
		time.Sleep(time.Second)
		s.start(s.connect(), "b")
		s.expect(time.Second, "[6 6]")
		oldest.Link.Blackhole()
		s.start(s.connect(), "c")
		s.expect(time.Second, "[2 4 6]") // the newcomer does not wait for the oldest
		s.expect(2*zktest.SessionTimeout, "[6 6]")
		oldest.Link.Heal()
		s.expect(2*zktest.SessionTimeout, "[4 4 4]")
	})
}

func TestTwoProcessesOfOneNameAreOneMember(t *testing.T) {
	simulate(t, 8, func(t *testing.T, s simulation) {
		stopOld := s.start(s.connect(), "a")
		s.start(s.connect(), "b")
		s.expect(time.Second, "[4 4]")
		s.take()
		s.start(s.connect(), "a")
		s.expect(time.Minute, "[4 4]")
		starts, _ := s.take()
		require.Zero(t, starts)
		stopOld()
		s.expect(10*roundTrip, "[4 4]")
		starts, moves := s.take()
		require.Equal(t, [2]int{4, 0}, [2]int{starts, moves})
	})
}

func TestTheFleetRepairsWhatAnOperatorDoes(t *testing.T) {
	simulate(t, 6, func(t *testing.T, s simulation) {
		ctx, operator := t.Context(), s.connect()
		s.windDown = 10 * roundTrip
		s.start(s.connect(), "a")
		s.start(s.connect(), "b")
		s.expect(time.Second, "[3 3]")

		s.take()
		require.NoError(t, operator.Delete(ctx, path+"/plan", zkrecipes.AnyVersion))
		s.expect(time.Second, "[3 3]")
		starts, _ := s.take()
		require.Zero(t, starts, "a deleted plan is restored as it was")

		edited := "\ufeff" + `{"recipe":"partition","format":1,"parts":6,"members":{"a":{"parts":[0,0,1,2,3,9,-1]},"b":{"parts":[0,1,2,3]},"x":{"parts":[5]}}}` + "\r\n"
		_, err := operator.Set(ctx, path+"/plan", []byte(edited), zkrecipes.AnyVersion)
		require.NoError(t, err)
		s.expect(time.Second, "[3 3]")

		require.NoError(t, operator.DeleteAll(ctx, path+"/members"))
		s.expect(time.Second, "[3 3]")
		state, err := partition.Read(ctx, operator, path)
		require.NoError(t, err)
		require.True(t, state.Settled())
		require.Equal(t, []partition.Member{{Name: "a", Processes: 1}, {Name: "b", Processes: 1}}, state.Members)
	})
}

func TestTheFleetComesBackAfterItsPathIsDeleted(t *testing.T) {
	simulate(t, 6, func(t *testing.T, s simulation) {
		operator := s.connect()
		s.start(s.connect(), "a", partition.WithGrace(time.Minute))
		s.expect(time.Second, "[6]")
		s.take()
		var deletes []zkrecipes.Op
		var visit func(string)
		visit = func(dir string) {
			results, err := operator.Read(t.Context(), zkrecipes.ChildrenQuery(dir))
			require.NoError(t, err)
			for _, name := range results[0].Children {
				visit(dir + "/" + name)
			}
			deletes = append(deletes, zkrecipes.DeleteOp(dir, zkrecipes.AnyVersion))
		}
		visit(path)
		_, err := operator.Transact(t.Context(), deletes...)
		require.NoError(t, err)
		s.expect(time.Second, "[6]")
		starts, _ := s.take()
		require.Equal(t, 6, starts)
	})
}

func TestPartsHaveOneOwnerWhileMembersComeAndGoUnderFaults(t *testing.T) {
	env, f := zktest.New(t), newFleet(t, 12)
	f.windDown = time.Millisecond
	clients := []*zktest.Client{env.Client(), env.Client(), env.Client()}
	calm := zktest.Chaos{Seed: 1, NoExpiry: true}.Start(t, clients...)
	stops := []func(){func() {}, func() {}, func() {}}
	for round := range 12 {
		stops[round%3]()
		stops[round%3] = f.start(clients[round%3], fmt.Sprint("m", round))
		zktest.EventuallyEqual(t, []string{"[12]", "[6 6]", "[4 4 4]"}[min(round, 2)], f.loads)
	}
	t.Logf("%+v", calm())
}

func TestARevokedPartKeepsItsOwnersNameAndRunsAgain(t *testing.T) {
	simulate(t, 2, func(t *testing.T, s simulation) {
		ctx, operator := t.Context(), s.connect()
		s.windDown = 2 * time.Second
		s.start(s.connect(), "a")
		s.expect(time.Second, "[2]")
		s.take()
		part := lock.New(operator, path+"/parts/0")
		holder, _, err := part.Holder(ctx)
		require.NoError(t, err)
		require.NoError(t, part.Revoke(ctx, holder))
		state, err := partition.Read(ctx, operator, path)
		require.NoError(t, err)
		assert.Equal(t, "a", state.Parts[0].Owner)
		s.expect(time.Minute, "[2]")
		starts, _ := s.take()
		require.Equal(t, 1, starts)
	})
}

func TestALeaversPartsDoNotWaitForACrashedOldestMember(t *testing.T) {
	simulate(t, 12, func(_ *testing.T, s simulation) {
		oldest := s.connect()
		s.start(oldest, "a")
		time.Sleep(time.Second)
		s.start(s.connect(), "b")
		stop := s.start(s.connect(), "c")
		s.expect(time.Second, "[4 4 4]")
		oldest.Link.Blackhole()
		stop()
		s.expect(1500*time.Millisecond, "[4 6]")
		oldest.Link.Heal()
	})
}

func TestARestoredMemberNodeDoesNotTakePartsFromARunningFleet(t *testing.T) {
	simulate(t, 4, func(t *testing.T, s simulation) {
		s.start(s.connect(), "a")
		s.expect(time.Second, "[4]")
		s.take()
		_, err := s.connect().Create(t.Context(), path+"/members/member-0000000000000001-4-0-old-0000000007", nil)
		require.NoError(t, err)
		s.expect(time.Minute, "[4]")
		starts, _ := s.take()
		require.Zero(t, starts)
	})
}
