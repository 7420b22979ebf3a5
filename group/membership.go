package group

import (
	"context"

	"github.com/google/uuid"

	"github.com/zkrecipes/zkrecipes/internal/recipe/member"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Membership keeps one member in its group until Leave, or until the client is
// closed. It is safe for many goroutines.
type Membership struct {
	id     string
	member *member.Member
}

// Join adds a member, and creates the group if need be. An empty id stands for a
// random one. The context bounds only the joining.
//
// If the id is in use, that may be by a crashed predecessor, so Join waits for
// up to two session timeouts before it gives [ErrTaken].
func (g *Group) Join(ctx context.Context, id string, data []byte) (*Membership, error) {
	if g.invalid != nil {
		return nil, zkconn.Named("join", g.path, g.invalid)
	}
	if id == "" {
		id = uuid.NewString()
	}
	joined, err := member.Join(ctx, member.Config{Conn: g.conn, Group: g.path, Permanent: g.permanent}, id, data)
	if err != nil {
		return nil, err
	}
	return &Membership{id: id, member: joined}, nil
}

// ID returns the member's id.
func (m *Membership) ID() string { return m.id }

// Context ends with the membership. Its cause matches [ErrLeft], [ErrDeleted] or
// zkrecipes.ErrClosed. It outlives sessions; for the present, see Listed.
func (m *Membership) Context() context.Context { return m.member.Context() }

// Listed reports whether the member is known to be listed now. It is false while
// the client has no connection, and never touches the network.
func (m *Membership) Listed() bool { return m.member.Listed() }

// Update replaces the member's data, and waits until that or later data is
// stored. If ctx ends first, the update goes on in the background. If it is
// refused, the old data stays.
func (m *Membership) Update(ctx context.Context, data []byte) error {
	return m.member.Update(ctx, data)
}

// Leave removes the member for good. If ctx ends first, the removal goes on in
// the background. It is idempotent.
func (m *Membership) Leave(ctx context.Context) error { return m.member.Leave(ctx) }
