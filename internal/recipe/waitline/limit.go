package waitline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
)

// A semaphore's stored limit is in the name of a persistent child, so that every
// listing has it. The name also reads as a mutex at the head of the line. A release
// that knows no stored limit therefore refuses the path, instead of using its own.
const (
	limitPrefix = "limit-"
	limitSuffix = "-" + string(Mutex) + "0000000000"
)

func limitName(limit int) string { return fmt.Sprint(limitPrefix, limit, limitSuffix) }

// parseLimit returns 0 for any other child.
func parseLimit(name string) int {
	rest, ok := strings.CutPrefix(name, limitPrefix)
	if !ok {
		return 0
	}
	limit, err := strconv.Atoi(strings.TrimSuffix(rest, limitSuffix))
	if err != nil || limit < 1 || name != limitName(limit) {
		return 0
	}
	return limit
}

func isLimit(name string) bool { return parseLimit(name) > 0 }

// limitOf is the limit that applies to a contender of a semaphore.
func (l listing) limitOf(marker Marker) int { return cmp.Or(l.storedLimit, marker.Permits()) }

// Limit returns the limit that a contender of this line would meet.
func (l *Line) Limit(ctx context.Context) (int, error) {
	line, err := l.list(ctx)
	if err != nil {
		return 0, err
	}
	return line.limitOf(l.Marker), nil
}

// SetLimit stores a limit for all semaphores of the directory.
func (l *Line) SetLimit(ctx context.Context, limit int) error {
	if err := l.Check(); err != nil {
		return err
	}
	return retry.Do(ctx, retry.Conflict|retry.Expired, func() error {
		children, err := l.Read(ctx, zkrecipes.ChildrenQuery(l.Dir))
		if err != nil && !errors.Is(err, zkrecipes.ErrNoNode) {
			return err
		}
		before := inLine(children.Children)
		for i := range before.entries {
			if other := &before.entries[i]; other.Marker.Permits() == 0 {
				return l.mismatch(other)
			}
		}
		var ops []zkrecipes.Op
		for _, name := range children.Children {
			if isLimit(name) {
				ops = append(ops, zkrecipes.DeleteOp(l.pathOf(name), zkrecipes.AnyVersion))
			}
		}
		ops = append(ops, zkrecipes.CreateOp(l.pathOf(limitName(limit)), nil, zkrecipes.WithContainerParent()))
		commit, err := l.Conn.Write(ctx, zkrecipes.Txn{Ops: ops, Then: []zkrecipes.Query{zkrecipes.ChildrenQuery(l.Dir)}})
		if err != nil {
			return err
		}
		return l.markSurplus(ctx, before, inLine(commit.Reads[0].Children).entries, limit)
	})
}

// markSurplus writes to the nodes that may hold beyond a lowered limit. The first
// waiter would take such a predecessor for a waiter, and miss the other releases.
func (l *Line) markSurplus(ctx context.Context, before listing, entries []Entry, limit int) error {
	var queries []zkrecipes.Query
	for place, e := range entries {
		if limit <= place && place < before.limitOf(e.Marker) {
			queries = append(queries, zkrecipes.DataQuery(l.pathOf(e.name)))
		}
	}
	surplus, err := l.Conn.Read(ctx, queries...)
	if err != nil {
		return err
	}
	for _, found := range surplus {
		if found.Err != nil || found.Stat.Version != 0 {
			continue
		}
		txn := zkrecipes.Txn{Ops: []zkrecipes.Op{zkrecipes.SetOp(found.Path, found.Data, 0)}, AnySession: true, Repeatable: true}
		if _, err := l.Conn.Write(ctx, txn); err != nil && !retry.Is(err, retry.Conflict) {
			return err
		}
	}
	return nil
}
