// Package seglog is an ordered log in bounded directories, on which queues and
// topics are built.
//
//	<dir>                           data: the kind of log, and its format
//	<dir>/id-<random>               stands for this log, and no later one at its path
//	<dir>/000000000007              a segment: version 0 while open, 1 once sealed
//	<dir>/000000000007/0000000042   an entry: a sequential node with the payload
//
// Only the last segment is open. An append checks its version and creates no
// parents, and one transaction seals it and opens the next, so a slow producer
// cannot write behind the readers. No position is used twice under one id, so
// whoever acts on a position that it read earlier checks the id with it.
package seglog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/batch"
	"github.com/zkrecipes/zkrecipes/internal/recipe/cas"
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

// Segment returns the number of the segment that p is in.
func (p Position) Segment() int64 { return int64(p) / segmentSpan }

func (p Position) index() int64 { return int64(p) % segmentSpan }

// Log is safe for many goroutines. Set its fields before its first use.
type Log struct {
	Conn zkrecipes.Conn
	Dir  string
	Kind string // stored in Dir, so that nothing else is taken for this log
	// Account has the limits that the log shares with the others of its recipe.
	Account *Account
	// Signals makes each append move the [View.Signal] of the account's root.
	Signals bool

	seen    atomic.Pointer[listing]
	appends batch.Queue[Addition, struct{}]

	// These belong to the goroutine that serves appends.
	writer cas.Writer
	tail   tail
}

// Path returns the node of the entry at p.
func (l *Log) Path(p Position) string {
	return fmt.Sprintf("%s/%0*d/%0*d", l.Dir, segmentDigits, p.Segment(), entryDigits, p.index())
}

// SegmentPath returns the node of a segment.
func (l *Log) SegmentPath(segment int64) string {
	return fmt.Sprintf("%s/%0*d", l.Dir, segmentDigits, segment)
}

// Parse undoes Path.
func (l *Log) Parse(path string) (Position, bool) {
	below, inside := strings.CutPrefix(path, l.Dir+"/")
	segmentName, entryName, _ := strings.Cut(below, "/")
	segment, isSegment := parseNumber(segmentName, segmentDigits)
	index, isEntry := parseNumber(entryName, entryDigits)
	p := at(segment, index)
	return p, inside && isSegment && isEntry && p >= 0 && p.Segment() == segment && p.index() == index
}

func parseNumber(name string, digits int) (int64, bool) {
	number, err := strconv.ParseUint(name, 10, 63)
	return int64(number), err == nil && len(name) == digits
}

// Entries returns the positions that a segment holds, in order.
func (l *Log) Entries(ctx context.Context, segment int64) ([]Position, error) {
	listing, err := l.readOne(ctx, zkrecipes.ChildrenQuery(l.SegmentPath(segment)))
	return Positions(segment, listing.Children), err
}

// Positions returns the entries among a segment's children, in order.
func Positions(segment int64, names []string) []Position {
	positions := make([]Position, 0, len(names))
	for _, name := range names {
		if index, ok := parseNumber(name, entryDigits); ok && index < segmentSpan {
			positions = append(positions, at(segment, index))
		}
	}
	slices.Sort(positions)
	return positions
}

// Read runs queries, and fails if any does for another reason than a missing node.
func (l *Log) Read(ctx context.Context, queries ...zkrecipes.Query) ([]zkrecipes.Result, error) {
	return missingOnly(l.Conn.Read(ctx, queries...))
}

func missingOnly(results []zkrecipes.Result, err error) ([]zkrecipes.Result, error) {
	for _, result := range results {
		if result.Err != nil && !errors.Is(result.Err, zkrecipes.ErrNoNode) {
			return nil, result.Err
		}
	}
	return results, err
}

func (l *Log) readOne(ctx context.Context, query zkrecipes.Query) (zkrecipes.Result, error) {
	results, err := l.Read(ctx, query)
	if err != nil {
		return zkrecipes.Result{}, err
	}
	return results[0], nil
}

// Sync makes later reads as fresh as the leader's.
func (l *Log) Sync(ctx context.Context) error {
	_, err := l.Read(ctx, zkrecipes.SyncQuery())
	return err
}

// Creations returns how many children a node has ever had.
func Creations(stat zkrecipes.Stat) int64 {
	return int64((uint32(stat.Cversion) + uint32(stat.NumChildren)) / 2)
}

// Drop removes segments of an identified log if they are all empty. None may be
// the view's last. Their versions do not matter, since an operator may have moved them.
func (v *View) Drop(ctx context.Context, segments ...int64) error {
	ops := []zkrecipes.Op{v.Check()}
	for _, segment := range segments {
		ops = append(ops, zkrecipes.DeleteOp(v.Log.SegmentPath(segment), zkrecipes.AnyVersion))
	}
	return v.Log.Tidy(ctx, ops...)
}

// Tidy applies a clean-up that whoever passes next tries again, if it finds the nodes changed.
func (l *Log) Tidy(ctx context.Context, ops ...zkrecipes.Op) error {
	err := l.writeRepeatable(ctx, ops...)
	if retry.Is(err, retry.Conflict|retry.InDoubt) {
		return nil
	}
	return err
}

func (l *Log) writeRepeatable(ctx context.Context, ops ...zkrecipes.Op) error {
	_, err := l.Conn.Write(ctx, zkrecipes.Txn{Ops: ops, Repeatable: true, AnySession: true})
	return err
}

// Sweep removes every empty segment but the last from an identified log.
func (l *Log) Sweep(ctx context.Context) error {
	s, err := l.Survey(ctx)
	for i, e := range s.extents {
		if err == nil && i < len(s.extents)-1 && e.stat.NumChildren == 0 {
			err = s.Drop(ctx, e.number)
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
