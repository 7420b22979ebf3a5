package session

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
)

// A server caps neither the reply to a multiRead nor the replies that wait for a
// client, and builds them all on its heap. A slow link carries them ahead of the
// probe that renews the lease. So we bound the bytes that we ask for at once.
const (
	minReadWindow     = 64 << 10
	initialReadWindow = 256 << 10
	maxReadWindow     = 4 << 20
	// An estimate can be wrong, so the reads are counted too. Those of a long call,
	// whose sizes are sampled first, weigh 1.
	maxReadWeight    = 512
	maxMergedWeight  = 128
	unsampledWeight  = 4
	readsPerSample   = 32
	smallCall        = 8
	maxKnownDirs     = 1024
	leastReplySize   = 128
	assumedNameBytes = 64
)

// readBudget estimates the replies to reads, and bounds those in flight.
type readBudget struct {
	inFlight cost
	window   int             // in bytes
	typical  int             // reply, in any directory
	byDir    map[dirKind]int // the size of recent replies
}

type dirKind struct {
	dir  string
	code wire.OpCode
}

type cost struct{ bytes, weight int }

func (c cost) plus(other cost) cost { return cost{c.bytes + other.bytes, c.weight + other.weight} }

func newReadBudget() readBudget {
	return readBudget{window: initialReadWindow, byDir: map[dirKind]int{}}
}

func (b *readBudget) hasRoom() bool {
	return b.inFlight.bytes < b.window && b.inFlight.weight < maxReadWeight
}

// fillsRequest reports whether so many merged reads are enough for one multiRead.
func (b *readBudget) fillsRequest(merged cost) bool {
	return merged.bytes >= b.window/4 || merged.weight >= maxMergedWeight
}

// costOf assumes the worst of a long call in a new directory, until its first reply.
func (b *readBudget) costOf(r *read, long bool) cost {
	switch {
	case !r.varies():
		return cost{leastReplySize, 1}
	case r.sampled > 0:
		return cost{max(r.sampled, b.byDir[r.dirKind()]), 1}
	}
	size, known := b.byDir[r.dirKind()]
	switch {
	case known:
		return cost{size, unsampledWeight}
	case long:
		return cost{b.window, unsampledWeight}
	}
	return cost{b.typical, unsampledWeight}
}

func (r *read) dirKind() dirKind { return dirKind{zpath.Parent(r.path), r.code} }

func (b *readBudget) knows(r *read) bool {
	_, known := b.byDir[r.dirKind()]
	return known
}

// observe takes the size of a result. Growth counts at once, and shrinking slowly.
func (b *readBudget) observe(r *read, size int) {
	if !r.varies() {
		return
	}
	key := r.dirKind()
	old, known := b.byDir[key]
	if !known && len(b.byDir) == maxKnownDirs {
		clear(b.byDir)
	}
	b.byDir[key], b.typical = max(size, old-old/8), max(size, b.typical/2)
}

// forget is for a read whose reply may have been too large to arrive.
func (b *readBudget) forget(r *read) { delete(b.byDir, r.dirKind()) }

// pace keeps the replies in flight to what the link carries in a 16th of the session timeout.
func (b *readBudget) pace(bytes int, took, timeout time.Duration) {
	switch {
	case took > timeout/16:
		b.window = max(b.window/2, minReadWindow)
	case took < timeout/64:
		b.window = min(b.window+bytes, maxReadWindow)
	}
}

func replySize(found *wire.Result) int {
	return leastReplySize + len(found.Data) + len(found.Children)*assumedNameBytes
}

// sampleSizes asks some of a long call's nodes for their size, and takes each for
// its group's. Otherwise small nodes would open the window for large ones behind
// them, and each new directory would cost a round trip.
func (s *Session) sampleSizes(ctx context.Context, reads []read) error {
	groups := s.groupsToSample(reads)
	if len(groups) < 2 {
		return nil // the first reply does as well
	}
	var samples []read
	for _, group := range groups {
		samples = append(samples, read{code: wire.OpExists, path: group[rand.IntN(len(group))].path})
	}
	call := newReadCall(samples)
	if err := s.read(ctx, call); err != nil {
		return err
	}
	for i, group := range groups {
		stat := call.results[i].Stat
		for _, r := range group {
			r.sampled = leastReplySize + int(stat.DataLength)
			if r.code == wire.OpGetChildren {
				r.sampled = leastReplySize + int(stat.NumChildren)*assumedNameBytes
			}
		}
	}
	return nil
}

// groupsToSample returns the stretches of a very long call, and of a shorter one
// the reads in each new directory. It takes the mutex.
func (s *Session) groupsToSample(reads []read) [][]*read {
	if len(reads) <= smallCall {
		return nil
	}
	all := make([]*read, len(reads))
	for i := range reads {
		all[i] = &reads[i]
	}
	if len(reads) > maxReadWeight/unsampledWeight {
		return slices.Collect(slices.Chunk(all, readsPerSample))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	byDir := map[dirKind][]*read{}
	for _, r := range all {
		if r.varies() && !s.reads.budget.knows(r) {
			byDir[r.dirKind()] = append(byDir[r.dirKind()], r)
		}
	}
	return slices.Collect(maps.Values(byDir))
}
