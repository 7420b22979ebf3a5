package seglog

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/cas"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	// format changes when a release can no longer share a log with the earlier ones.
	format   = "1"
	idPrefix = "id-"
	idLength = 12
)

var (
	// ErrForeign says that a node is not of the recipe that was pointed at it.
	ErrForeign = zkconn.Because(zkrecipes.ErrInvalidArgument, "a node is in use for something else")

	errChanged = zkconn.Because(zkrecipes.ErrBadVersion, "the log has changed")
)

// checkFormat refuses a node whose marker is not "<kind> <format>".
func checkFormat(path, kind, marker string) error {
	stored, ours := strings.CutPrefix(strings.TrimSpace(marker), kind+" ")
	_, numbered := parseNumber(stored, len(stored))
	switch {
	case !ours || !numbered:
		return zkconn.Because(ErrForeign, "%s", path)
	case stored != format:
		return zkconn.Because(zkrecipes.ErrUnsupported, "%s has format %s from a later release of zkrecipes, and this one reads format %s", path, stored, format)
	}
	return nil
}

// listing is what a log's directory holds.
type listing struct {
	// ID is the path of the node that stands for the log. One that the first
	// release wrote has none until it is identified.
	ID string
	// Segments are in order. All but the last are sealed.
	Segments []int64
	// Others are the children that the log knows nothing of.
	Others []string
}

// View is a log as it was read.
type View struct {
	listing
	Log *Log
	// Signal is the version of ID before anything else was read. Only [Identify] is sure to know it.
	Signal int32

	identified bool           // ID was there before anything else was read
	dir        zkrecipes.Stat // zero if there is no log
	stats      map[int64]zkrecipes.Result
}

// Exists reports whether anything was ever appended.
func (v *View) Exists() bool { return v.dir.Czxid != 0 }

// Created returns the zxid that began the log, or 0.
func (v *View) Created() int64 { return v.dir.Czxid }

// Check returns an operation that fails once the log has been deleted.
func (v *View) Check() zkrecipes.Op { return zkrecipes.CheckOp(v.ID, zkrecipes.AnyVersion) }

// CheckSignal is Check, and also fails once the signal has moved.
func (v *View) CheckSignal() zkrecipes.Op { return zkrecipes.CheckOp(v.ID, v.Signal) }

type reader func(context.Context, ...zkrecipes.Query) ([]zkrecipes.Result, error)

// look reads logs, and then more, in one request. The stats of the segments
// that the first log had last time can come along.
func look(ctx context.Context, read reader, logs []*Log, withStats bool, more ...zkrecipes.Query) ([]View, []zkrecipes.Result, error) {
	var queries []zkrecipes.Query
	expected := make([]listing, len(logs))
	for i, l := range logs {
		if seen := l.seen.Load(); seen != nil {
			expected[i] = *seen
		}
		if !withStats || i > 0 {
			expected[i].Segments = nil
		}
		queries = l.addQueries(queries, expected[i])
	}
	results, err := missingOnly(read(ctx, append(queries, more...)...))
	if err != nil {
		return nil, nil, err
	}
	views := make([]View, len(logs))
	for i, l := range logs {
		views[i], results, err = l.viewOf(results, expected[i])
		if err != nil {
			return nil, nil, err
		}
	}
	return views, results, nil
}

func (l *Log) addQueries(queries []zkrecipes.Query, expected listing) []zkrecipes.Query {
	if expected.ID != "" {
		queries = append(queries, zkrecipes.DataQuery(expected.ID))
	}
	queries = append(queries, zkrecipes.DataQuery(l.Dir))
	for _, segment := range expected.Segments {
		queries = append(queries, zkrecipes.DataQuery(l.SegmentPath(segment)))
	}
	return append(queries, zkrecipes.ChildrenQuery(l.Dir))
}

// viewOf takes the results of addQueries, and returns those that follow.
func (l *Log) viewOf(results []zkrecipes.Result, expected listing) (v View, rest []zkrecipes.Result, err error) {
	v.Log = l
	if expected.ID != "" {
		v.Signal, results = results[0].Stat.Version, results[1:]
	}
	n := len(expected.Segments)
	dir, stats, children, rest := results[0], results[1:1+n], results[1+n], results[2+n:]
	if dir.Err == nil && children.Err == nil {
		if err := checkFormat(l.Dir, l.Kind, string(dir.Data)); err != nil {
			return v, nil, err
		}
		v.dir, v.listing = dir.Stat, l.listingOf(children.Children)
	}
	v.identified = v.ID != "" && v.ID == expected.ID
	v.stats = make(map[int64]zkrecipes.Result, n)
	for i, segment := range expected.Segments {
		v.stats[segment] = stats[i]
	}
	l.seen.Store(new(v.listing))
	return v, rest, nil
}

func (l *Log) listingOf(names []string) (found listing) {
	for _, name := range names {
		segment, isSegment := parseNumber(name, segmentDigits)
		switch {
		case isSegment:
			found.Segments = append(found.Segments, segment)
		case strings.HasPrefix(name, idPrefix) && len(name) == len(idPrefix)+idLength:
			found.ID = max(found.ID, l.Dir+"/"+name)
		case name != cas.LineName:
			found.Others = append(found.Others, name)
		}
	}
	slices.Sort(found.Segments)
	return found
}

// Look reads the log's directory. It refuses one of another kind or a later format.
func (l *Log) Look(ctx context.Context) (View, error) {
	views, _, err := look(ctx, l.Conn.Read, []*Log{l}, false)
	if err != nil {
		return View{}, err
	}
	return views[0], nil
}

// Identify is Look for several logs, with more queries behind them, and gives
// an id to each log that exists without one.
func Identify(ctx context.Context, logs []*Log, more ...zkrecipes.Query) (views []View, results []zkrecipes.Result, err error) {
	err = retry.Do(ctx, retry.Conflict|retry.InDoubt, func() error {
		views, results, err = look(ctx, logs[0].Conn.Read, logs, false, more...)
		if err != nil {
			return err
		}
		for _, v := range views {
			if v.Exists() && v.ID == "" {
				return cmp.Or(v.repair(ctx, false), errChanged)
			} else if v.Exists() && !v.identified {
				return errChanged
			}
		}
		return nil
	})
	return views, results, err
}

// repair adds what the log lacks: its directory, its id, and if asked an open
// segment. The first segment comes with the directory, and a later one moves the
// directory's version, so a slow caller cannot bring back one that is used up.
func (v *View) repair(ctx context.Context, segment bool, conditions ...zkrecipes.Op) error {
	l, id, marker := v.Log, v.ID, []byte(v.Log.Kind+" "+format)
	ops := conditions
	if v.Exists() {
		ops = append(ops, zkrecipes.SwapOps(l.Dir, marker, v.dir.Version)...)
	} else {
		ops = append(ops, zkrecipes.CreateOp(l.Dir, marker, zkrecipes.WithParents()))
	}
	if id == "" {
		id = l.Dir + "/" + idPrefix + strings.ToLower(rand.Text()[:idLength])
		ops = append(ops, zkrecipes.CreateOp(id, nil))
	} else {
		ops = append(ops, v.Check())
	}
	if segment {
		// Each earlier segment was a creation, so this number is new.
		number := Creations(v.dir)
		if n := len(v.Segments); n > 0 {
			number = max(number, v.Segments[n-1]+1)
		}
		ops = append(ops, zkrecipes.CreateOp(l.SegmentPath(number), nil))
	}
	l.seen.Store(&listing{ID: id})
	return l.writeRepeatable(ctx, ops...)
}
