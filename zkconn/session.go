package zkconn

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// Session is one ZooKeeper session, across all its connections.
type Session struct {
	id    int64
	name  string
	life  context.Context
	lease Lease

	mu     sync.Mutex
	shared map[sharedKey]*sharedValue
}

// Lease is what a [Conn] knows of how long a [Session] lives.
type Lease interface {
	// Timeout is [Session.Timeout].
	Timeout() time.Duration
	// End is [Session.LeaseEnd].
	End() time.Time
}

// NewSession is for a [Conn] to describe a session that ends with ctx.
func NewSession(ctx context.Context, id int64, lease Lease) *Session {
	return &Session{id: id, name: fmt.Sprintf("%016x", uint64(id)), life: ctx, lease: lease, shared: map[sharedKey]*sharedValue{}}
}

// ID returns the id that the server gave the session.
func (s *Session) ID() int64 { return s.id }

// Name returns the id as it appears in node names and logs: 16 hex digits.
func (s *Session) Name() string { return s.name }

// Timeout returns the session timeout that the server granted.
func (s *Session) Timeout() time.Duration { return s.lease.Timeout() }

// LeaseEnd returns when the session's holds end unless a server renews their
// lease. That is a 16th of the timeout before the session can expire.
func (s *Session) LeaseEnd() time.Time { return s.lease.End() }

// Context ends with the session.
func (s *Session) Context() context.Context { return s.life }

// sharedKey is a keyOf, whose type arguments keep different users apart.
type sharedKey interface{ isKey() }

type keyOf[V any, K comparable] struct{ key K }

func (keyOf[V, K]) isKey() {}

type sharedValue struct {
	value any // a *V, as its key says
	users int
}

// Share returns the V that all users of key in the session have in common, such
// as a queue of calls to merge. It starts as the zero value, and is dropped when
// its last user has called release.
func Share[V any, K comparable](s *Session, key K) (value *V, release func()) {
	id := sharedKey(keyOf[V, K]{key})
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := s.shared[id]
	if entry == nil {
		entry = &sharedValue{value: new(V)}
		s.shared[id] = entry
	}
	entry.users++
	return entry.value.(*V), func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		entry.users--
		if entry.users == 0 {
			delete(s.shared, id)
		}
	}
}
