package discovery

import (
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/zkrecipes/zkrecipes/zkconn"
)

// ErrNoInstances says that a service has no enabled instance to pick.
var ErrNoInstances = zkconn.NewError("the service has no enabled instance", zkconn.State)

// Pick is the instance chosen for one request.
type Pick struct {
	Instance
	inFlight *atomic.Int64
}

// Done says that the request is over. [FewestInFlight] needs it; after other
// pickers, and a second time, it does nothing.
func (p *Pick) Done() {
	if p.inFlight != nil {
		p.inFlight.Add(-1)
		p.inFlight = nil
	}
}

// Picker chooses among a service's enabled instances. It is safe for many goroutines.
type Picker struct {
	service *Service
	choose  func(*pool) Pick
}

// Pick chooses an instance, or gives [ErrNoInstances].
func (p *Picker) Pick() (Pick, error) {
	r := p.service.follower.Get()
	if len(r.enabled) == 0 {
		return Pick{}, p.service.noInstances
	}
	return p.choose(r), nil
}

// RoundRobin picks the instances in turn. It starts anywhere, so that clients
// that start together do not pile onto one.
func RoundRobin(service *Service) *Picker {
	var turn atomic.Uint64
	turn.Store(uint64(rand.Uint32()))
	return &Picker{service, func(r *pool) Pick {
		return Pick{Instance: r.enabled[turn.Add(1)%uint64(len(r.enabled))].Instance}
	}}
}

// WeightedRandom picks at random, in proportion to the instances' weights.
func WeightedRandom(service *Service) *Picker {
	return &Picker{service, func(r *pool) Pick {
		i, _ := slices.BinarySearch(r.weights, 1+rand.Int64N(r.weights[len(r.weights)-1]))
		return Pick{Instance: r.enabled[i].Instance}
	}}
}

// FewestInFlight picks the instance with the fewest picks that are not Done, and
// takes turns among equals. It counts the picks from this Service only.
func FewestInFlight(service *Service) *Picker {
	var mu sync.Mutex // or callers at one moment would all choose the same
	last := rand.Int()
	return &Picker{service, func(r *pool) Pick {
		mu.Lock()
		defer mu.Unlock()
		n := len(r.enabled)
		start, fewest := last%n+1, int64(-1)
		for i := start; i < start+n && fewest != 0; i++ {
			if load := r.enabled[i%n].inFlight.Load(); fewest < 0 || load < fewest {
				last, fewest = i%n, load
			}
		}
		chosen := r.enabled[last]
		chosen.inFlight.Add(1)
		return Pick{Instance: chosen.Instance, inFlight: chosen.inFlight}
	}}
}

// KeyPicker sends equal keys to the same instance. It is safe for many goroutines.
type KeyPicker struct{ service *Service }

// ByKey picks by rendezvous hashing of the key and the instances' ids. All
// clients agree, and when an instance comes or goes, only its own keys move.
// Give instances fixed ids to keep their keys over a restart.
func ByKey(service *Service) *KeyPicker { return &KeyPicker{service} }

// Pick chooses the key's instance, or gives [ErrNoInstances].
func (p *KeyPicker) Pick(key string) (Pick, error) {
	var best *candidate
	var highest uint64
	hash := xxhash.Sum64String(key)
	for _, c := range p.service.follower.Get().enabled {
		if score := scramble(hash ^ c.hash); best == nil || score > highest {
			best, highest = c, score
		}
	}
	if best == nil {
		return Pick{}, p.service.noInstances
	}
	return Pick{Instance: best.Instance}, nil
}

// scramble is the finalizer of SplitMix64. Clients of different releases must
// agree on a key's instance, so it can never change.
func scramble(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
