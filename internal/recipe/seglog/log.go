// Package seglog is an ordered log in bounded directories, on which queues and
// topics are built.
//
//	<dir>                           data: the kind of log
//	<dir>/000000000007              a segment: version 0 while open, 1 once sealed
//	<dir>/000000000007/0000000042   an entry: a sequential node with the payload
//
// Only the last segment is open. An append checks its version and creates no
// parents, and one transaction seals it and opens the next, so a slow producer
// cannot write behind the readers. The last segment is never removed, so no
// position is used twice.
package seglog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/batch"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	// SegmentSize is the number of entries at which a segment is sealed. Appends
	// that are under way may still add to it.
	SegmentSize = 1000
	// MaxSegments keeps the log's own listing at about a quarter of a megabyte.
	MaxSegments = 16_000

	segmentDigits = 12
	entryDigits   = 10
	segmentSpan   = 10_000_000
	openVersion   = 0
)

// ErrFull says that an append would take the log past its bound.
var ErrFull = zkconn.NewError("full", zkconn.State)

// Position orders the entries of a log. It leaps at the end of each segment.
type Position int64

func at(segment, index int64) Position { return Position(segment*segmentSpan + index) }

func (p Position) segment() int64 { return int64(p) / segmentSpan }
func (p Position) index() int64   { return int64(p) % segmentSpan }

// Log is safe for many goroutines. Set its fields before its first use.
type Log struct {
	Conn zkrecipes.Conn
	Dir  string
	Kind string // stored in Dir, so that tools can tell what it is
	// MaxLen, unless zero, bounds the number of entries.
	MaxLen int

	appends batch.Queue[[][]byte, struct{}]
	tail    tail // of the goroutine that serves appends
}

// Path returns the node of the entry at p.
func (l *Log) Path(p Position) string {
	return fmt.Sprintf("%s/%0*d/%0*d", l.Dir, segmentDigits, p.segment(), entryDigits, p.index())
}

func (l *Log) segmentPath(segment int64) string {
	return fmt.Sprintf("%s/%0*d", l.Dir, segmentDigits, segment)
}

// Parse undoes Path.
func (l *Log) Parse(path string) (Position, bool) {
	below, inside := strings.CutPrefix(path, l.Dir+"/")
	segmentName, entryName, _ := strings.Cut(below, "/")
	segment, isSegment := parseNumber(segmentName, segmentDigits)
	index, isEntry := parseNumber(entryName, entryDigits)
	p := at(segment, index)
	return p, inside && isSegment && isEntry && p >= 0 && p.segment() == segment && p.index() == index
}

func parseNumber(name string, digits int) (int64, bool) {
	number, err := strconv.ParseUint(name, 10, 63)
	return int64(number), err == nil && len(name) == digits
}

// Exists reports whether Dir is a log of this kind.
func (l *Log) Exists(ctx context.Context) (bool, error) {
	dir, err := l.readLast(ctx, zkrecipes.SyncQuery(), zkrecipes.DataQuery(l.Dir))
	return err == nil && string(dir.Data) == l.Kind, err
}

// Segments returns the segments' numbers in order. All but the last are sealed,
// so a later listing of their entries misses none.
func (l *Log) Segments(ctx context.Context) ([]int64, error) {
	return l.numberedChildren(ctx, l.Dir, segmentDigits)
}

// Entries returns the positions that a segment holds, in order.
func (l *Log) Entries(ctx context.Context, segment int64) ([]Position, error) {
	indexes, err := l.numberedChildren(ctx, l.segmentPath(segment), entryDigits)
	positions := make([]Position, len(indexes))
	for i, index := range indexes {
		positions[i] = at(segment, index)
	}
	return positions, err
}

