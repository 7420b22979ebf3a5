package grpcresolver_test

import (
	"context"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/discovery"
	"github.com/zkrecipes/zkrecipes/discovery/grpcresolver"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
)

func TestMain(m *testing.M) { zktest.Main(m) }

type backend struct {
	*discovery.Registration
	instance discovery.Instance
	server   *grpc.Server
	calls    atomic.Int64
}

func serve(t *testing.T, conn zkrecipes.Conn) *backend {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	b := &backend{instance: discovery.Instance{Name: "svc", Address: "127.0.0.1", Port: listener.Addr().(*net.TCPAddr).Port}}
	b.server = grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		b.calls.Add(1)
		return handle(ctx, request)
	}))
	grpc_health_v1.RegisterHealthServer(b.server, health.NewServer())
	go func() { _ = b.server.Serve(listener) }()
	t.Cleanup(b.server.Stop)
	b.Registration, err = discovery.New(conn, "/services").Register(zktest.Context(t), b.instance)
	require.NoError(t, err)
	return b
}

func dial(t *testing.T, conn zkrecipes.Conn, target string, options ...grpcresolver.Option) (call func() error) {
	client, err := grpc.NewClient(target,
		grpc.WithResolvers(grpcresolver.New(discovery.New(conn, "/services"), options...)),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`),
		grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	t.Cleanup(func() { client.Close() })
	ctx := zktest.Context(t)
	return func() error {
		_, err := grpc_health_v1.NewHealthClient(client).Check(ctx, &grpc_health_v1.HealthCheckRequest{})
		return err
	}
}

func TestNoCallFailsWhileInstancesComeAndGo(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	provider, consumer := env.Client(), env.Client()
	old := serve(t, provider)
	call := dial(t, consumer, "zk:///svc")
	gets := func(b *backend) bool {
		before := b.calls.Load()
		for range 10 {
			require.NoError(t, call())
		}
		return b.calls.Load() > before
	}
	for round := range 6 {
		next := serve(t, provider)
		zktest.Eventually(t, func() bool { return gets(next) }, "calls to the new instance")
		if round%2 == 0 {
			require.NoError(t, old.Deregister(ctx))
		} else {
			old.instance.Disabled = true
			require.NoError(t, old.Update(ctx, old.instance))
		}
		zktest.Eventually(t, func() bool { return !gets(old) }, "no calls to the old instance")
		old.server.GracefulStop()
		old = next

		if round == 2 {
			consumer.Refuse()
			consumer.Expire()
			require.True(t, gets(old), "ZooKeeper is away")
			consumer.Heal()
		}
	}
}

func TestCallsFailUntilTheFirstInstanceAppears(t *testing.T) {
	client := zktest.New(t).Client()
	call := dial(t, client, "zk:///svc")
	require.Equal(t, codes.Unavailable, status.Code(call()))
	serve(t, client)
	zktest.Eventually(t, func() bool { return call() == nil })
}

func TestCallsGoOnlyToInstancesThatPassTheFilter(t *testing.T) {
	client := zktest.New(t).Client()
	near, far := serve(t, client), serve(t, client)
	call := dial(t, client, "zk:///svc", grpcresolver.WithFilter(discovery.HasMetadata("zone", "east")))
	require.Equal(t, codes.Unavailable, status.Code(call()))
	near.instance.Metadata = map[string]string{"zone": "east"}
	require.NoError(t, near.Update(zktest.Context(t), near.instance))
	zktest.Eventually(t, func() bool { return call() == nil })
	for range 20 {
		require.NoError(t, call())
	}
	require.Zero(t, far.calls.Load())
}

func TestCallsNameWhyTheServiceCannotBeResolved(t *testing.T) {
	env := zktest.New(t)
	require.ErrorContains(t, dial(t, env.Client(), "zk://svc")(), "three slashes")
	require.ErrorContains(t, dial(t, env.Client(), "zk:///svc", nil)(), "option is nil")

	_, err := env.DirectClient().Create(zktest.Context(t), "/services/bad/a", []byte("{}"), zkrecipes.WithParents())
	require.NoError(t, err)
	call := dial(t, env.Client(), "zk:///bad")
	zktest.Eventually(t, func() bool { return strings.Contains(call().Error(), "has no address") })

	serve(t, env.Client(zkrecipes.WithDigest("owner", "secret")))
	require.ErrorContains(t, dial(t, env.Client(), "zk:///svc")(), "permission denied")
}

// This module is the only one that depends on protobuf.
func TestCodecAdaptsProtobuf(t *testing.T) {
	messages := codec.OfMessage[*grpc_health_v1.HealthCheckRequest](proto.Marshal, proto.Unmarshal)
	data, err := messages.Encode(&grpc_health_v1.HealthCheckRequest{Service: "billing"})
	require.NoError(t, err)
	message, err := messages.Decode(data)
	require.NoError(t, err)
	require.Equal(t, "billing", message.Service)
}
