package discovery

import (
	"context"
	"iter"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/zkrecipes/zkrecipes/internal/recipe/mirror"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/pathcache"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// State is a service's instances at one moment.
type State struct {
	// Instances includes the disabled. It is shared by all readers: do not modify it.
	Instances []Instance
	// Stale says that the instances may have changed unseen.
	Stale bool
	// Err says why they cannot be refreshed, unless the cause is an outage. It
	// matches zkrecipes.ErrClosed once the service or its client is closed.
	Err error
}

// Service follows the instances of one service. It is safe for many goroutines.
type Service struct {
	registry    *Registry
	name        string
	noInstances error
	follower    *mirror.Follower[*pool]

	// Only derive uses these.
	started bool
	seen    pathcache.Snapshot
	decoded map[string]*candidate // by node name
}

// pool is a state, laid out for the pickers.
type pool struct {
	State
	enabled []*candidate
	weights []int64 // running totals over enabled
}

type candidate struct {
	Instance
	hash     uint64
	inFlight *atomic.Int64 // outlives updates of the record
}

// Open follows a service, which need have no instance yet. It returns loaded and
// needs Close. The context bounds only the loading.
func (r *Registry) Open(ctx context.Context, service string) (*Service, error) {
	path, err := r.servicePath("open service", service)
	if err != nil {
		return nil, err
	}
	cache, err := pathcache.Open(ctx, r.conn, path)
	if err != nil {
		return nil, err
	}
	s := &Service{
		registry: r, name: service, noInstances: zkconn.Named("pick", path, ErrNoInstances),
		decoded: map[string]*candidate{},
	}
	s.follower = mirror.Follow(cache, cache.Snapshot, s.derive)
	return s, nil
}

// Get returns the present state.
func (s *Service) Get() State { return s.follower.Get().State }

// Watch yields the present state and later ones, until ctx ends or the service
// or its client is closed. A slow loop skips to the latest and holds up nobody.
func (s *Service) Watch(ctx context.Context) iter.Seq[State] {
	return mirror.Map(s.follower.Watch(ctx), func(r *pool) State { return r.State })
}

// Sync waits until the service shows every registration, update and removal
// that finished before the call.
func (s *Service) Sync(ctx context.Context) error { return s.follower.Sync(ctx) }

// Close stops following the service. Its pickers keep the last instances. The
// error is always nil.
func (s *Service) Close() error { return s.follower.Close() }

func (s *Service) derive(now pathcache.Snapshot) (*pool, bool) {
	if s.started && now == s.seen {
		return nil, false
	}
	s.started = true
	for change := range now.Since(s.seen) {
		s.apply(change)
	}
	s.seen = now
	next := &pool{State: State{Instances: make([]Instance, 0, len(s.decoded)), Stale: now.Stale, Err: now.Err}}
	var total int64
	for name := range now.All() {
		c := s.decoded[name]
		if c == nil {
			continue
		}
		next.Instances = append(next.Instances, c.Instance)
		if !c.Disabled {
			total += int64(max(c.Weight, 1))
			next.enabled, next.weights = append(next.enabled, c), append(next.weights, total)
		}
	}
	return next, true
}

func (s *Service) apply(change pathcache.Change) {
	name := change.Node.Name
	old := s.decoded[name]
	delete(s.decoded, name)
	if change.Kind == pathcache.Removed {
		return
	}
	instance, ok := s.registry.decodeOrSkip(s.name, zpath.Unescape(name), change.Node.Data)
	if !ok {
		return
	}
	c := &candidate{Instance: instance, hash: xxhash.Sum64String(instance.ID), inFlight: new(atomic.Int64)}
	if old != nil {
		c.inFlight = old.inFlight
	}
	s.decoded[name] = c
}
