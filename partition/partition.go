// Package partition spreads a fixed number of parts over the live members of a
// fleet, and runs a function for each part on the member that owns it.
//
// # Guarantees
//
// A part has one owner at a time. The next one starts after the last one's
// function has returned, or its session has ended. Each part is a hold of package
// lock, with the same early notice of loss, and tokens that increase over its owners.
//
// The loads of the live members differ by at most one. A change of members moves
// only the parts that must move, and does not interrupt the others.
//
// Processes that run under one name are one member. Each of its parts stays with
// the process that has it, and passes to the other when that one stops.
//
// # Nodes
//
// Below the path, plan says which name each part is meant for, members has an
// ephemeral node for each process, and parts/<index> is a lock. The plan only
// decides who asks for a lock, so no stale or edited plan gives a part two owners.
//
// # Failure
//
// A crashed member's parts move when its session and its grace period have ended.
// A member outlives outages and sessions, and restores what an operator deletes.
// Another number of parts, or a plan that cannot be read, is [ErrMismatch].
package partition

import (
	"context"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/lock"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// The limits of one path.
const (
	MaxParts      = 1 << 14
	MaxMembers    = 1 << 10 // processes, that is
	MaxNameLength = 255     // bytes
)

// The children of the path.
const (
	planNode   = "plan"
	membersDir = "members"
	partsDir   = "parts"
)

// ErrMismatch says that the path has another number of parts, or nodes that this
// release cannot read. It is [lock.ErrMismatch].
var ErrMismatch = lock.ErrMismatch

// Part is one grant of one part.
type Part struct {
	// Index is at least 0, and below the number of parts.
	Index int

	hold *lock.Hold
}

// Token is a fencing token, greater than that of every earlier grant of this part.
func (p Part) Token() int64 { return p.hold.Token() }

// Guard returns an operation that fails its transaction with zkrecipes.ErrLost
// unless the grant stands. It stands while the function winds down after a move.
func (p Part) Guard() zkrecipes.Op { return p.hold.Guard() }

// Set is the parts at one path. It is safe for many goroutines.
type Set struct {
	place args.Place
	parts int
	grace time.Duration
}

// Option changes a setting of [New].
type Option func(*Set)

// WithGrace keeps this member's parts for it, without an owner, for so long after
// it has left or its session has ended. If it is back under its name by then, no
// part moves. Each member may have its own period. The default is none.
func WithGrace(period time.Duration) Option { return func(s *Set) { s.grace = period } }

// New returns the set at path, with the parts from 0 to parts-1. It does no I/O:
// bad arguments fail the first call.
func New(conn zkrecipes.Conn, path string, parts int, options ...Option) *Set {
	s := &Set{place: args.Place{Conn: conn, Dir: path}, parts: parts}
	args.Configure(&s.place, s, options)
	if parts < 1 || parts > MaxParts {
		s.place.Refuse("the number of parts must be from 1 to %d, not %d", MaxParts, parts)
	}
	if s.grace < 0 {
		s.place.Refuse("the grace period %v is negative", s.grace)
	}
	return s
}

// Run is a member under name until ctx ends, and returns why it stopped. It calls
// work on a goroutine of its own for each part that the member gets. The context of
// work ends when the part must move, when ctx ends, or with cause zkrecipes.ErrLost
// or lock.ErrRevoked.
//
// Work should last until then. If it returns sooner, that is logged, and it is
// called again under a new grant, after a pause that grows to about ten seconds.
//
// Run also stops if waiting cannot help, as with [ErrMismatch] or a closed
// client. Either way it returns only after all calls of work have.
func (s *Set) Run(ctx context.Context, name string, work func(ctx context.Context, part Part) error) error {
	name = strings.TrimSpace(name)
	err := s.place.Check()
	switch {
	case err != nil:
	case work == nil:
		err = args.ErrNilFunction
	case name == "" || len(name) > MaxNameLength || !utf8.ValidString(name):
		err = zkconn.Because(zkrecipes.ErrInvalidArgument, "a member's name must be 1 to %d bytes of UTF-8, not %.40q", MaxNameLength, name)
	default:
		err = s.run(ctx, name, work)
	}
	return zkconn.Named("run partition", s.place.Dir, err)
}

// PartOf returns the index of the part that a key belongs to: the key's XXH64
// with seed 0, modulo the number of parts. It does no I/O, and fails only if the
// arguments of New were bad.
func (s *Set) PartOf(key string) (int, error) {
	if err := s.place.Check(); err != nil {
		return 0, zkconn.Named("map key", s.place.Dir, err)
	}
	return partOf(key, s.parts), nil
}

func partOf(key string, parts int) int { return int(xxhash.Sum64String(key) % uint64(parts)) }

func (s *Set) child(name string) string { return zpath.Join(s.place.Dir, name) }