func (l *Log) numberedChildren(ctx context.Context, dir string, digits int) ([]int64, error) {
	listing, err := l.readLast(ctx, zkrecipes.ChildrenQuery(dir))
	numbers := make([]int64, 0, len(listing.Children))
	for _, name := range listing.Children {
		if number, ok := parseNumber(name, digits); ok {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

// Read runs queries, and fails if any does for another reason than a missing node.
func (l *Log) Read(ctx context.Context, queries ...zkrecipes.Query) ([]zkrecipes.Result, error) {
	results, err := l.Conn.Read(ctx, queries...)
	for _, result := range results {
		if result.Err != nil && !errors.Is(result.Err, zkrecipes.ErrNoNode) {
			return nil, result.Err
		}
	}
	return results, err
}

func (l *Log) readLast(ctx context.Context, queries ...zkrecipes.Query) (zkrecipes.Result, error) {
	results, err := l.Read(ctx, queries...)
	if err != nil {
		return zkrecipes.Result{}, err
	}
	return results[len(results)-1], nil
}

// Creations returns how many children a node has ever had.
func Creations(stat zkrecipes.Stat) int64 {
	return (int64(stat.Cversion) + int64(stat.NumChildren)) / 2
}

// extent is what a segment's metadata tells.
type extent struct {
	number int64
	stat   zkrecipes.Stat
}

func (e extent) end() Position { return at(e.number, Creations(e.stat)) }

// start holds where entries are removed oldest first.
func (e extent) start() Position { return e.end() - Position(e.stat.NumChildren) }

func (e extent) sealed() bool { return e.stat.Version != openVersion }

// survey returns the extents of all segments, as fresh as the leader's.
func (l *Log) survey(ctx context.Context) ([]extent, error) {
	if _, err := l.Read(ctx, zkrecipes.SyncQuery()); err != nil {
		return nil, err
	}
	for {
		segments, err := l.Segments(ctx)
		if err != nil || len(segments) == 0 {
			return nil, err
		}
		queries := make([]zkrecipes.Query, len(segments))
		for i, segment := range segments {
			queries[i] = zkrecipes.DataQuery(l.segmentPath(segment))
		}
		results, err := l.Read(ctx, queries...)
		if err != nil {
			return nil, err
		}
		var extents []extent
		for i, result := range results {
			if result.Err == nil {
				extents = append(extents, extent{segments[i], result.Stat})
			}
		}
		if len(extents) > 0 {
			return extents, nil
		}
	}
}

// Len counts the entries. It is no snapshot while they come and go.
func (l *Log) Len(ctx context.Context) (n int, err error) {
	extents, err := l.survey(ctx)
	for _, e := range extents {
		n += int(e.stat.NumChildren)
	}
	return n, err
}

// Bounds returns the position of the oldest entry and the one after the newest,
// for a log that loses entries only to Trim.
func (l *Log) Bounds(ctx context.Context) (oldest, end Position, err error) {
	extents, err := l.survey(ctx)
	if len(extents) == 0 {
		return 0, 0, err
	}
	return firstFrom(extents, 0), extents[len(extents)-1].end(), nil
}

// firstFrom returns the first entry at or after p, or else the end of the log.
func firstFrom(extents []extent, p Position) Position {
	for _, e := range extents {
		if first := max(p, e.start()); first < e.end() {
			return first
		}
	}
	return extents[len(extents)-1].end()
}

// Drop removes a sealed segment if it is empty.
func (l *Log) Drop(ctx context.Context, segment int64) error {
	ops := []zkrecipes.Op{zkrecipes.DeleteOp(l.segmentPath(segment), openVersion+1)}
	_, err := l.Conn.Write(ctx, zkrecipes.Txn{Ops: ops, Repeatable: true, AnySession: true})
	if retry.Is(err, retry.Conflict|retry.InDoubt) {
		return nil // whoever passes next tries again
	}
	return err
}

// Sweep removes every sealed segment that is empty.
func (l *Log) Sweep(ctx context.Context) error {
	extents, err := l.survey(ctx)
	for _, e := range extents {
		if err == nil && e.sealed() && e.stat.NumChildren == 0 {
			err = l.Drop(ctx, e.number)
		}
	}
	return err
}

// Below returns the path of a recipe's own node under the user's. An invalid
// path comes back as it is, so that its first use is refused under its own name.
func Below(path, name string) string {
	if zpath.Validate(path, false) != nil {
		return path
	}
	return zpath.Join(path, name)
}
