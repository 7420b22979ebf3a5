package seglog

import (
	"context"
	"slices"
	"time"

	"github.com/zkrecipes/zkrecipes"
)

// extent is what a segment's metadata tells.
type extent struct {
	number int64
	stat   zkrecipes.Stat
}

func (e extent) end() Position { return at(e.number, Creations(e.stat)) }

func (e extent) sealed() bool { return e.stat.Version != openVersion }

// Survey is a view with the size of each segment. It is no snapshot while entries come and go.
type Survey struct {
	View
	extents []extent
}

// Survey reads the log, as fresh as the leader has it.
func (l *Log) Survey(ctx context.Context) (Survey, error) {
	if err := l.Sync(ctx); err != nil {
		return Survey{}, err
	}
	return l.survey(ctx)
}

func (l *Log) survey(ctx context.Context) (Survey, error) {
	for {
		views, _, err := look(ctx, l.Conn.Read, []*Log{l}, true)
		if err != nil {
			return Survey{}, err
		}
		s, err := views[0].Survey(ctx)
		// All segments may have been used up since they were listed.
		if err != nil || len(s.extents) > 0 || len(s.Segments) == 0 {
			return s, err
		}
	}
}

// Survey adds the sizes of the segments to a view.
func (v *View) Survey(ctx context.Context) (Survey, error) {
	extents, err := v.extentsOf(ctx, v.Segments)
	return Survey{*v, extents}, err
}

// extentsOf leaves out the segments that have gone.
func (v *View) extentsOf(ctx context.Context, segments []int64) (extents []extent, err error) {
	var unknown []int64
	var queries []zkrecipes.Query
	for _, segment := range segments {
		if _, known := v.stats[segment]; !known {
			unknown, queries = append(unknown, segment), append(queries, zkrecipes.DataQuery(v.Log.SegmentPath(segment)))
		}
	}
	if len(queries) > 0 {
		results, err := v.Log.Read(ctx, queries...)
		if err != nil {
			return nil, err
		}
		for i, result := range results {
			v.stats[unknown[i]] = result
		}
	}
	for _, segment := range segments {
		if found := v.stats[segment]; found.Err == nil {
			extents = append(extents, extent{segment, found.Stat})
		}
	}
	return extents, nil
}

// Dir is a directory of entries.
type Dir struct {
	Path string
	Stat zkrecipes.Stat
}

// Dirs returns the segments.
func (s *Survey) Dirs() []Dir {
	dirs := make([]Dir, len(s.extents))
	for i, e := range s.extents {
		dirs[i] = Dir{s.Log.SegmentPath(e.number), e.stat}
	}
	return dirs
}

func entriesIn(dirs []Dir) (n int) {
	for _, dir := range dirs {
		n += int(dir.Stat.NumChildren)
	}
	return n
}

// Len counts the entries.
func (s *Survey) Len() (n int) {
	for _, e := range s.extents {
		n += int(e.stat.NumChildren)
	}
	return n
}

// End returns the position after the newest entry.
func (s *Survey) End() Position {
	if len(s.extents) == 0 {
		return 0
	}
	return s.extents[len(s.extents)-1].end()
}

// First returns the first entry at or after p, or else the end of the log. Like
// the searches below it lists, since an operator may have deleted any entry.
func (s *Survey) First(ctx context.Context, p Position) (Position, error) {
	for _, e := range s.extents {
		if e.end() <= p || e.stat.NumChildren == 0 {
			continue
		}
		entries, err := s.Log.Entries(ctx, e.number)
		if err != nil {
			return 0, err
		}
		if i, _ := slices.BinarySearch(entries, p); i < len(entries) {
			return entries[i], nil
		}
	}
	return s.End(), nil
}

// Newest returns the position from which on there are count entries, or 0 if there are no more.
func (s *Survey) Newest(ctx context.Context, count int) (Position, error) {
	for _, e := range slices.Backward(s.extents) {
		if count >= int(e.stat.NumChildren) {
			count -= int(e.stat.NumChildren)
			continue
		}
		entries, err := s.Log.Entries(ctx, e.number)
		surveyed, _ := slices.BinarySearch(entries, e.end())
		if count == 0 || surveyed == 0 {
			return e.end(), err
		}
		return entries[max(surveyed-count, 0)], nil
	}
	return 0, nil
}

// Since returns the first entry that the server stored at or after t, or else the end of the log.
func (s *Survey) Since(ctx context.Context, t time.Time) (Position, error) {
	for _, e := range s.extents {
		// No entry is older than its segment.
		if !time.UnixMilli(e.stat.Ctime).Before(t) {
			return at(e.number, 0), nil
		}
		entries, err := s.Log.Entries(ctx, e.number)
		if err != nil {
			return 0, err
		}
		old, err := s.countOlder(ctx, entries, t)
		if err != nil {
			return 0, err
		}
		if old < len(entries) {
			return entries[old], nil
		}
	}
	return s.End(), nil
}

// countOlder bisects. It begins with the oldest entry, which mostly is the
// answer. An entry that has just gone says nothing of its neighbours.
func (s *Survey) countOlder(ctx context.Context, entries []Position, t time.Time) (int, error) {
	low, high := 0, len(entries)
	for probe := low; low < high; probe = low + (high-low)/2 {
		entry, err := s.Log.readOne(ctx, zkrecipes.StatQuery(s.Log.Path(entries[probe])))
		switch {
		case err != nil:
			return 0, err
		case entry.Err == nil && time.UnixMilli(entry.Stat.Ctime).Before(t):
			low = probe + 1
		default:
			high = probe
		}
	}
	return low, nil
}

// DirsOf returns the segments of several logs.
func DirsOf(ctx context.Context, logs []*Log) (dirs []Dir, err error) {
	if len(logs) == 0 {
		return nil, nil
	}
	views, _, err := look(ctx, logs[0].Conn.Read, logs, false)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, v := range views {
		for _, segment := range v.Segments {
			paths = append(paths, v.Log.SegmentPath(segment))
		}
	}
	return logs[0].Dirs(ctx, paths)
}

// Dirs reads those of the directories that exist.
func (l *Log) Dirs(ctx context.Context, paths []string) (dirs []Dir, err error) {
	queries := make([]zkrecipes.Query, len(paths))
	for i, path := range paths {
		queries[i] = zkrecipes.DataQuery(path)
	}
	results, err := l.Read(ctx, queries...)
	for i, result := range results {
		if result.Err == nil {
			dirs = append(dirs, Dir{paths[i], result.Stat})
		}
	}
	return dirs, err
}
