package discovery

import (
	"cmp"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/zkrecipes/zkrecipes/zkconn"
)

// ErrNoInstances says that a service has no enabled instance to pick.
var ErrNoInstances = zkconn.NewError("the service has no enabled instance", zkconn.State)

// Pick is the instance chosen for one request. End it with Done or Fail.
type Pick struct {
	// Instance is the one to call.
	Instance
	health  *health // nil once ended
	counted bool    // in flight
}

// Done says that the request is over, and that the instance was not at fault.
// [FewestInFlight] needs it. After Done or Fail, it does nothing.
func (p *Pick) Done() {
	if h := p.end(); h != nil {
		h.succeed()
	}
}

// Fail says that the request is over, and that the instance failed it. After a
// few failures in a row, all pickers of the service and its views leave the
// instance out for a while: see [WithCooldown]. After Done or Fail, it does nothing.
func (p *Pick) Fail() {
	if h := p.end(); h != nil {
		h.fail()
	}
}

func (p *Pick) end() *health {
	h := p.health
	p.health = nil
	if h != nil && p.counted {
		h.inFlight.Add(-1)
	}
	return h
}

func (c *candidate) pick() Pick { return Pick{Instance: c.Instance, health: c.health} }

var errNilService = zkconn.Named("pick", "", zkconn.Because(zkconn.ErrInvalidArgument, "the service is nil"))

// pick calls choose with a pool that is not empty. An instance that has failed is better than none.
func (s *Service) pick(choose func(*pool) Pick) (Pick, error) {
	if s == nil {
		return Pick{}, errNilService
	}
	s.catalog.mu.RLock()
	defer s.catalog.mu.RUnlock()
	switch {
	case len(s.healthy.positions) > 0:
		return choose(&s.healthy), nil
	case len(s.enabled.positions) > 0:
		return choose(&s.enabled), nil
	}
	return Pick{}, cmp.Or(s.invalid, s.catalog.noInstances)
}

// Picker chooses among a service's enabled instances. It is safe for many goroutines.
type Picker struct {
	service *Service
	choose  func(*pool) Pick
}

// Pick chooses an instance, or gives [ErrNoInstances].
func (p *Picker) Pick() (Pick, error) { return p.service.pick(p.choose) }

// RoundRobin picks the instances in turn. It starts anywhere, so that clients
// that start together do not pile onto one.
func RoundRobin(service *Service) *Picker {
	var turn atomic.Uint64
	turn.Store(uint64(rand.Uint32()))
	return &Picker{service, func(p *pool) Pick { return p.positions[turn.Add(1)%uint64(len(p.positions))].pick() }}
}

// WeightedRandom picks at random, in proportion to the instances' weights.
func WeightedRandom(service *Service) *Picker {
	return &Picker{service, func(p *pool) Pick { return p.atWeight(rand.Int64N(p.total(0))).pick() }}
}

// FewestInFlight picks the instance with the fewest picks that have not ended, and
// takes turns among equals. It counts the picks from this Service and its views only.
func FewestInFlight(service *Service) *Picker {
	var mu sync.Mutex // or callers at one moment would all choose the same
	last := rand.Int()
	return &Picker{service, func(p *pool) Pick {
		mu.Lock()
		defer mu.Unlock()
		n := len(p.positions)
		start, fewest := last%n+1, int64(-1)
		for i := start; i < start+n && fewest != 0; i++ {
			if load := p.positions[i%n].health.inFlight.Load(); fewest < 0 || load < fewest {
				last, fewest = i%n, load
			}
		}
		chosen := p.positions[last].pick()
		chosen.health.inFlight.Add(1)
		chosen.counted = true
		return chosen
	}}
}

// KeyPicker sends equal keys to the same instance. It is safe for many goroutines.
type KeyPicker struct{ service *Service }

// ByKey picks by rendezvous hashing of the key and the instances' ids. All
// clients agree, and when an instance comes or goes, only its own keys move.
// Give instances fixed ids to keep their keys over a restart. A client that
// calls [Pick.Fail] moves the keys of a failing instance for itself alone.
func ByKey(service *Service) *KeyPicker { return &KeyPicker{service} }

// Pick chooses the key's instance, or gives [ErrNoInstances].
func (k *KeyPicker) Pick(key string) (Pick, error) {
	hash := xxhash.Sum64String(key)
	return k.service.pick(func(p *pool) Pick {
		var best *candidate
		var highest uint64
		for _, c := range p.positions {
			score := scramble(hash ^ c.hash)
			if best == nil || score > highest || score == highest && c.path < best.path {
				best, highest = c.candidate, score
			}
		}
		return best.pick()
	})
}

// scramble is the finalizer of SplitMix64. Clients of different releases must
// agree on a key's instance, so it can never change.
func scramble(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
