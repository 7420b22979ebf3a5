package discovery_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/discovery"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
)

func pick(t *testing.T, picker *discovery.Picker) discovery.Pick {
	t.Helper()
	picked, err := picker.Pick()
	require.NoError(t, err)
	return picked
}

func tally(t *testing.T, picker *discovery.Picker, picks int) map[string]int {
	counts := map[string]int{}
	for range picks {
		picked := pick(t, picker)
		counts[picked.ID]++
		picked.Done()
	}
	return counts
}

// fleet is a service with a, b and c of weights 1, 1 and 8, and a disabled instance.
func fleet(t *testing.T) (*discovery.Service, map[string]*discovery.Registration) {
	client := zktest.New(t).DirectClient()
	registrations := map[string]*discovery.Registration{}
	for id, weight := range map[string]int{"a": 0, "b": 1, "c": 8, "off": 100} {
		i := instance(id)
		i.Weight, i.Disabled = weight, id == "off"
		registrations[id] = register(t, client, i)
	}
	return open(t, client), registrations
}

func TestRoundRobinTakesTurns(t *testing.T) {
	service, _ := fleet(t)
	require.Equal(t, map[string]int{"a": 10, "b": 10, "c": 10}, tally(t, discovery.RoundRobin(service), 30))
}

func TestWeightedRandomFollowsTheWeights(t *testing.T) {
	service, _ := fleet(t)
	counts := tally(t, discovery.WeightedRandom(service), 10_000)
	require.Len(t, counts, 3)
	for id, want := range map[string]int{"a": 1000, "b": 1000, "c": 8000} {
		require.InDelta(t, want, counts[id], 400, id) // ten standard deviations
	}
}

func TestFewestInFlightAvoidsTheBusy(t *testing.T) {
	service, registrations := fleet(t)
	picker, ctx := discovery.FewestInFlight(service), zktest.Context(t)
	busy := pick(t, picker)
	require.NoError(t, registrations[busy.ID].Update(ctx, instance(busy.ID)))
	require.NoError(t, service.Sync(ctx))
	want := map[string]int{"a": 5, "b": 5, "c": 5}
	delete(want, busy.ID)
	require.Equal(t, want, tally(t, picker, 10))

	busy.Done()
	busy.Done()
	require.Equal(t, map[string]int{"a": 4, "b": 4, "c": 4}, tally(t, picker, 12))
}

func TestByKeyMovesOnlyTheKeysOfAnInstanceThatLeaves(t *testing.T) {
	service, registrations := fleet(t)
	owners := func() (ids []string) {
		for key := range 3000 {
			picked, err := discovery.ByKey(service).Pick(fmt.Sprint("user-", key))
			require.NoError(t, err)
			ids = append(ids, picked.ID)
		}
		return ids
	}
	before, shares := owners(), map[string]int{}
	require.Equal(t, "[c c a c a c b c c c c a b b c b]", fmt.Sprint(before[:16]), "clients of all releases must agree")
	require.NoError(t, registrations["b"].Deregister(zktest.Context(t)))
	require.NoError(t, service.Sync(zktest.Context(t)))
	for key, owner := range owners() {
		shares[before[key]]++
		require.Equal(t, before[key] == "b", owner != before[key])
	}
	for _, id := range []string{"a", "b", "c"} {
		require.InDelta(t, 1000, shares[id], 100, id)
	}
}

func eachPicker(service *discovery.Service) []func() (discovery.Pick, error) {
	byKey := discovery.ByKey(service)
	return []func() (discovery.Pick, error){
		discovery.RoundRobin(service).Pick, discovery.WeightedRandom(service).Pick, discovery.FewestInFlight(service).Pick,
		func() (discovery.Pick, error) { return byKey.Pick("key") },
	}
}

func TestAPickAllocatesNothing(t *testing.T) {
	service, _ := fleet(t)
	view := service.Filter(func(i discovery.Instance) bool { return i.ID != "a" })
	for _, choose := range append(eachPicker(service), eachPicker(view)...) {
		require.Zero(t, testing.AllocsPerRun(1000, func() {
			picked, _ := choose()
			picked.Done()
		}))
	}
}

func TestAPickFailsWithoutInstances(t *testing.T) {
	for _, choose := range eachPicker(open(t, zktest.New(t).DirectClient())) {
		_, err := choose()
		require.ErrorIs(t, err, discovery.ErrNoInstances)
	}
}
