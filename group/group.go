// Package group tracks which processes belong to a group.
//
// # Guarantees
//
// A member is listed from Join until it leaves or its session ends. In the next
// session it comes back by itself, with its latest data; it also restores its
// node if someone deletes or overwrites it. A member that has left never comes
// back. No member ever evicts another that has its id.
//
// # Nodes
//
// The group is a persistent node, and each member an ephemeral child that is
// named for its id and holds its data, as with Curator's GroupMember. What a
// node name cannot hold is percent-encoded.
//
// # Failure
//
// A crashed member stays listed until its session times out. Restarted under the
// same id, it waits in Join for that. An Update or Leave that an outage
// interrupts is finished in the background.
package group

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/pathcache"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

var (
	// ErrTaken says that another member has the id.
	ErrTaken = zkconn.NewError("another member has this id", zkconn.State)
	// ErrLeft says that a membership has ended by Leave.
	ErrLeft = zkconn.NewError("the member has left", zkconn.State)
	// ErrDeleted says that a membership has ended because its group was deleted.
	ErrDeleted = zkconn.NewError("the group was deleted", zkconn.State)
)

// maxDeleteRounds stops a Delete that members keep overtaking.
const maxDeleteRounds = 32

// Member is one entry of a group.
type Member struct {
	ID string
	// Data may be shared with other readers: do not modify it.
	Data []byte
	// Session is the id of the member's session, or 0 for a persistent node.
	Session int64
	// Since is when the member last joined, by the server's clock.
	Since time.Time
}

// State is a group as [Group.Watch] saw it.
type State struct {
	Exists  bool
	Members []Member // sorted by id
	// Stale says that the members may have changed unseen.
	Stale bool
	// Err says why the group cannot be read, unless the cause is an outage.
	Err error
}

// Group is safe for many goroutines.
type Group struct {
	conn      zkrecipes.Conn
	path      string
	permanent bool
}

// Option changes a setting of [New].
type Option func(*Group)

// Permanent makes members create their group again when it is deleted. By
// default that ends their membership.
func Permanent() Option { return func(g *Group) { g.permanent = true } }

// New returns the group at path. It does no I/O.
func New(conn zkrecipes.Conn, path string, options ...Option) *Group {
	g := &Group{conn: conn, path: path}
	for _, apply := range options {
		apply(g)
	}
	return g
}

// Create makes the group and its parents, unless it exists. Join does so too.
func (g *Group) Create(ctx context.Context) error {
	create := zkrecipes.CreateOp(g.path, nil, zkrecipes.WithParents())
	_, err := g.conn.Write(ctx, zkrecipes.Txn{Ops: []zkrecipes.Op{create}, AnySession: true, Repeatable: true})
	if errors.Is(err, zkrecipes.ErrNodeExists) {
		return nil
	}
	return err
}

// Delete removes the group and its members in one transaction, which ends their
// memberships with [ErrDeleted]. A member whose session ends before it hears of
// that creates the group anew. A missing group is no error.
func (g *Group) Delete(ctx context.Context) error {
	var pacer retry.Pacer
	for round := 1; ; round++ {
		paths, err := g.memberPaths(ctx)
		if errors.Is(err, zkrecipes.ErrNoNode) {
			return nil
		} else if err != nil {
			return err
		}
		var deletes []zkrecipes.Op
		for _, path := range append(paths, g.path) {
			deletes = append(deletes, zkrecipes.DeleteOp(path, zkrecipes.AnyVersion))
		}
		_, err = g.conn.Write(ctx, zkrecipes.Txn{Ops: deletes, AnySession: true})
		if !retry.Is(err, retry.Conflict) || round == maxDeleteRounds {
			return err
		}
		pacer.Record(err)
		if err := pacer.Wait(ctx); err != nil {
			return zkconn.Named("delete group", g.path, err)
		}
	}
}

// List reads the members, sorted by id. A missing group has none. A member that
// the client may not read is left out.
func (g *Group) List(ctx context.Context) ([]Member, error) {
	paths, err := g.memberPaths(ctx)
	if err != nil && !errors.Is(err, zkrecipes.ErrNoNode) {
		return nil, err
	}
	queries := make([]zkrecipes.Query, len(paths))
	for i, path := range paths {
		queries[i] = zkrecipes.DataQuery(path)
	}
	results, err := g.conn.Read(ctx, queries...)
	if err != nil {
		return nil, err
	}
	var members []Member
	for _, result := range results {
		if result.Err == nil {
			members = append(members, memberOf(zpath.Base(result.Path), result.Data, result.Stat))
		} else if !errors.Is(result.Err, zkrecipes.ErrNoNode) && !errors.Is(result.Err, zkrecipes.ErrNoAuth) {
			return nil, result.Err
		}
	}
	return sorted(members), nil
}

// Watch yields the present state and later ones until ctx ends. A slow loop
// skips to the latest. If the group cannot be read at the start, or the client
// is closed, the last state has the cause in Err.
func (g *Group) Watch(ctx context.Context) iter.Seq[State] {
	return func(yield func(State) bool) {
		cache, err := retry.Value(ctx, retry.Unapplied, func() (*pathcache.Cache, error) { return pathcache.Open(ctx, g.conn, g.path) })
		if err != nil {
			if ctx.Err() == nil {
				yield(State{Stale: true, Err: err})
			}
			return
		}
		defer cache.Close()
		for snapshot := range cache.Watch(ctx) {
			members := make([]Member, 0, snapshot.Len())
			for name, node := range snapshot.All() {
				members = append(members, memberOf(name, node.Data, node.Stat))
			}
			if !yield(State{Exists: snapshot.Exists, Members: sorted(members), Stale: snapshot.Stale, Err: snapshot.Err}) {
				return
			}
		}
	}
}

func (g *Group) memberPaths(ctx context.Context) (paths []string, err error) {
	results, err := g.conn.Read(ctx, zkrecipes.SyncQuery(), zkrecipes.ChildrenQuery(g.path))
	if err != nil {
		return nil, err
	}
	for _, name := range results[1].Children {
		paths = append(paths, zpath.Join(g.path, name))
	}
	return paths, results[1].Err
}

func memberOf(name string, data []byte, stat zkrecipes.Stat) Member {
	return Member{ID: zpath.Unescape(name), Data: data, Session: stat.EphemeralOwner, Since: time.UnixMilli(stat.Ctime)}
}

func sorted(members []Member) []Member {
	slices.SortFunc(members, func(a, b Member) int { return strings.Compare(a.ID, b.ID) })
	return members
}
