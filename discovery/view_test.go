package discovery_test

import (
	"fmt"
	"iter"
	"maps"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/discovery"
	"github.com/zkrecipes/zkrecipes/group"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

func inZone(id, zone string) discovery.Instance {
	i := instance(id)
	i.Metadata = map[string]string{"zone": zone}
	return i
}

// requirePicked checks which instances each picker chooses.
func requirePicked(t *testing.T, service *discovery.Service, want string) {
	t.Helper()
	key := 0
	byKey := func() (discovery.Pick, error) {
		key++
		return discovery.ByKey(service).Pick(fmt.Sprint(key))
	}
	for _, choose := range append(eachPicker(service)[:3], byKey) {
		seen := map[string]bool{}
		for range 600 {
			picked, err := choose()
			require.NoError(t, err)
			seen[picked.ID] = true
			picked.Done()
		}
		require.Equal(t, want, strings.Join(slices.Sorted(maps.Keys(seen)), " "))
	}
}

func TestAViewFollowsTheInstancesThatPassItsFilter(t *testing.T) {
	client, ctx := zktest.New(t).DirectClient(), zktest.Context(t)
	a, b := register(t, client, inZone("a", "east")), register(t, client, inZone("b", "west"))
	store(t, client, "svc/spring", `{"address":"h","port":1,"payload":{"metadata":{"zone":"east"}}}`)
	service := open(t, client)
	east := service.Filter(discovery.HasMetadata("zone", "east"))
	require.NoError(t, east.Close())
	next, stop := iter.Pull(east.Changes(ctx))
	defer stop()
	expect := func(want ...string) {
		t.Helper()
		for _, text := range want {
			change, _ := next()
			require.Equal(t, text, strings.TrimSpace(fmt.Sprint(change.Kind, " ", change.Instance.ID, " ", change.Old.ID)))
		}
	}
	expect("added a", "added spring", "synced")
	requirePicked(t, east, "a spring")
	requirePicked(t, east.Filter(func(i discovery.Instance) bool { return i.Payload[0] == '{' }), "spring") // panics for a

	require.NoError(t, b.Update(ctx, inZone("b", "east")))
	expect("added b")
	require.NoError(t, b.Update(ctx, discovery.Instance{Address: "h", Port: 2, Metadata: map[string]string{"zone": "east"}}))
	expect("updated b b")
	require.NoError(t, a.Update(ctx, inZone("a", "west")))
	expect("removed a")
	await(t, east, "b@h:2 spring@h:1")
	requirePicked(t, east, "b spring")
	require.Len(t, service.Get().Instances, 3)

	service.Close()
	expect("stale", "Kind(0)")
	require.ErrorIs(t, east.Get().Err, zkrecipes.ErrClosed)
}

func TestPickersLeaveOutAFailingInstanceForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := zkrecipestest.Connect(t)
		a := register(t, client, instance("a"))
		register(t, client, instance("b"))
		service := open(t, client)
		onlyA := service.Filter(func(i discovery.Instance) bool { return i.ID == "a" })
		fail := func(times int) {
			for range times {
				picked := pick(t, discovery.RoundRobin(onlyA))
				picked.Fail()
				picked.Done()
			}
		}
		fail(2)
		tally(t, discovery.RoundRobin(onlyA), 1)
		fail(2)
		requirePicked(t, service, "a b")
		fail(3)
		require.NoError(t, a.Update(t.Context(), inZone("a", "east")))
		time.Sleep(9 * time.Second)
		requirePicked(t, service, "b")
		time.Sleep(2 * time.Second)
		fail(1)
		requirePicked(t, service, "b")
		requirePicked(t, onlyA, "a") // better than none
		time.Sleep(11 * time.Second)
		requirePicked(t, service, "a b")

		fail(3)
		require.NoError(t, a.Update(t.Context(), discovery.Instance{Address: "elsewhere", Port: 80}))
		synctest.Wait()
		require.Equal(t, 1, tally(t, discovery.RoundRobin(service), 2)["a"])
	})
}

