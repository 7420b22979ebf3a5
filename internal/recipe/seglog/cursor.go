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

// Entry is one step of a cursor.
type Entry struct {
	// Gap says that this is no entry: some were removed unread, and Position is where the log goes on.
	Gap      bool
	Position Position
	Data     []byte
	Time     time.Time
}

// Cursor reads in order a log that loses entries only to Trim. It lists nothing:
// entries are numbered without holes, and a segment's metadata tells both how
// many there are and whether that number is final.
type Cursor struct {
	log       *Log
	next      Position
	segment   extent // as last read; its czxid is zero before that
	readAhead int
	seal      *zkrecipes.Watcher // on the segment; nil until a wait needs it
}

// Cursor returns a cursor whose first entry is the one at from. Close it after use.
func (l *Log) Cursor(from Position) *Cursor {
	return &Cursor{log: l, next: from, readAhead: firstReadAhead}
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
			c.moveTo(at(c.next.segment()+1, 0))
		default:
			entries, err = c.await(ctx)
		}
	}
	return entries, err
}

func (c *Cursor) segmentQuery() zkrecipes.Query {
	return zkrecipes.DataQuery(c.log.segmentPath(c.next.segment()))
}

// observe reports false if the segment is not the one that the cursor was in.
func (c *Cursor) observe(found zkrecipes.Result) bool {
	now := extent{c.next.segment(), found.Stat}
	if found.Err != nil || c.replacedBy(now) {
		return false
	}
	c.segment = now
	return true
}

// replacedBy reports whether the log has been deleted and begun again.
func (c *Cursor) replacedBy(now extent) bool {
	known := c.segment.stat.Czxid
	return now.end() < c.next || known != 0 && known != now.stat.Czxid
}

func (c *Cursor) fetch(ctx context.Context, count int) ([]Entry, error) {
	queries := make([]zkrecipes.Query, count, count+1)
	for i := range queries {
		queries[i] = zkrecipes.DataQuery(c.log.Path(c.next + Position(i)))
	}
	results, err := c.log.Read(ctx, append(queries, c.segmentQuery())...)
	if err != nil {
		return nil, err
	}
	if !c.observe(results[count]) || results[0].Err != nil {
		return c.reorient(ctx)
	}
	entries, largest := make([]Entry, 0, count), 1
	for _, found := range results[:count] {
		if found.Err != nil {
			break
		}
		entries = append(entries, Entry{Position: c.next, Data: found.Data, Time: time.UnixMilli(found.Stat.Ctime)})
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
	results, err := c.log.Read(ctx, zkrecipes.StatQuery(c.log.Path(c.next)).Watched(arrival), segment)
	if err != nil {
		c.Close()
		return nil, err
	}
	if !c.observe(results[1]) {
		c.Close()
		if c.next != 0 || c.segment.stat.Czxid != 0 {
			return c.reorient(ctx)
		}
		// Nothing was ever appended, unless the first segment has come and gone.
		if segments, err := c.log.Segments(ctx); err != nil {
			return nil, err
		} else if len(segments) > 0 {
			return c.reorient(ctx)
		}
	} else if c.next < c.segment.end() || c.segment.sealed() {
		return nil, nil
	}

	var sealed <-chan struct{}
	if c.seal != nil {
		sealed = c.seal.Ready()
	}
	select {
	case <-arrival.Ready():
		if events, _ := arrival.Take(); len(events) > 0 && c.segment.stat.Czxid != 0 {
			return c.fetch(ctx, 1)
		}
	case <-sealed:
		c.Close()
	case <-ctx.Done():
		return nil, zkconn.Ended(ctx)
	}
	return nil, nil
}

// reorient is for when something is missing. It reports a gap unless that was only a server that lagged.
func (c *Cursor) reorient(ctx context.Context) ([]Entry, error) {
	extents, err := c.log.survey(ctx)
	if err != nil {
		return nil, err
	}
	var resume Position
	if i := slices.IndexFunc(extents, func(e extent) bool { return e.number == c.next.segment() }); i >= 0 && !c.replacedBy(extents[i]) {
		c.segment = extents[i]
		if c.next == c.segment.end() {
			return nil, nil
		}
		entry, err := c.log.readLast(ctx, zkrecipes.StatQuery(c.log.Path(c.next)))
		if err != nil || entry.Err == nil {
			return nil, err
		}
		if resume, err = c.nextPresent(ctx, extents[i:]); err != nil {
			return nil, err
		}
	} else if i < 0 && len(extents) > 0 && extents[len(extents)-1].end() > c.next {
		resume = firstFrom(extents, c.next)
	} else if len(extents) > 0 {
		resume = firstFrom(extents, 0) // the log was deleted and begun again
	}
	c.moveTo(resume)
	return []Entry{{Gap: true, Position: resume}}, nil
}

// nextPresent lists the segment, since an operator may have deleted an entry from its middle.
func (c *Cursor) nextPresent(ctx context.Context, extents []extent) (Position, error) {
	present, err := c.log.Entries(ctx, c.next.segment())
	if i, _ := slices.BinarySearch(present, c.next); i < len(present) {
		return present[i], nil
	}
	return firstFrom(extents, extents[0].end()), err
}
