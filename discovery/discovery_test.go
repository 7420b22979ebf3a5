package discovery_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/discovery"
	"github.com/zkrecipes/zkrecipes/group"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
)

func TestMain(m *testing.M) { zktest.Main(m) }

const base = "/services"

func instance(id string) discovery.Instance {
	return discovery.Instance{Name: "svc", ID: id, Address: "127.0.0.1", Port: 80}
}

func register(t *testing.T, conn zkrecipes.Conn, instance discovery.Instance) *discovery.Registration {
	t.Helper()
	registration, err := discovery.New(conn, base).Register(zktest.Context(t), instance)
	require.NoError(t, err)
	return registration
}

func open(t *testing.T, conn zkrecipes.Conn) *discovery.Service {
	t.Helper()
	service, err := discovery.New(conn, base).Open(zktest.Context(t), "svc")
	require.NoError(t, err)
	t.Cleanup(func() { service.Close() })
	return service
}

func await(t *testing.T, service *discovery.Service, want string) {
	t.Helper()
	zktest.EventuallyEqual(t, want, func() string {
		var words []string
		state := service.Get()
		for _, instance := range state.Instances {
			words = append(words, instance.ID+"@"+instance.HostPort())
		}
		if state.Stale {
			words = append(words, "stale")
		}
		return strings.Join(words, " ")
	})
}

func TestAnInstanceIsStoredAsCuratorStoresIt(t *testing.T) {
	client, ctx := zktest.New(t).DirectClient(), zktest.Context(t)
	plain := discovery.Instance{Name: "svc", ID: "a", Address: "h", Port: 80, Registered: time.UnixMilli(1234)}
	register(t, client, plain)
	data, stat, err := client.Get(ctx, base+"/svc/a")
	require.NoError(t, err)
	require.NotZero(t, stat.EphemeralOwner)
	require.JSONEq(t, `{"name":"svc","id":"a","address":"h","port":80,"sslPort":null,"payload":null,
		"registrationTimeUTC":1234,"serviceType":"DYNAMIC","uriSpec":null}`, string(data))

	full := discovery.Instance{
		Name: "a/b", ID: "..", Address: "::1", SSLPort: 443, Weight: 3, Disabled: true, Metadata: map[string]string{"version": "2"},
		Payload: json.RawMessage(`{"zone":"x"}`), URISpec: json.RawMessage(`{"parts":[]}`), Registered: time.UnixMilli(1234),
	}
	register(t, client, full)
	registry := discovery.New(client, base)
	found, err := registry.Instances(ctx, "a/b")
	require.NoError(t, err)
	require.Equal(t, []discovery.Instance{full}, found)
	require.Equal(t, "[::1]:443", found[0].HostPort())
	names, err := registry.Services(ctx)
	require.NoError(t, err)
	require.Equal(t, []string{"a/b", "svc"}, names)
}

func TestBadInstancesAreRefusedWithTheCause(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	registry := discovery.New(env.DirectClient(), base)
	for cause, bad := range map[string]discovery.Instance{
		"no name":    {Address: "h"},
		"no address": {Name: "svc", Address: " "},
		"host alone": {Name: "svc", Address: "h:80"},
		"ports":      {Name: "svc", Address: "h", Port: 70_000},
		"weight":     {Name: "svc", Address: "h", Weight: -1},
		"JSON":       {Name: "svc", Address: "h", Payload: json.RawMessage("{")},
	} {
		_, err := registry.Register(ctx, bad)
		require.ErrorIs(t, err, zkrecipes.ErrInvalidArgument)
		require.ErrorContains(t, err, cause)
	}
	require.Empty(t, env.Nodes())
	require.ErrorContains(t, register(t, env.DirectClient(), instance("a")).Update(ctx, instance("b")), "cannot change")
}

func TestRecordsThatCannotBeDecodedAreSkipped(t *testing.T) {
	client, ctx := zktest.New(t).DirectClient(), zktest.Context(t)
	for id, record := range map[string]string{
		"empty": "", "text": "hello", "null": "null", "list": "[]",
		"static": "\ufeff{\"address\": \" h \", \"port\": 1, \"unknown\": []}\r\n",
	} {
		_, err := client.Create(ctx, base+"/svc/"+id, []byte(record), zkrecipes.WithParents())
		require.NoError(t, err)
	}
	service := open(t, client)
	await(t, service, "static@h:1")
	found, err := discovery.New(client, base).Instances(ctx, "svc")
	require.ErrorContains(t, err, "3 nodes are left out")
	require.Equal(t, service.Get().Instances, found)

	_, err = client.Set(ctx, base+"/svc/static", []byte("{"), zkrecipes.AnyVersion)
	require.NoError(t, err)
	await(t, service, "")
}

func TestKeepsItsInstancesWhileZooKeeperIsAway(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	provider, consumer := env.Client(), env.Client()
	service := open(t, consumer)
	a := register(t, provider, instance("a"))
	await(t, service, "a@127.0.0.1:80")

	consumer.Refuse()
	consumer.Expire()
	await(t, service, "a@127.0.0.1:80 stale")
	require.Equal(t, "a", pick(t, discovery.RoundRobin(service)).ID)

	require.NoError(t, a.Update(ctx, discovery.Instance{Address: "h", Port: 81}))
	provider.Expire()
	consumer.Heal()
	await(t, service, "a@h:81")
	require.NoError(t, a.Deregister(ctx))
	await(t, service, "")
}

func TestCuratorAndWeFindEachOther(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	curator := env.Curator("testdata/Peer.java")
	client := env.DirectClient()

	ours := instance("go")
	ours.Metadata = map[string]string{"version": "2"}
	ours.Weight, ours.Payload = 5, json.RawMessage(`{"zone":"a"}`)
	registration := register(t, client, ours)
	require.Equal(t, "go 127.0.0.1 80 true DYNAMIC {zone=a}", curator.Ask("instances"))
	ours.Disabled = true
	require.NoError(t, registration.Update(ctx, ours))
	require.Equal(t, "go 127.0.0.1 80 false DYNAMIC {zone=a}", curator.Ask("instances"))

	service := open(t, client)
	curator.Ask("register")
	await(t, service, "go@127.0.0.1:80 java@h:8080")
	theirs := pick(t, discovery.RoundRobin(service))
	require.JSONEq(t, `"hello"`, string(theirs.Payload))
	require.WithinDuration(t, time.Now(), theirs.Registered, time.Minute)

	register(t, client, discovery.Instance{Name: "shop/cart", ID: "go", Address: "h"})
	require.Equal(t, "[go, java]", curator.Ask("nested"))
	nested, err := discovery.New(client, base).Instances(ctx, "shop/cart")
	require.NoError(t, err)
	require.Len(t, nested, 2)
	for record, want := range foreignRecords {
		enabled := want != "off" || strings.Contains(record, "instance_status") // which only Spring heeds
		require.Equal(t, fmt.Sprint(enabled), curator.Ask(record), record)
	}

	workers := group.New(client, "/workers")
	_, err = workers.Join(ctx, "go", []byte("1"))
	require.NoError(t, err)
	zktest.EventuallyEqual(t, "{go=1, java=2}", func() string { return curator.Ask("members") })
	var members []group.Member
	zktest.Eventually(t, func() bool {
		members, err = workers.List(ctx)
		return err == nil && len(members) == 2
	})
	require.Equal(t, "java=2", members[1].ID+"="+string(members[1].Data))
}
