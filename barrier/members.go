package barrier

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/waitline"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
)

const (
	memberPrefix = "member-"
	// layoutSuffix follows the session in the name of a member that reports to the tally.
	layoutSuffix = ".2"
	// waitingVersion is the data version of a member's node until it is admitted.
	waitingVersion = 0
)

type member struct {
	name   string
	size   int
	number int64 // negative once an old server's sequence has wrapped
}

func namePrefix(size int, session string) string {
	return memberPrefix + strconv.Itoa(size) + "-" + session + layoutSuffix + "-"
}

func parseMember(name string) (member, bool) {
	rest, isMember := strings.CutPrefix(name, memberPrefix)
	sizeText, rest, _ := strings.Cut(rest, "-")
	_, numberText, _ := strings.Cut(rest, "-")
	size, sizeErr := strconv.Atoi(sizeText)
	number, numberErr := strconv.ParseInt(numberText, 10, 64)
	return member{name: name, size: size, number: number}, isMember && sizeErr == nil && numberErr == nil
}

func (m member) reportsToTally() bool { return strings.Contains(m.name, layoutSuffix+"-") }

// membersOf returns a listing's members in order of arrival. A missing directory has none.
func membersOf(listing zkrecipes.Result) ([]member, error) {
	if listing.Err != nil && !errors.Is(listing.Err, zkrecipes.ErrNoNode) {
		return nil, listing.Err
	}
	members := make([]member, 0, len(listing.Children))
	for _, name := range listing.Children {
		if m, ok := parseMember(name); ok {
			members = append(members, m)
		}
	}
	slices.SortFunc(members, func(a, b member) int { return cmp.Compare(uint32(a.number), uint32(b.number)) })
	return members, nil
}

func (d *Double) list(ctx context.Context) ([]member, error) {
	results, err := d.conn.Read(ctx, zkrecipes.ChildrenQuery(d.path))
	if err != nil {
		return nil, err
	}
	return membersOf(results[0])
}

func (d *Double) pathOf(m member) string { return zpath.Join(d.path, m.name) }

func (d *Double) query(m member) zkrecipes.Query { return zkrecipes.DataQuery(d.pathOf(m)) }

func (d *Double) queries(members []member, watcher *zkrecipes.Watcher) []zkrecipes.Query {
	queries := make([]zkrecipes.Query, len(members))
	for i, m := range members {
		queries[i] = d.query(m).Watched(watcher)
	}
	return queries
}

// read fails if any of the queries does, or finds a node that no session owns.
func (d *Double) read(ctx context.Context, queries ...zkrecipes.Query) ([]zkrecipes.Result, error) {
	results, err := d.conn.Read(ctx, queries...)
	for _, result := range results {
		err = cmp.Or(err, result.Err, waitline.RefusePersistent(result, ErrMismatch))
	}
	return results, err
}

func waits(node zkrecipes.Result) bool { return node.Stat.Version == waitingVersion }
