package waitline

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/follow"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
)

// Contender converts to lock.Contender, which documents it.
type Contender struct {
	Node    string
	Data    []byte
	Session int64
	Since   time.Time
	Holds   bool
	Shared  bool
	Permits int
}

func describe(e Entry, found zkrecipes.Result) Contender {
	return Contender{
		Node: strings.Clone(e.name), Data: found.Data, Session: found.Stat.EphemeralOwner,
		Since: time.UnixMilli(found.Stat.Ctime), Shared: e.Marker.Shared(), Permits: e.Marker.Permits(),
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
		queries[i] = zkrecipes.DataQuery(l.pathOf(e.name))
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

func (l *Line) entries(ctx context.Context) ([]Entry, error) {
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
	return retry.Value(ctx, retry.Conflict, func() (Contender, error) { return l.first(ctx, watcher) })
}

// first fails with ErrNoNode if the head leaves meanwhile.
func (l *Line) first(ctx context.Context, watcher *zkrecipes.Watcher) (Contender, error) {
	entries, err := l.entries(ctx)
	if err == nil && len(entries) == 0 && watcher != nil {
		var children zkrecipes.Result
		children, err = follow.Read(ctx, l.Conn, zkrecipes.ChildrenQuery(l.Dir), watcher)
		entries = inLine(children.Children)
	}
	if err != nil || len(entries) == 0 {
		return Contender{}, err
	}
	found, err := l.Read(ctx, zkrecipes.DataQuery(l.pathOf(entries[0].name)).Watched(watcher))
	if err != nil {
		return Contender{}, err
	}
	first := describe(entries[0], found)
	first.Holds = true
	return first, nil
}

// Read runs one query, and returns its error too.
func (l *Line) Read(ctx context.Context, query zkrecipes.Query) (zkrecipes.Result, error) {
	results, err := l.Conn.Read(ctx, query)
	if err != nil {
		return zkrecipes.Result{}, err
	}
	return results[0], results[0].Err
}
