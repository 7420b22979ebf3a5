// Package grpcresolver lets gRPC clients dial a service of package discovery as
// zk:///service.
//
// # Guarantees
//
// The client's addresses follow the service's enabled instances, each with its
// Port or else its SSLPort. gRPC's own policy chooses among them; its default
// sticks to one, so ask for round_robin to spread the load.
//
// # Nodes
//
// The resolver writes nothing. It reads the layout of package discovery.
//
// # Failure
//
// While ZooKeeper is away, the last addresses stay in use. If the service cannot
// be read at the start, calls fail with the cause while the resolver keeps trying.
package grpcresolver

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"google.golang.org/grpc/resolver"

	"github.com/zkrecipes/zkrecipes/discovery"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
)

// Scheme is that of the targets that the resolver handles.
const Scheme = "zk"

// New returns a resolver for the registry's services, to pass to grpc.WithResolvers.
func New(registry *discovery.Registry) resolver.Builder { return builder{registry} }

type builder struct{ registry *discovery.Registry }

func (builder) Scheme() string { return Scheme }

func (b builder) Build(target resolver.Target, client resolver.ClientConn, _ resolver.BuildOptions) (resolver.Resolver, error) {
	service := target.Endpoint()
	if target.URL.Host != "" || service == "" {
		return nil, fmt.Errorf("zkrecipes: the target %q must have the form %s:///service, with three slashes", target.URL.Redacted(), Scheme)
	}
	ctx, stop := context.WithCancel(context.Background())
	r := &follower{stop: stop}
	r.running.Go(func() {
		var pacer retry.Pacer
		for pacer.Wait(ctx) == nil {
			err := b.follow(ctx, service, client)
			if ctx.Err() != nil {
				return
			}
			if err != nil {
				client.ReportError(err)
			}
			pacer.Record(err)
		}
	})
	return r, nil
}

func (b builder) follow(ctx context.Context, name string, client resolver.ClientConn) error {
	service, err := b.registry.Open(ctx, name)
	if err != nil {
		return err
	}
	defer service.Close()
	for state := range service.Watch(ctx) {
		var addresses []string
		for _, instance := range state.Instances {
			if !instance.Disabled && (instance.Port != 0 || instance.SSLPort != 0) {
				addresses = append(addresses, instance.HostPort())
			}
		}
		// A restarted instance shares its address with its predecessor for a while.
		slices.Sort(addresses)
		var update resolver.State
		for _, address := range slices.Compact(addresses) {
			update.Addresses = append(update.Addresses, resolver.Address{Addr: address})
		}
		// An error asks us to resolve again, and the watch does that already.
		_ = client.UpdateState(update)
	}
	return nil
}

type follower struct {
	stop    context.CancelFunc
	running sync.WaitGroup
}

// ResolveNow has nothing to do: every change is pushed.
func (*follower) ResolveNow(resolver.ResolveNowOptions) {}

func (f *follower) Close() {
	f.stop()
	f.running.Wait()
}
