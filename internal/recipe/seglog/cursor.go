package seglog

import (
	"context"
	"slices"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	firstReadAhead = 8
	maxReadAhead   = 512
	readAheadBytes = 4 << 20
)

// Place is a position in one log, and in no later one at its path.
type Place struct {
	Position Position
	// Created is [View.Created], which is 0 before the log exists.
	Created int64
}

// Entry is one step of a cursor.
type Entry struct {
	Place
	// Gap says that this is no entry: some were removed unread, and Position is where the log goes on.
	Gap  bool
	Data []byte
	Time time.Time
}

// Cursor reads a log in order. It lists only when something is missing: entries
// are numbered without holes, and a segment's metadata tells both how many there
// are and whether that number is final.
type Cursor struct {
	log       *Log
	next      Position
	created   int64
	segment   extent // as last read; its czxid is zero before that
	readAhead int
	seal      *zkrecipes.Watcher // on the segment; nil until a wait needs it
}

// Cursor returns a cursor whose first entry is the one at from. Close it after use.
func (l *Log) Cursor(from Place) *Cursor {
	return &Cursor{log: l, next: from.Position, created: from.Created, readAhead: firstReadAhead}
}

// Close removes the cursor's watch. The cursor can be used again.
func (c *Cursor) Close() {
	if c.seal != nil {
		c.seal.Close()
		c.seal = nil
	}
}

func (c *Cursor) moveTo(p Position) {
	c.Close()
	c.next, c.segment = p, extent{}
}

// Next waits for at least one entry. After an error the cursor stands where it stood.
func (c *Cursor) Next(ctx context.Context) (entries []Entry, err error) {
	for len(entries) == 0 && err == nil {
		switch {
		case c.next < c.segment.end():
			entries, err = c.fetch(ctx, min(int(c.segment.end()-c.next), c.readAhead))
		case c.segment.sealed():
			c.moveTo(at(c.next.Segment()+1, 0))
		default:
			entries, err = c.await(ctx)
		}
	}
	return entries, err
}

func (c *Cursor) segmentQuery() zkrecipes.Query {
	return zkrecipes.DataQuery(c.log.SegmentPath(c.next.Segment()))
}

// observe takes the segment and then the log's directory, and reports false if
// they are not those that the cursor was in.
func (c *Cursor) observe(results []zkrecipes.Result) bool {
	segment, dir := results[0], results[1]
	now := extent{c.next.Segment(), segment.Stat}
	if segment.Err != nil || dir.Stat.Czxid != c.created || c.replacedBy(now) || checkFormat(c.log.Dir, c.log.Kind, string(dir.Data)) != nil {
		return false
	}
	c.segment = now
	return true
}

// replacedBy reports whether the segment has been deleted and begun again.
func (c *Cursor) replacedBy(now extent) bool {
	known := c.segment.stat.Czxid
	return now.end() < c.next || known != 0 && known != now.stat.Czxid
}

func (c *Cursor) fetch(ctx context.Context, count int) ([]Entry, error) {
	queries := make([]zkrecipes.Query, count, count+2)
	for i := range queries {
		queries[i] = zkrecipes.DataQuery(c.log.Path(c.next + Position(i)))
	}
	results, err := c.log.Read(ctx, append(queries, c.segmentQuery(), zkrecipes.DataQuery(c.log.Dir))...)
	if err != nil {
		return nil, err
	}
	if !c.observe(results[count:]) || results[0].Err != nil {
		return c.reorient(ctx)
	}
	entries, largest := make([]Entry, 0, count), 1
	for _, found := range results[:count] {
		if found.Err != nil {
			break
		}
		entries = append(entries, Entry{Place: Place{c.next, c.created}, Data: found.Data, Time: time.UnixMilli(found.Stat.Ctime)})
		c.next, largest = c.next+1, max(largest, len(found.Data))
	}
	c.readAhead = max(min(2*c.readAhead, maxReadAhead, readAheadBytes/largest), 1)
	return entries, nil
}

// await returns when the next entry may be there, or the segment sealed.
func (c *Cursor) await(ctx context.Context) ([]Entry, error) {
	arrival := zkrecipes.NewWatcher()
	defer arrival.Close()
	segment := c.segmentQuery()
	if c.seal == nil {
		c.seal = zkrecipes.NewWatcher()
		segment = segment.Watched(c.seal)
	}
	results, err := c.log.Read(ctx, zkrecipes.StatQuery(c.log.Path(c.next)).Watched(arrival), segment, zkrecipes.DataQuery(c.log.Dir))
	if err != nil {
		c.Close()
		return nil, err
	}
	if !c.observe(results[1:]) {
		c.Close()
		return c.reorient(ctx)
	}
	if c.next < c.segment.end() || c.segment.sealed() {
		return nil, nil
	}
	select {
	case <-arrival.Ready():
		if events, _ := arrival.Take(); len(events) > 0 {
			return c.fetch(ctx, 1)
		}
	case <-c.seal.Ready():
		c.Close()
	case <-ctx.Done():
		return nil, zkconn.Ended(ctx)
	}
	return nil, nil
}

// reorient is for when something is missing. It reports a gap unless that was
// only a server that lagged, or a log that had yet to begin.
func (c *Cursor) reorient(ctx context.Context) ([]Entry, error) {
	s, err := c.log.Survey(ctx)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(s.extents, func(e extent) bool { return e.number == c.next.Segment() })
	anotherLog := s.Created() != c.created && (c.created != 0 || c.next != 0)
	if len(s.extents) == 0 && !anotherLog {
		return nil, c.awaitSegment(ctx)
	}
	restarted := anotherLog || c.next > s.End() || i >= 0 && c.replacedBy(s.extents[i])
	from := c.next
	if restarted {
		from = 0
	}
	resume, err := s.First(ctx, from)
	if err != nil {
		return nil, err
	}
	c.created = s.Created()
	if !restarted && i >= 0 && (resume == c.next || c.next == s.extents[i].end()) {
		c.segment = s.extents[i]
		return nil, nil
	}
	c.moveTo(resume)
	return []Entry{{Gap: true, Place: Place{resume, c.created}}}, nil
}

// awaitSegment returns when the log may have a segment.
func (c *Cursor) awaitSegment(ctx context.Context) error {
	watcher := zkrecipes.NewWatcher()
	defer watcher.Close()
	results, err := c.log.Read(ctx, zkrecipes.StatQuery(c.log.Dir).Watched(watcher), zkrecipes.ChildrenQuery(c.log.Dir).Watched(watcher))
	if err != nil || len(c.log.listingOf(results[1].Children).Segments) > 0 {
		return err
	}
	return watcher.Wait(ctx)
}
