package partition

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/recipe/waitline"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/pathcache"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// layoutDepth reaches parts/<index>/<contender>.
const layoutDepth = 3

// State is who owned what a moment ago. Use it to route and to display: only a
// [Part] is a hold.
type State struct {
	// Parts has each part at its index.
	Parts []PartState
	// Members is sorted by name. It includes those whose parts wait for them.
	Members []Member
	// Stale says that a watch has no connection, so things may have changed unseen.
	Stale bool
}

// PartState is one part of a [State].
type PartState struct {
	// Index is the part's number.
	Index int
	// Owner is the name of the member that holds the part, or empty if none does.
	Owner string
	// Session is the id of the owner's session.
	Session int64
	// Assigned is the name that the part is meant for. It differs from Owner
	// while the part moves, or waits for its member.
	Assigned string
}

// Member is one name in a [State].
type Member struct {
	// Name is what the member passed to Run.
	Name string
	// Processes is how many run under the name: 0 while it is away, 2 in an overlapping deploy.
	Processes int
	// Until is when the grace period of a member that is away ends, by the server's
	// clock. It is zero until a live member has seen it go.
	Until time.Time
}

// Locate returns the part that a key belongs to, as [Set.PartOf] maps it. A state
// that came with an error has no parts, and gives the index -1.
func (s State) Locate(key string) PartState {
	if len(s.Parts) == 0 {
		return PartState{Index: -1}
	}
	return s.Parts[partOf(key, len(s.Parts))]
}

// Settled reports whether each part is held by the member that it is meant for.
func (s State) Settled() bool {
	return len(s.Parts) > 0 && !slices.ContainsFunc(s.Parts, func(p PartState) bool { return p.Owner == "" || p.Owner != p.Assigned })
}

// Read returns the state of the parts at path, however many they are. It writes
// nothing. If no member has ever run there, the error matches zkrecipes.ErrNoNode.
func Read(ctx context.Context, conn zkrecipes.Conn, path string) (state State, err error) {
	defer func() { err = zkconn.Named("read partition", path, err) }()
	if err := args.Check(conn, path); err != nil {
		return State{}, err
	}
	// A look at the plan spares loading a tree that is something else.
	planPath := zpath.Join(path, planNode)
	results, err := conn.Read(ctx, zkrecipes.SyncQuery(), zkrecipes.StatQuery(planPath))
	if err != nil {
		return State{}, err
	}
	if err := results[1].Err; err != nil {
		return State{}, err
	}
	cache, err := pathcache.Open(ctx, conn, path, pathcache.WithDepth(layoutDepth))
	if err != nil {
		return State{}, err
	}
	defer cache.Close()
	return stateOf(cache.Snapshot())
}

// Watch yields the present state and later ones until ctx ends. A slow loop skips
// to the latest. While the state cannot be read it yields the error of [Read],
// and goes on. It ends with an error if it cannot start, or the client is closed.
func Watch(ctx context.Context, conn zkrecipes.Conn, path string) iter.Seq2[State, error] {
	return func(yield func(State, error) bool) {
		cache, err := retry.Value(ctx, retry.Unapplied, func() (*pathcache.Cache, error) {
			return pathcache.Open(ctx, conn, path, pathcache.WithDepth(layoutDepth))
		})
		if err != nil {
			if ctx.Err() == nil {
				yield(State{}, err)
			}
			return
		}
		defer cache.Close()
		for snapshot := range cache.Watch(ctx) {
			state, err := stateOf(snapshot)
			if !yield(state, zkconn.Named("watch partition", path, err)) {
				return
			}
		}
	}
}

func stateOf(snapshot pathcache.Snapshot) (State, error) {
	node, exists := snapshot.Get(planNode)
	if snapshot.Err != nil || !exists {
		return State{}, cmp.Or(snapshot.Err, zkconn.Because(zkrecipes.ErrNoNode, "the path has no plan"))
	}
	stored, err := decodePlan(node.Path, node.Data)
	if err != nil {
		return State{}, err
	}
	parts := make([]PartState, stored.Parts)
	for index := range parts {
		parts[index].Index = index
	}
	members := map[string]Member{}
	for name, s := range stored.Shares {
		members[name] = Member{Name: name, Until: s.Until}
		for _, index := range s.Parts {
			if 0 <= index && index < len(parts) {
				parts[index].Assigned = name
			}
		}
	}
	oldest := make([]int64, len(parts))
	names := map[int64]string{} // by session
	for name, node := range snapshot.All() {
		dir, rest, _ := strings.Cut(name, "/")
		if p, ok := parseProcess(rest); ok && dir == membersDir && node.Stat.EphemeralOwner != 0 {
			names[node.Stat.EphemeralOwner] = p.name
			members[p.name] = Member{Name: p.name, Processes: members[p.name].Processes + 1}
		}
		index, sequence, ok := parseContender(rest)
		if dir != partsDir || !ok || index >= len(parts) || node.Stat.EphemeralOwner == 0 {
			continue
		}
		if part := &parts[index]; part.Session == 0 || sequence < oldest[index] {
			part.Owner, part.Session, oldest[index] = string(node.Data), node.Stat.EphemeralOwner, sequence
		}
	}
	for index, part := range parts {
		if part.Owner == zkconn.RevokeRequest { // it has replaced the name
			parts[index].Owner = names[part.Session]
		}
	}
	sorted := slices.SortedFunc(maps.Values(members), func(a, b Member) int { return cmp.Compare(a.Name, b.Name) })
	return State{Parts: parts, Members: sorted, Stale: snapshot.Stale}, nil
}

// parseContender takes a name below the parts' directory.
func parseContender(name string) (index int, sequence int64, ok bool) {
	dir, node, _ := strings.Cut(name, "/")
	index, err := strconv.Atoi(dir)
	_, sequence, numbered := waitline.CutSequence(node)
	return index, sequence, err == nil && index >= 0 && numbered && waitline.IsContender(node)
}
