package driver

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"
)

// failureMemory is how long a server that failed is tried last. After that it
// gets its share of clients again.
const failureMemory = time.Minute

// server is one address of one name. The address is empty while the name is unresolved.
type server struct{ name, address string }

func (s server) host() string {
	host, _, _ := net.SplitHostPort(s.name)
	return host
}

// ServerList is what a client has learned about its servers. It outlives
// sessions. The zero value knows nothing.
type ServerList struct {
	mu        sync.Mutex
	members   []string            // names from the ensemble's configuration
	addresses map[string][]string // by name
	failed    map[string]time.Time
	handshake time.Duration // how long the last server took to grant the session
}

// names returns the connect string's names, then the other members.
func (l *ServerList) names(given []string) (names []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, name := range slices.Concat(given, l.members) {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// servers returns one server for each address of the names, or for a name that has none.
func (l *ServerList) servers(names ...string) (servers []server) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, name := range names {
		if len(l.addresses[name]) == 0 {
			servers = append(servers, server{name: name})
		}
		for _, address := range l.addresses[name] {
			servers = append(servers, server{name, address})
		}
	}
	return servers
}

// inOrder returns the servers to dial: those that failed last come last, members
// come before others, and chance decides the rest, which spreads the clients.
func (l *ServerList) inOrder(given []string) []server {
	servers := slices.DeleteFunc(l.servers(l.names(given)...), func(s server) bool { return s.address == "" })
	rand.Shuffle(len(servers), func(i, j int) { servers[i], servers[j] = servers[j], servers[i] })

	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.failed, func(_ string, at time.Time) bool { return time.Since(at) > failureMemory })
	rank := func(s server) int {
		if slices.Contains(l.members, s.name) {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(servers, func(a, b server) int {
		return cmp.Or(l.failed[a.address].Compare(l.failed[b.address]), rank(a)-rank(b))
	})
	return servers
}

func (l *ServerList) setAddresses(name string, addresses []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.addresses == nil {
		l.addresses = map[string][]string{}
	}
	l.addresses[name] = addresses
}

func (l *ServerList) setMembers(names []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.members = names
}

func (l *ServerList) noteFailure(s server) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failed == nil {
		l.failed = map[string]time.Time{}
	}
	l.failed[s.address] = time.Now()
}

func (l *ServerList) noteHandshake(took time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.handshake = took
}

func (l *ServerList) lastHandshake() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.handshake
}
