package waitline

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/follow"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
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
	Revoked bool
}

// RefusePersistent returns an error for a node with a contender's name that no
// session owns. It will never leave, and nobody acts in its name.
func RefusePersistent(found zkrecipes.Result, sentinel error) error {
	if found.Err != nil || found.Stat.EphemeralOwner != 0 {
		return nil
	}
	return zkconn.Because(sentinel, "%q is named like a contender but is persistent, as after a restore; delete it", found.Path)
}

func describe(found zkrecipes.Result) (Contender, error) {
	if err := cmp.Or(found.Err, RefusePersistent(found, ErrMismatch)); err != nil {
		return Contender{}, err
	}
	name := zpath.Base(found.Path)
	marker, _, _ := parseName(name)
	return Contender{
		Node: name, Data: found.Data, Session: found.Stat.EphemeralOwner,
		Since: time.UnixMilli(found.Stat.Ctime), Shared: marker.Shared(), Permits: marker.Permits(),
		Revoked: string(found.Data) == zkconn.RevokeRequest,
	}, nil
}

// Describe reads the named children, and leaves out those that are gone.
func (l *Line) Describe(ctx context.Context, names []string) ([]Contender, error) {
	queries := make([]zkrecipes.Query, len(names))
	for i, name := range names {
		queries[i] = zkrecipes.DataQuery(l.pathOf(name))
	}
	results, err := l.Conn.Read(ctx, queries...)
	if err != nil {
		return nil, err
	}
	var contenders []Contender
	for _, found := range results {
		c, err := describe(found)
		if errors.Is(err, zkrecipes.ErrNoNode) {
			continue
		} else if err != nil {
			return nil, zkconn.Named("list contenders", l.Dir, err)
		}
		contenders = append(contenders, c)
	}
	return contenders, nil
}

// Contenders returns everyone in the directory in order, whatever their recipe.
func (l *Line) Contenders(ctx context.Context) ([]Contender, error) {
	line, err := l.list(ctx)
	if err != nil {
		return nil, err
	}
	names := make([]string, len(line.entries))
	for i, e := range line.entries {
		names[i] = e.name
	}
	contenders, err := l.Describe(ctx, names)
	onlyReaders := true
	for place := range contenders {
		c := &contenders[place]
		c.Permits = cmp.Or(line.storedLimit, c.Permits)
		onlyReaders = onlyReaders && c.Shared
		c.Holds = onlyReaders || place < max(c.Permits, 1)
	}
	return contenders, err
}

// list takes a missing directory for an empty one.
func (l *Line) list(ctx context.Context) (listing, error) {
	if err := l.Check(); err != nil {
		return listing{}, zkconn.Named("list contenders", l.Dir, err)
	}
	children, err := l.Read(ctx, zkrecipes.ChildrenQuery(l.Dir))
	if err != nil && !errors.Is(err, zkrecipes.ErrNoNode) {
		return listing{}, err
	}
	return inLine(children.Children), nil
}

// First returns the head of the line, or a zero Contender if it is empty. A
// watcher, if given, becomes ready when that changes, but not when others join.
func (l *Line) First(ctx context.Context, watcher *zkrecipes.Watcher) (Contender, error) {
	return retry.Value(ctx, retry.Conflict, func() (Contender, error) { return l.first(ctx, watcher) })
}

// first fails with ErrNoNode if the head leaves meanwhile.
func (l *Line) first(ctx context.Context, watcher *zkrecipes.Watcher) (Contender, error) {
	line, err := l.list(ctx)
	entries := line.entries
	if err == nil && len(entries) == 0 && watcher != nil {
		var children zkrecipes.Result
		children, err = follow.Read(ctx, l.Conn, zkrecipes.ChildrenQuery(l.Dir), watcher)
		entries = inLine(children.Children).entries
	}
	if err != nil || len(entries) == 0 {
		return Contender{}, err
	}
	found, err := l.Read(ctx, zkrecipes.DataQuery(l.pathOf(entries[0].name)).Watched(watcher))
	if err != nil {
		return Contender{}, err
	}
	first, err := describe(found)
	first.Holds = err == nil
	return first, zkconn.Named("find holder", l.Dir, err)
}

// Read runs one query, and returns its error too.
func (l *Line) Read(ctx context.Context, query zkrecipes.Query) (zkrecipes.Result, error) {
	results, err := l.Conn.Read(ctx, query)
	if err != nil {
		return zkrecipes.Result{}, err
	}
	return results[0], results[0].Err
}
