// Package group tracks which processes belong to a group.
//
// # Guarantees
//
// A member is listed from Join until it leaves or its session ends. In the next
// session it comes back by itself, with its latest data; it also restores its
// node if someone deletes or overwrites it. If its old node has outlasted an
// outage of the servers, it replaces that without a gap.
//
// A member that has left never comes back. No member ever evicts another that
// has its id.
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
// interrupts is finished in the background. A member that the client may not
// read is left out, and reported with [ErrIncomplete].
package group

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/recipe/member"
	"github.com/zkrecipes/zkrecipes/internal/recipe/mirror"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/pathcache"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

var (
	// ErrTaken says that another member has the id.
	ErrTaken = member.ErrTaken
	// ErrLeft says that a membership has ended by Leave.
	ErrLeft = member.ErrLeft
	// ErrDeleted says that a membership has ended because its group was deleted.
	ErrDeleted = member.ErrDeleted
	// ErrIncomplete says that the members are right, but some are left out.
	ErrIncomplete = pathcache.ErrIncomplete
)

// maxDeleteRounds stops a Delete that members keep overtaking.
const maxDeleteRounds = 32

// Member is one entry of a group.
type Member struct {
	// ID is what the member joined under.
	ID string
	// Data may be shared with other readers: do not modify it.
	Data []byte
	// Session is the id of the member's session, or 0 for a persistent node.
	Session int64
	// Since is when the member last joined, by the server's clock.
	Since time.Time
}

// Group is safe for many goroutines.
type Group struct {
	conn      zkrecipes.Conn
	path      string
	permanent bool
	invalid   error // what was wrong with the arguments of New
}

// Option changes a setting of [New].
type Option func(*Group)

// Permanent makes members create their group again when it is deleted. By
// default that ends their membership.
func Permanent() Option { return func(g *Group) { g.permanent = true } }

// New returns the group at path. It does no I/O: bad arguments fail the first call.
func New(conn zkrecipes.Conn, path string, options ...Option) *Group {
	g := &Group{conn: conn, path: path}
	g.invalid = cmp.Or(args.Apply(g, options), args.Check(conn, path))
	return g
}

// Create makes the group and its parents, unless it exists. Join does so too.
func (g *Group) Create(ctx context.Context) error {
	if g.invalid != nil {
		return zkconn.Named("create group", g.path, g.invalid)
	}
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
//
// Delete refuses what no member wrote, with zkrecipes.ErrNotEmpty: a persistent
// child, or data in the group's own node. It also refuses a child that it may not read.
func (g *Group) Delete(ctx context.Context) error {
	var pacer retry.Pacer
	for round := 1; ; round++ {
		deletes, err := g.planDelete(ctx)
		if err != nil || len(deletes) == 0 {
			return zkconn.Named("delete group", g.path, err)
		}
		_, err = g.conn.Write(ctx, zkrecipes.Txn{Ops: deletes, SameConnection: true})
		if !retry.Is(err, retry.Conflict|retry.Unapplied) || round == maxDeleteRounds {
			return err
		}
		pacer.Record(err)
		if err := pacer.Wait(ctx); err != nil {
			return zkconn.Named("delete group", g.path, err)
		}
	}
}

func (g *Group) planDelete(ctx context.Context) (deletes []zkrecipes.Op, err error) {
	nodes, err := g.read(ctx, zkrecipes.DataQuery(g.path))
	if err != nil {
		return nil, err
	}
	for _, node := range nodes {
		version := int32(zkrecipes.AnyVersion) // a member's update must not hold us up
		switch {
		case node.Err != nil:
			return nil, node.Err
		case node.Path == g.path && len(node.Data) > 0:
			return nil, zkconn.Because(zkrecipes.ErrNotEmpty, "this is no group: the node holds %d bytes of data", len(node.Data))
		case node.Path == g.path:
			version = node.Stat.Version
		case node.Stat.EphemeralOwner == 0:
			return nil, zkconn.Because(zkrecipes.ErrNotEmpty, "%q is a persistent node, and no member", node.Path)
		}
		deletes = append(deletes, zkrecipes.DeleteOp(node.Path, version))
	}
	return deletes, nil
}

// List reads the members, sorted by id. A missing group has none. If the client
// may not read some, List returns the others with [ErrIncomplete].
func (g *Group) List(ctx context.Context) ([]Member, error) {
	nodes, err := g.read(ctx)
	if err != nil {
		return nil, zkconn.Named("list members", g.path, err)
	}
	var members []Member
	var unreadable []string
	for _, node := range nodes {
		if node.Err == nil {
			members = append(members, memberOf(zpath.Base(node.Path), node.Data, node.Stat))
		} else {
			unreadable = append(unreadable, node.Path)
		}
	}
	if len(unreadable) > 0 {
		err = zkconn.Named("list members", g.path, mirror.LeftOut(ErrIncomplete, len(unreadable), slices.Min(unreadable), zkrecipes.ErrNoAuth))
	}
	return sorted(members), err
}

// read returns the data of the children, and then the results of further
// queries. It drops missing nodes, and the only error in a result is ErrNoAuth.
func (g *Group) read(ctx context.Context, further ...zkrecipes.Query) ([]zkrecipes.Result, error) {
	if g.invalid != nil {
		return nil, g.invalid
	}
	results, err := g.conn.Read(ctx, zkrecipes.SyncQuery(), zkrecipes.ChildrenQuery(g.path))
	if err != nil {
		return nil, err
	}
	listing := results[1]
	if listing.Err != nil && !isMissing(listing) {
		return nil, listing.Err
	}
	var queries []zkrecipes.Query
	for _, name := range listing.Children {
		queries = append(queries, zkrecipes.DataQuery(zpath.Join(g.path, name)))
	}
	results, err = g.conn.Read(ctx, append(queries, further...)...)
	if err != nil {
		return nil, err
	}
	results = slices.DeleteFunc(results, isMissing)
	for _, result := range results {
		if result.Err != nil && !errors.Is(result.Err, zkrecipes.ErrNoAuth) {
			return nil, result.Err
		}
	}
	return results, nil
}

func isMissing(result zkrecipes.Result) bool { return errors.Is(result.Err, zkrecipes.ErrNoNode) }

func memberOf(name string, data []byte, stat zkrecipes.Stat) Member {
	return Member{ID: zpath.Unescape(name), Data: data, Session: stat.EphemeralOwner, Since: time.UnixMilli(stat.Ctime)}
}

func sorted(members []Member) []Member {
	slices.SortFunc(members, func(a, b Member) int { return strings.Compare(a.ID, b.ID) })
	return members
}
