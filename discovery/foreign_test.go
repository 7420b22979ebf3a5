package discovery_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/discovery"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
)

func store(t *testing.T, client *zktest.Direct, node, record string) {
	t.Helper()
	_, err := client.Create(zktest.Context(t), base+"/"+node, []byte(record), zkrecipes.WithParents())
	require.NoError(t, err)
}

// foreignRecords gives each record's address, or "off" if it is disabled.
var foreignRecords = map[string]string{
	`{"address":"h","port":8082,"sslPort":-1}`:                                                        "h:8082",
	`{"address":"h","port":-1,"sslPort":8282}`:                                                        "h:8282",
	`{"address":"h","port":"80","sslPort":"","registrationTimeUTC":"12","id":7}`:                      "h:80",
	`{"address":"h","port":80.0,"sslPort":70000,"enabled":"true"} trailing`:                           "h:80",
	`{"address":"h","port":80,"weight":"heavy","metadata":[1],"payload":{"metadata":7},"enabled":1}`:  "h:80",
	`{"address":"h:81","weight":1e12}`:                                                                "h:81",
	`{"address":"h","port":80,"payload":{"metadata":{"instance_status":"up"}}}`:                       "h:80",
	`{"address":"h","port":80,"payload":{"metadata":{"instance_status":"OUT_OF_SERVICE","zone":17}}}`: "off",
	`{"address":"h","port":80,"payload":{"metadata":{"instance_status":"DOWN"}}}`:                     "off",
	`{"address":"h","port":80,"enabled":"false"}`:                                                     "off",
	`{"address":"h","port":80,"enabled":0}`:                                                           "off",
	`{"address":"h","port":80,"enabled":null}`:                                                        "off",
}

func TestReadsWhatCuratorReads(t *testing.T) {
	client, ctx := zktest.New(t).DirectClient(), zktest.Context(t)
	service := open(t, client)
	for record, want := range foreignRecords {
		store(t, client, "svc/a", record)
		require.NoError(t, service.Sync(ctx))
		require.NoError(t, service.Get().Err, record)
		require.Len(t, service.Get().Instances, 1, record)
		got := "off"
		if picked, err := discovery.WeightedRandom(service).Pick(); err == nil {
			got = picked.HostPort()
		}
		require.Equal(t, want, got, record)
		require.NoError(t, client.Delete(ctx, base+"/svc/a", zkrecipes.AnyVersion))
	}
}

func TestWhatIsLeftOutIsReported(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.DirectClient()
	service := open(t, client)
	expect := func(cause string) {
		t.Helper()
		require.NoError(t, service.Sync(ctx))
		_, listErr := discovery.New(client, base).Instances(ctx, "svc")
		_, pickErr := discovery.RoundRobin(service).Pick()
		require.ErrorIs(t, pickErr, discovery.ErrNoInstances)
		for _, err := range []error{service.Get().Err, listErr, pickErr} {
			require.ErrorIs(t, err, discovery.ErrIncomplete)
			require.ErrorContains(t, err, cause)
		}
	}
	store(t, client, "svc/bad", `{"port":80}`)
	expect(`svc/bad" is left out: the record has no address`)
	require.NoError(t, client.Delete(ctx, base+"/svc/bad", zkrecipes.AnyVersion))
	require.NoError(t, service.Sync(ctx))
	require.NoError(t, service.Get().Err)
	register(t, env.DirectClient(zkrecipes.WithDigest("owner", "secret")), instance("closed"))
	expect(`svc/closed" is left out: permission denied`)
	names, err := discovery.New(client, base).Services(ctx)
	require.ErrorIs(t, err, discovery.ErrIncomplete)
	require.Equal(t, []string{"svc"}, names)
}

func TestAnOperatorsDrainOutlastsUpdatesAndSessions(t *testing.T) {
	for name, edit := range map[string]struct{ from, off, on string }{
		"enabled": {`"name"`, `"enabled":false,"name"`, `"enabled":true,"name"`},
		"Spring":  {`"UP"`, `"OUT_OF_SERVICE"`, `"UP"`},
	} {
		t.Run(name, func(t *testing.T) {
			env, ctx := zktest.New(t), zktest.Context(t)
			provider, operator := env.Client(), env.DirectClient()
			own := instance("a")
			own.Payload = json.RawMessage(`{"metadata":{"instance_status":"UP"}}`)
			a, service := register(t, provider, own), open(t, operator)
			original, _, err := operator.Get(ctx, base+"/svc/a")
			require.NoError(t, err)
			write := func(record string) {
				_, err := operator.Set(ctx, base+"/svc/a", []byte(record), zkrecipes.AnyVersion)
				require.NoError(t, err)
			}
			updateAndExpect := func(disabled bool) {
				t.Helper()
				own.Port++
				require.NoError(t, a.Update(ctx, own))
				await(t, service, "a@"+own.HostPort())
				require.Equal(t, disabled, service.Get().Instances[0].Disabled)
				require.Equal(t, disabled, a.Drained())
			}
			write(strings.Replace(string(original), edit.from, edit.off, 1))
			updateAndExpect(true)
			write("a slip of the hand")
			updateAndExpect(true)
			provider.Expire()
			updateAndExpect(true)
			write(strings.Replace(string(original), edit.from, edit.on, 1))
			updateAndExpect(false)
		})
	}
}

