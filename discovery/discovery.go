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
// What a node name cannot hold is percent-encoded.
//
// # Failure
//
// While ZooKeeper is away, a Service keeps its last instances and marks them
// Stale. A record that cannot be decoded, or has no address, is logged and
// skipped. A crashed instance stays listed until its session times out, so
// callers still need to handle a failed connection.
package discovery

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/google/uuid"
	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/group"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Registry is the services under one base path. It is safe for many goroutines.
type Registry struct {
	conn zkrecipes.Conn
	base string
}

// New returns the registry at base. It does no I/O.
func New(conn zkrecipes.Conn, base string) *Registry { return &Registry{conn: conn, base: base} }

// Register lists an instance until Deregister, or until the client is closed.
// The context bounds only the registering. If the id is in use, Register waits
// as [group.Group.Join] does, and then gives [group.ErrTaken].
func (r *Registry) Register(ctx context.Context, instance Instance) (*Registration, error) {
	path, err := r.servicePath("register", instance.Name)
	if err != nil {
		return nil, err
	}
	reg := &Registration{
		path: path, name: instance.Name,
		id: cmp.Or(instance.ID, uuid.NewString()), since: cmp.Or(instance.Registered, time.Now()),
	}
	data, err := reg.encode(instance)
	if err != nil {
		return nil, err
	}
	if reg.member, err = group.New(r.conn, path, group.Permanent()).Join(ctx, reg.id, data); err != nil {
		return nil, err
	}
	return reg, nil
}

// Services reads the sorted names of the services, some of which may have no instance.
func (r *Registry) Services(ctx context.Context) ([]string, error) {
	results, err := r.conn.Read(ctx, zkrecipes.SyncQuery(), zkrecipes.ChildrenQuery(r.base))
	if err != nil {
		return nil, err
	}
	listing := results[1]
	if listing.Err != nil && !errors.Is(listing.Err, zkrecipes.ErrNoNode) {
		return nil, listing.Err
	}
	var names []string
	for _, name := range listing.Children {
		names = append(names, zpath.Unescape(name))
	}
	slices.Sort(names)
	return names, nil
}

// Instances reads a service's instances once, disabled ones too. To follow them, use Open.
func (r *Registry) Instances(ctx context.Context, service string) ([]Instance, error) {
	path, err := r.servicePath("list instances", service)
	if err != nil {
		return nil, err
	}
	members, err := group.New(r.conn, path).List(ctx)
	var instances []Instance
	for _, member := range members {
		if instance, ok := r.decodeOrSkip(service, member.ID, member.Data); ok {
			instances = append(instances, instance)
		}
	}
	return instances, err
}

func (r *Registry) decodeOrSkip(service, id string, data []byte) (Instance, bool) {
	instance, err := decode(service, id, data)
	if err != nil {
		r.conn.Logger().Warn("bad instance record skipped", zap.String("service", service), zap.String("id", id), zap.Error(err))
	}
	return instance, err == nil
}

func (r *Registry) servicePath(op, service string) (string, error) {
	if err := zpath.Validate(r.base, false); err != nil {
		return "", zkconn.Named(op, r.base, zkconn.Because(zkrecipes.ErrInvalidPath, "%w", err))
	}
	if service == "" {
		return "", zkconn.Named(op, r.base, zkconn.Because(zkrecipes.ErrInvalidArgument, "the service has no name"))
	}
	return zpath.Join(r.base, zpath.Escape(service)), nil
}

// Registration keeps one instance listed. It is safe for many goroutines.
type Registration struct {
	member         *group.Membership
	path, name, id string
	since          time.Time
}

// ID returns the instance's id.
func (r *Registration) ID() string { return r.id }

// Update replaces the instance's record. Name and ID cannot change, and may be
// left empty. If ctx ends first, the update goes on in the background.
func (r *Registration) Update(ctx context.Context, instance Instance) error {
	data, err := r.encode(instance)
	if err != nil {
		return err
	}
	return r.member.Update(ctx, data)
}

// Deregister removes the instance for good. If ctx ends first, the removal goes
// on in the background. It is idempotent.
func (r *Registration) Deregister(ctx context.Context) error { return r.member.Leave(ctx) }

func (r *Registration) encode(i Instance) ([]byte, error) {
	i.Name, i.ID, i.Registered = cmp.Or(i.Name, r.name), cmp.Or(i.ID, r.id), cmp.Or(i.Registered, r.since)
	data, err := i.encode()
	if i.Name != r.name || i.ID != r.id {
		err = errors.New("an instance cannot change its name or id")
	}
	if err != nil {
		return nil, zkconn.Named("register", r.path, zkconn.Because(zkrecipes.ErrInvalidArgument, "%w", err))
	}
	return data, nil
}
