package waitline

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/follow"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
)

// Contender is one node in a line, as the server showed it a moment ago.
type Contender struct {
	Node    string    // its name
	Data    []byte    // what its owner wrote into it
	Session int64     // its owner
	Since   time.Time // when it joined, by the server's clock
	Holds   bool      // nothing stands in its way
	Shared  bool      // it is a reader
	Permits int       // the limit of its semaphore, or 0
}

func describe(e entry, found zkrecipes.Result) Contender {
	return Contender{
		Node: strings.Clone(e.name), Data: found.Data, Session: found.Stat.EphemeralOwner,
		Since: time.UnixMilli(found.Stat.Ctime), Shared: e.marker.Shared(), Permits: e.marker.Permits(),
	}
}

// Contenders returns everyone in the directory in order, whatever their recipe.
func (l *Line) Contenders(ctx context.Context) ([]Contender, error) {
	entries, err := l.entries(ctx)
	if err != nil {
		return nil, err
	}
	queries := make([]zkrecipes.Query, len(entries))
	for i, e := range entries {
		queries[i] = zkrecipes.DataQuery(zpath.Join(l.Dir, e.name))
	}
	results, err := l.Conn.Read(ctx, queries...)
	if err != nil {
		return nil, err
	}
	var contenders []Contender
	onlyReaders := true
	for i, found := range results {
		if errors.Is(found.Err, zkrecipes.ErrNoNode) {
			continue
		} else if found.Err != nil {
			return nil, found.Err
		}
		c := describe(entries[i], found)
		onlyReaders = onlyReaders && c.Shared
		c.Holds = onlyReaders || len(contenders) < max(c.Permits, 1)
		contenders = append(contenders, c)
	}
	return contenders, nil
}

func (l *Line) entries(ctx context.Context) ([]entry, error) {
	results, err := l.Conn.Read(ctx, zkrecipes.ChildrenQuery(l.Dir))
	if err != nil {
		return nil, err
	}
	if err := results[0].Err; err != nil && !errors.Is(err, zkrecipes.ErrNoNode) {
		return nil, err
	}
	return inLine(results[0].Children), nil
}

// First returns the head of the line, or a zero Contender if it is empty. A
// watcher, if given, becomes ready when that changes, but not when others join.
func (l *Line) First(ctx context.Context, watcher *zkrecipes.Watcher) (Contender, error) {
	for {
		entries, err := l.entries(ctx)
		if err == nil && len(entries) == 0 && watcher != nil {
			var listing zkrecipes.Result
			listing, err = follow.Read(ctx, l.Conn, zkrecipes.ChildrenQuery(l.Dir), watcher)
			entries = inLine(listing.Children)
		}
		if err != nil || len(entries) == 0 {
			return Contender{}, err
		}
		results, err := l.Conn.Read(ctx, zkrecipes.DataQuery(zpath.Join(l.Dir, entries[0].name)).Watched(watcher))
		if err != nil {
			return Contender{}, err
		}
		if found := results[0]; found.Err == nil {
			first := describe(entries[0], found)
			first.Holds = true
			return first, nil
		} else if !errors.Is(found.Err, zkrecipes.ErrNoNode) {
			return Contender{}, found.Err
		}
	}
}
