package discovery

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/google/uuid"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/member"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Registration keeps one instance listed. It is safe for many goroutines.
type Registration struct {
	member         *member.Member
	copy           *member.Member // nil unless it is listed in layout 1's directory too
	drain          drain
	path, name, id string
	since          time.Time
}

// Register lists an instance until Deregister, or until the client is closed.
// The context bounds only the registering. If the id is in use, Register waits
// for up to two session timeouts, and then gives group.ErrTaken.
func (r *Registry) Register(ctx context.Context, instance Instance) (*Registration, error) {
	dirs, err := r.directories("register", instance.Name)
	if err != nil {
		return nil, err
	}
	reg := &Registration{
		path: dirs[0], name: instance.Name,
		id: cmp.Or(instance.ID, uuid.NewString()), since: cmp.Or(instance.Registered, time.Now()),
	}
	data, err := reg.encode(instance)
	if err != nil {
		return nil, err
	}
	reg.member, err = member.Join(ctx, member.Config{Conn: r.conn, Group: reg.path, Permanent: true, Merger: &reg.drain}, reg.id, data)
	if err != nil {
		return nil, err
	}
	if len(dirs) > 1 {
		if err := reg.joinCopy(ctx, r.conn, dirs[1], data); err != nil {
			return nil, errors.Join(err, reg.member.Leave(ctx))
		}
	}
	return reg, nil
}

// ID returns the instance's id.
func (r *Registration) ID() string { return r.id }

// Listed reports whether the instance is known to be listed now, enabled or not.
// It is false while the client has no connection, and never touches the network.
func (r *Registration) Listed() bool { return r.member.Listed() }

// Drained reports whether someone else has taken the instance out of service, by
// setting "enabled" to false in its record, or Spring's instance_status. That
// outlasts updates and sessions, until they take it back.
func (r *Registration) Drained() bool { return r.drain.active() }

// Update replaces the instance's record. Name and ID cannot change, and may be
// left empty. If ctx ends first, the update goes on in the background.
func (r *Registration) Update(ctx context.Context, instance Instance) error {
	data, err := r.encode(instance)
	if err != nil {
		return err
	}
	err = r.member.Update(ctx, data)
	if r.copy == nil || err != nil && ctx.Err() == nil {
		return err
	}
	if copyErr := r.copy.Update(ctx, data); !errors.Is(copyErr, member.ErrDeleted) {
		return cmp.Or(err, copyErr)
	}
	return err
}

// Deregister removes the instance for good. If ctx ends first, the removal goes
// on in the background. It is idempotent.
func (r *Registration) Deregister(ctx context.Context) error {
	err := r.member.Leave(ctx)
	if r.copy != nil {
		err = cmp.Or(err, r.copy.Leave(ctx))
	}
	return err
}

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
