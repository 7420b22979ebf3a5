// Package discovery registers the instances of services, finds them, and
// balances load over them.
//
// # Guarantees
//
// An instance is listed from Register until Deregister or the end of its
// session, and comes back by itself in the next session with its latest record.
// A [Service] follows the instances in memory: a pick never touches the network
// and allocates nothing.
//
// # Nodes
//
// An instance is the ephemeral node <base>/<service>/<id>, with the JSON of
// Curator's service discovery, so each library finds the other's instances.
// The service shop/cart is the node cart below shop. What a node name cannot
// hold is percent-encoded.
//
// # Failure
//
// While ZooKeeper is away, a Service keeps its last instances and marks them
// Stale. A record that cannot be decoded, or has no address, is left out and
// reported with [ErrIncomplete]. A crashed instance stays listed until its
// session times out; tell the pickers of failed calls with [Pick.Fail].
package discovery

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/group"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/recipe/mirror"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/pathcache"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// ErrIncomplete says that the instances or services are right, but some are left
// out: their nodes may not be read, or their records cannot be used.
var ErrIncomplete = pathcache.ErrIncomplete

// Registry is the services under one base path. It is safe for many goroutines.
type Registry struct {
	conn zkrecipes.Conn
	base string
}

// New returns the registry at base. It does no I/O.
func New(conn zkrecipes.Conn, base string) *Registry { return &Registry{conn: conn, base: base} }

// Instances reads a service's instances once, disabled ones too, sorted by id. If
// some are left out, it returns the others with [ErrIncomplete]. To follow them, use Open.
func (r *Registry) Instances(ctx context.Context, service string) ([]Instance, error) {
	dirs, err := r.directories("list instances", service)
	if err != nil {
		return nil, err
	}
	var instances []Instance
	var unreadable error
	skipped := map[string]error{}
	for _, dir := range dirs {
		members, err := group.New(r.conn, dir).List(ctx)
		if err != nil && !errors.Is(err, ErrIncomplete) {
			return nil, err
		}
		unreadable = cmp.Or(unreadable, err)
		for _, member := range members {
			if isDirectory(member.Data, member.Session) {
				continue
			}
			if instance, err := decode(service, member.ID, member.Data); err == nil {
				instances = append(instances, instance)
			} else if !errors.Is(err, errNoRecord) {
				skipped[zpath.Join(dir, zpath.Escape(member.ID))] = err
			}
		}
	}
	slices.SortStableFunc(instances, func(a, b Instance) int { return strings.Compare(a.ID, b.ID) })
	return instances, cmp.Or(unreadable, skippedError("list instances", dirs[0], skipped))
}

// skippedError tells of the records that could not be used, given by path.
func skippedError(op, dir string, skipped map[string]error) error {
	if len(skipped) == 0 {
		return nil
	}
	first := slices.Min(slices.Collect(maps.Keys(skipped)))
	return zkconn.Named(op, dir, mirror.LeftOut(ErrIncomplete, len(skipped), first, skipped[first]))
}

// isDirectory tells the node of a nested service from that of an instance.
func isDirectory(data []byte, session int64) bool { return len(data) == 0 && session == 0 }

// directories returns where a service's instances are. The first is where
// Curator has them, and where we register. Layout 1 escaped the name as a whole,
// and if that gives another directory, it follows.
func (r *Registry) directories(op, service string) ([]string, error) {
	if err := r.check(op); err != nil {
		return nil, err
	}
	dir := r.base
	for name := range strings.FieldsFuncSeq(service, func(c rune) bool { return c == '/' }) {
		if zpath.Validate("/"+name, false) != nil {
			name = zpath.Escape(name)
		}
		dir = zpath.Join(dir, name)
	}
	if dir == r.base {
		return nil, zkconn.Named(op, r.base, zkconn.Because(zkrecipes.ErrInvalidArgument, "the service has no name"))
	}
	return slices.Compact([]string{dir, zpath.Join(r.base, zpath.Escape(service))}), nil
}

func (r *Registry) check(op string) error {
	return zkconn.Named(op, r.base, args.Check(r.conn, r.base))
}