func TestAnInstanceThatDisabledItselfCanEnableItself(t *testing.T) {
	client, ctx := zktest.New(t).DirectClient(), zktest.Context(t)
	own := instance("a")
	own.Disabled = true
	a := register(t, client, own)
	_, err := client.Set(ctx, base+"/svc/a", []byte(`{"address":"edited","enabled":false}`), zkrecipes.AnyVersion)
	require.NoError(t, err)
	require.NoError(t, a.Update(ctx, instance("a")))
	require.False(t, open(t, client).Get().Instances[0].Disabled)
}

func TestNestedServicesAreFoundWhereCuratorAndLayout1KeepThem(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.DirectClient()
	registry := discovery.New(client, base)
	store(t, client, "shop/cart/curator", `{"address":"h","port":1}`)
	store(t, client, "only/a/path/x", `{"address":"h","port":1}`)
	for _, name := range []string{"shop", "shop/cart", "50%"} {
		register(t, client, discovery.Instance{Name: name, ID: "ours", Address: "h", Port: 2})
	}
	require.Equal(t, []string{"curator", "ours"}, env.Children(base+"/shop/cart"))
	require.Equal(t, []string{"ours"}, env.Children(base+"/50%"))

	cart, err := registry.Open(ctx, "shop/cart")
	require.NoError(t, err)
	defer cart.Close()
	store(t, client, "shop%2Fcart/layout1", `{"address":"h","port":3}`)
	await(t, cart, "curator@h:1 layout1@h:3 ours@h:2")
	found, err := registry.Instances(ctx, "shop/cart")
	require.NoError(t, err)
	require.Equal(t, cart.Get().Instances, found)

	found, err = registry.Instances(ctx, "shop")
	require.NoError(t, err, "cart is no bad record")
	require.Len(t, found, 1)
	names, err := registry.Services(ctx)
	require.NoError(t, err)
	require.Equal(t, []string{"50%", "only/a/path", "shop", "shop/cart"}, names)
}

func TestAnInstanceIsAlsoListedInLayout1sDirectoryWhileThatExists(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.DirectClient()
	registry, ours := discovery.New(client, base), discovery.Instance{Name: "shop/cart", ID: "ours", Address: "h", Port: 2}
	const old = base + "/shop%2Fcart"
	copied := func(text string) func() bool {
		return func() bool {
			data, _, _ := client.Get(ctx, old+"/ours")
			return strings.Contains(string(data), text)
		}
	}
	require.NoError(t, register(t, client, ours).Deregister(ctx))
	require.Equal(t, []string{"shop"}, env.Children(base))

	store(t, client, "shop%2Fcart/layout1", `{"address":"h","port":3}`)
	require.NoError(t, register(t, client, ours).Deregister(ctx))
	require.Equal(t, []string{"layout1"}, env.Children(old))
	registration := register(t, client, ours)
	require.Equal(t, []string{"layout1", "ours"}, env.Children(old))
	ours.Port = 4
	require.NoError(t, registration.Update(ctx, ours))
	require.True(t, copied(`"port":4`)())

	cart, err := registry.Open(ctx, "shop/cart")
	require.NoError(t, err)
	defer cart.Close()
	await(t, cart, "layout1@h:3 ours@h:4")
	found, err := registry.Instances(ctx, "shop/cart")
	require.NoError(t, err)
	require.Equal(t, cart.Get().Instances, found)

	_, err = client.Set(ctx, base+"/shop/cart/ours", []byte(`{"enabled":false}`), zkrecipes.AnyVersion)
	require.NoError(t, err)
	zktest.Eventually(t, copied(`"enabled":false`), "the drain to reach the copy")

	_, err = client.Transact(ctx, zkrecipes.DeleteOp(old+"/layout1", zkrecipes.AnyVersion),
		zkrecipes.DeleteOp(old+"/ours", zkrecipes.AnyVersion), zkrecipes.DeleteOp(old, zkrecipes.AnyVersion))
	require.NoError(t, err)
	require.NoError(t, registration.Update(ctx, ours))
	require.Equal(t, []string{"shop"}, env.Children(base))
}