func TestListedSaysWhetherTheInstanceIsKnownToStand(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.Client()
	a := register(t, client, instance("a"))
	require.True(t, a.Listed())
	client.Refuse()
	client.Expire()
	zktest.EventuallyEqual(t, false, a.Listed)
	client.Heal()
	zktest.EventuallyEqual(t, true, a.Listed)
	require.Equal(t, []string{"a"}, env.Children(base+"/svc"))
	require.NoError(t, a.Deregister(ctx))
	require.False(t, a.Listed())
}

func TestBadArgumentsAreNamed(t *testing.T) {
	client, ctx := zkrecipestest.Connect(t), t.Context()
	_, nilOption := discovery.New(client, base).Open(ctx, "svc", nil)
	_, cooldown := discovery.New(client, base).Open(ctx, "svc", discovery.WithCooldown(0, time.Second))
	_, nilConn := discovery.New(nil, base).Register(ctx, instance("a"))
	_, slashes := discovery.New(client, base).Instances(ctx, "//")
	_, metadata := discovery.New(client, base).Register(ctx, inZone("a", "\xff"))
	_, nilService := discovery.RoundRobin(nil).Pick()
	_, nilFilter := discovery.RoundRobin(open(t, client).Filter(nil)).Pick()
	for cause, err := range map[string]error{
		"option is nil": nilOption, "1 failure": cooldown, "connection is nil": nilConn, "no name": slashes,
		"UTF-8": metadata, "service is nil": nilService, "filter is nil": nilFilter,
	} {
		require.ErrorIs(t, err, zkrecipes.ErrInvalidArgument)
		require.ErrorContains(t, err, cause)
	}
}

// follower returns a function that waits for one change, and one that stops.
type follower func(t *testing.T, conn zkrecipes.Conn) (next, stop func())

func pull[T any](stream iter.Seq[T], synced func(T) bool) (next, stop func()) {
	take, stop := iter.Pull(stream)
	for value, ok := take(); ok && !synced(value); {
		value, ok = take()
	}
	return func() { take() }, stop
}

// bytesPerChange counts all that the process allocates, also for the writer and the server.
func bytesPerChange(t *testing.T, members int, follow follower) uint64 {
	const changes = 100
	client, record := zkrecipestest.Connect(t), []byte(`{"address":"h","port":1}`)
	var creates []zkrecipes.Op
	for i := range members {
		creates = append(creates, zkrecipes.CreateOp(fmt.Sprint(base, "/svc/", i), record, zkrecipes.WithParents()))
	}
	_, err := client.Transact(t.Context(), creates...)
	require.NoError(t, err)
	next, stop := follow(t, client)
	defer stop()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for i := range changes / 2 {
		node := fmt.Sprint(base, "/svc/", i*9)
		require.NoError(t, client.Delete(t.Context(), node, zkrecipes.AnyVersion))
		next()
		_, err := client.Create(t.Context(), node, record)
		require.NoError(t, err)
		next()
	}
	runtime.ReadMemStats(&after)
	return (after.TotalAlloc - before.TotalAlloc) / changes
}

func TestTheCostOfAChangeDoesNotGrowWithTheMembership(t *testing.T) {
	for name, follow := range map[string]follower{
		"group": func(t *testing.T, conn zkrecipes.Conn) (next, stop func()) {
			return pull(group.New(conn, base+"/svc").Changes(t.Context()), func(c group.Change) bool { return c.Kind == group.Synced })
		},
		"service with a view and a picker": func(t *testing.T, conn zkrecipes.Conn) (next, stop func()) {
			view := open(t, conn).Filter(func(discovery.Instance) bool { return true })
			picker := discovery.WeightedRandom(view)
			change, stop := pull(view.Changes(t.Context()), func(c discovery.Change) bool { return c.Kind == discovery.Synced })
			return func() {
				change()
				pick(t, picker)
			}, stop
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				small, large := bytesPerChange(t, 500, follow), bytesPerChange(t, 5000, follow)
				t.Logf("%d bytes per change at 500 members, %d at 5,000", small, large)
				require.Less(t, large, 2*small)
			})
		})
	}
}
