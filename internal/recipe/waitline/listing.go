package waitline

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Entry is a contender in a listing.
type Entry struct {
	name     string
	Marker   Marker
	sequence int64
	local    *zkrecipes.OwnedNode // set if it is this session's
}

func (e *Entry) vacated() bool { return e.local != nil && e.local.Vacated() }

// inLine puts the contenders among a directory's children in order.
func inLine(children []string) (line listing) {
	// Each hand-over waits for this, and plain numbers sort several times
	// faster than entries. Ten digits leave 30 bits for the child's index.
	const indexBits = 30
	keys := make([]uint64, 0, len(children))
	for i, name := range children {
		if limit := parseLimit(name); limit > 0 {
			// There are two if both were the first to be set.
			line.storedLimit = min(limit, cmp.Or(line.storedLimit, limit))
		} else if _, sequence, ok := CutSequence(name); ok {
			keys = append(keys, uint64(sequence)<<indexBits|uint64(i))
		}
	}
	slices.Sort(keys)
	line.entries = make([]Entry, 0, len(keys))
	for _, key := range keys {
		name := children[key%(1<<indexBits)]
		if marker, ok := markerOf(name[:len(name)-sequenceDigits]); ok {
			line.entries = append(line.entries, Entry{name: name, Marker: marker, sequence: int64(key >> indexBits)})
		}
	}
	return line
}

// listing is the line at one moment. Its entries never change.
type listing struct {
	entries     []Entry
	storedLimit int // of a semaphore, or 0
	zxid        int64
	seen        time.Time
	partial     bool // a node of this session had no handle, as its reply was still in doubt
}

// recent reports whether a hand-over may rely on it without listing again.
func (l listing) recent() bool { return time.Since(l.seen) < zkconn.EvidenceLife }

// placeOf returns how many entries have a lower number.
func (l listing) placeOf(sequence int64) int {
	place, _ := slices.BinarySearchFunc(l.entries, sequence, func(e Entry, n int64) int { return cmp.Compare(e.sequence, n) })
	return place
}

// endsRun reports whether the entry is the last of so many neighbours of one session.
func (l listing) endsRun(last *Entry, length int) bool {
	first, session := l.placeOf(last.sequence)+1-length, sessionOf(last.name)
	return first >= 0 && !slices.ContainsFunc(l.entries[first:first+length], func(e Entry) bool { return sessionOf(e.name) != session })
}

func (l listing) find(node *zkrecipes.OwnedNode, sequence int64) (index int, ok bool) {
	for index = l.placeOf(sequence); index < len(l.entries) && l.entries[index].sequence == sequence; index++ {
		if l.entries[index].local == node {
			return index, true
		}
	}
	return 0, false
}

// successor returns the nearest contender behind place, or nil.
func successor(entries []Entry, place int) *Entry {
	for i := place + 1; i < len(entries); i++ {
		if !entries[i].vacated() {
			return &entries[i]
		}
	}
	return nil
}

// sharedListing is the newest listing that any waiter of one session has seen of
// one directory, whichever Line value and whichever wrapper they came through.
type sharedListing struct {
	mu   sync.Mutex
	last listing
}

// shareListing goes by the client's name for the directory, which no wrapper changes.
func shareListing(node *zkrecipes.OwnedNode) (shared *sharedListing, release func()) {
	return zkconn.Share[sharedListing](node.Session(), zpath.Parent(node.Path()))
}

func (s *sharedListing) newest() listing {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.last
}

// observe keeps a listing unless a newer one is known.
func (s *sharedListing) observe(session *zkrecipes.Session, children zkrecipes.Result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if children.Zxid > s.last.zxid || children.Zxid == s.last.zxid && s.last.partial {
		s.last = listingOf(session, children)
	}
	if children.Zxid == s.last.zxid {
		s.last.seen = time.Now()
	}
}

func listingOf(session *zkrecipes.Session, children zkrecipes.Result) listing {
	line := inLine(children.Children)
	line.zxid = children.Zxid
	ours := contenderName(session, Plain)
	for i := range line.entries {
		if e := &line.entries[i]; strings.HasPrefix(e.name, ours) {
			e.local = children.Owned[e.name]
			line.partial = line.partial || e.local == nil
		}
	}
	return line
}
