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
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Scheme is that of the targets that the resolver handles.
const Scheme = "zk"

// Option changes a setting of [New].
type Option func(*builder)

// WithFilter uses only the instances that accept returns true for, as in
// [discovery.Service.Filter]. An instance must pass all filters.
func WithFilter(accept func(discovery.Instance) bool) Option {
	return func(b *builder) {
		if accept == nil {
			b.invalid = invalid("a filter")
		}
		b.filters = append(b.filters, accept)
	}
}

// New returns a resolver for the registry's services, to pass to grpc.WithResolvers.
// Bad arguments fail the client's calls.
func New(registry *discovery.Registry, options ...Option) resolver.Builder {
	b := builder{registry: registry}
	if registry == nil {
		b.invalid = invalid("the registry")
	}
	for _, apply := range options {
		if apply == nil {
			b.invalid = invalid("an option")
			break
		}
		apply(&b)
	}
	return b
}

func invalid(what string) error {
	return fmt.Errorf("zkrecipes: gRPC resolver: %w: %s is nil", zkconn.ErrInvalidArgument, what)
}

type builder struct {
	registry *discovery.Registry
	filters  []func(discovery.Instance) bool
	invalid  error
}

func (builder) Scheme() string { return Scheme }

func (b builder) Build(target resolver.Target, client resolver.ClientConn, _ resolver.BuildOptions) (resolver.Resolver, error) {
	if b.invalid != nil {
		return nil, b.invalid
	}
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
	view := service
	for _, accept := range b.filters {
		view = view.Filter(accept)
	}
	updated := false
	for state := range view.Watch(ctx) {
		var addresses []string
		for _, instance := range state.Instances {
			if !instance.Disabled && (instance.Port != 0 || instance.SSLPort != 0) {
				addresses = append(addresses, instance.HostPort())
			}
		}
		// After an empty update, gRPC would answer calls with an error of its own.
		if len(addresses) == 0 && state.Err != nil && !updated {
			client.ReportError(state.Err)
			continue
		}
		updated = true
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
