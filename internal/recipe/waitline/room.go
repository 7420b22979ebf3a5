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

// entry is a contender in a listing.
type entry struct {
	name     string
	marker   Marker
	sequence int64
	local    *zkrecipes.OwnedNode // set if it is this session's
}

func (e *entry) vacated() bool { return e.local != nil && e.local.Vacated() }

// inLine returns the contenders among a directory's children, in order.
func inLine(children []string) []entry {
	// Each hand-over waits for this, and plain numbers sort several times
	// faster than entries. Ten digits leave 30 bits for the child's index.
	const indexBits = 30
	keys := make([]uint64, 0, len(children))
	for i, name := range children {
		if _, sequence, ok := cutSequence(name); ok {
			keys = append(keys, uint64(sequence)<<indexBits|uint64(i))
		}
	}
	slices.Sort(keys)
	entries := make([]entry, 0, len(keys))
	for _, key := range keys {
		name := children[key%(1<<indexBits)]
		if marker, ok := markerOf(name[:len(name)-sequenceDigits]); ok {
			entries = append(entries, entry{name: name, marker: marker, sequence: int64(key >> indexBits)})
		}
	}
	return entries
}

// view is one listing of the line. Its entries never change.
type view struct {
	entries []entry
	zxid    int64
	seen    time.Time
	partial bool // a node of this session had no handle, as its reply was still in doubt
}

// recent reports whether a hand-over may rely on the view without listing again.
func (v view) recent() bool { return time.Since(v.seen) < zkconn.EvidenceLife }

func (v view) find(node *zkrecipes.OwnedNode, sequence int64) (index int, ok bool) {
	index, _ = slices.BinarySearchFunc(v.entries, sequence, func(e entry, n int64) int { return cmp.Compare(e.sequence, n) })
	for ; index < len(v.entries) && v.entries[index].sequence == sequence; index++ {
		if v.entries[index].local == node {
			return index, true
		}
	}
	return 0, false
}

// room is where the waiters of one session in one directory share the newest
// listing, whichever Line value and whichever wrapper they came through.
type room struct {
	mu     sync.Mutex
	newest view
}

// enterRoom goes by the client's name for the directory, which no wrapper changes.
func enterRoom(node *zkrecipes.OwnedNode) (r *room, leave func()) {
	return zkconn.Share[room](node.Session(), zpath.Parent(node.Path()))
}

func (r *room) view() view {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.newest
}

// observe keeps a listing unless a newer one is known.
func (r *room) observe(session *zkrecipes.Session, listing zkrecipes.Result) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if listing.Zxid > r.newest.zxid || listing.Zxid == r.newest.zxid && r.newest.partial {
		r.newest = view{entries: inLine(listing.Children), zxid: listing.Zxid}
		ours := contenderName(session, Plain)
		for i := range r.newest.entries {
			if e := &r.newest.entries[i]; strings.HasPrefix(e.name, ours) {
				e.local = listing.Owned[e.name]
				r.newest.partial = r.newest.partial || e.local == nil
			}
		}
	}
	if listing.Zxid == r.newest.zxid {
		r.newest.seen = time.Now()
	}
}
