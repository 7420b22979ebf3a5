package discovery

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/recipe/mirror"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// State is a service's instances at one moment.
type State struct {
	// Instances includes the disabled, and is sorted by id. It is shared by all
	// readers: do not modify it.
	Instances []Instance
	// Stale says that the instances may have changed unseen.
	Stale bool
	// Err says why stale instances cannot be refreshed, unless the cause is an
	// outage. It matches zkrecipes.ErrClosed once the service or its client is
	// closed. Otherwise it matches [ErrIncomplete] while some records are left out.
	Err error
}

// Option changes a setting of [Registry.Open].
type Option func(*settings)

type settings struct {
	failures int
	cooldown time.Duration
}

// WithCooldown leaves an instance out for the period once so many picks of it in
// a row have ended with [Pick.Fail]. The default is 3 failures and 10 seconds.
// If all instances are left out, the pickers use them all.
func WithCooldown(failures int, period time.Duration) Option {
	return func(s *settings) { s.failures, s.cooldown = failures, period }
}

func settingsOf(options []Option) (settings, error) {
	s := settings{failures: 3, cooldown: 10 * time.Second}
	if err := args.Apply(&s, options); err != nil {
		return s, err
	}
	if s.failures < 1 || s.cooldown <= 0 {
		return s, zkconn.Because(zkconn.ErrInvalidArgument, "a cooldown needs at least 1 failure and a positive period, not %d and %v", s.failures, s.cooldown)
	}
	return s, nil
}

// Service follows the instances of one service, or is a view of some of them.
// It is safe for many goroutines.
type Service struct {
	catalog *catalog
	filters []func(Instance) bool // a view has at least one
	invalid error                 // a filter is nil

	// The catalog's mutex guards these.
	members          map[string]*candidate // by path
	enabled, healthy pool
	state            atomic.Pointer[State] // nil from a change until someone asks
}

// Open follows a service, which need have no instance yet. It returns loaded and
// needs Close. The context bounds only the loading.
func (r *Registry) Open(ctx context.Context, service string, options ...Option) (*Service, error) {
	dirs, err := r.directories("open service", service)
	if err != nil {
		return nil, err
	}
	settings, err := settingsOf(options)
	if err != nil {
		return nil, zkconn.Named("open service", dirs[0], err)
	}
	caches, err := openCaches(ctx, r.conn, dirs)
	if err != nil {
		return nil, err
	}
	c := &catalog{
		name: service, dir: dirs[0], settings: settings, log: r.conn.Logger(),
		skipped: map[string]error{}, candidates: map[string]*candidate{},
	}
	c.explainEmptiness(nil)
	c.follower = mirror.Follow(caches, caches.snapshots, c.derive)
	return c.attach(&Service{catalog: c, members: map[string]*candidate{}}), nil
}

// Filter returns a view of the instances that accept returns true for. It works
// with every picker, costs no requests, and ends with the service; its own Close
// does nothing. Making one takes time for each instance, so keep it.
//
// accept must depend on the instance alone, be quick and safe for concurrent use,
// and not call the service. If it panics, that is logged and counts as false.
func (s *Service) Filter(accept func(Instance) bool) *Service {
	view := &Service{catalog: s.catalog, filters: append(slices.Clip(s.filters), accept), invalid: s.invalid, members: map[string]*candidate{}}
	if accept == nil {
		view.invalid = zkconn.Named("filter", s.catalog.dir, zkconn.Because(zkconn.ErrInvalidArgument, "the filter is nil"))
	}
	return s.catalog.attach(view)
}

// HasMetadata returns a filter for the instances whose metadata has the key with the value.
func HasMetadata(key, value string) func(Instance) bool {
	return func(instance Instance) bool {
		found, ok := instance.Metadata[key]
		return ok && found == value
	}
}

// Get returns the present state. The first call after a change lists all instances.
func (s *Service) Get() State { return *s.present() }

// Watch yields the present state and later ones, until ctx ends or the service
// or its client is closed. A slow loop skips to the latest and holds up nobody.
// Each state lists all instances, so for a large service prefer Changes.
func (s *Service) Watch(ctx context.Context) iter.Seq[State] {
	return func(yield func(State) bool) {
		var seen *State
		for range s.catalog.follower.Watch(ctx) {
			now := s.present()
			if now != seen && !yield(*now) {
				return
			}
			seen = now
		}
	}
}

// Sync waits until the service shows every registration, update and removal
// that finished before the call.
func (s *Service) Sync(ctx context.Context) error { return s.catalog.follower.Sync(ctx) }

// Close stops following the service. Its pickers and views keep the last
// instances. The error is always nil.
func (s *Service) Close() error {
	if len(s.filters) > 0 {
		return nil
	}
	return s.catalog.follower.Close()
}

// present holds the mutex only for reading, so that picks go on while it sorts.
func (s *Service) present() *State {
	c := s.catalog
	c.mu.RLock()
	defer c.mu.RUnlock()
	if state := s.state.Load(); state != nil {
		return state
	}
	members := slices.SortedFunc(maps.Values(s.members), func(a, b *candidate) int {
		return cmp.Or(strings.Compare(a.ID, b.ID), strings.Compare(a.path, b.path))
	})
	state := &State{Instances: make([]Instance, len(members)), Stale: c.version.stale, Err: cmp.Or(s.invalid, c.version.err)}
	for i, member := range members {
		state.Instances[i] = member.Instance
	}
	s.state.CompareAndSwap(nil, state)
	return s.state.Load()
}

// set takes the path's new candidate, or nil.
func (s *Service) set(path string, c *candidate) {
	switch {
	case c != nil && s.accepts(c.Instance):
		s.members[path] = c
	case s.members[path] != nil:
		delete(s.members, path)
	default:
		return
	}
	s.state.Store(nil)
	s.updatePools(path)
}

func (s *Service) updatePools(path string) {
	c := s.members[path]
	if c != nil && c.Disabled {
		c = nil
	}
	s.enabled.set(path, c)
	if c != nil && c.health.cooling.Load() {
		c = nil
	}
	s.healthy.set(path, c)
}

// accepts recovers, because another's record must not end this process.
func (s *Service) accepts(instance Instance) bool {
	defer func() {
		if cause := recover(); cause != nil {
			s.catalog.log.Error("a filter panicked", zap.String("service", instance.Name), zap.String("id", instance.ID), zap.Any("cause", cause))
		}
	}()
	return s.invalid == nil && !slices.ContainsFunc(s.filters, func(accept func(Instance) bool) bool { return !accept(instance) })
}
