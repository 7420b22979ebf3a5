package waitline

import (
	"context"
	"sync"
	"time"

	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	// busyLine is how many of a session's nodes keep a line busy while a batch forms.
	busyLine = 8
	// longestDelay is the longest that a newcomer waits for others.
	longestDelay = 20 * time.Millisecond
)

// joinBatch makes a session's newcomers to a long, fast line join together.
// Neighbours of one session hand over for free. If each rejoined at once, the
// sessions would interleave ever more finely, and nothing would undo that.
type joinBatch struct {
	mu        sync.Mutex
	waiting   int // nodes of this session that wait in the line
	lastGrant time.Time
	flushed   chan struct{} // nil unless a batch is forming
	timer     *time.Timer
}

// await returns when it is time to join.
func (b *joinBatch) await(ctx context.Context) error {
	b.mu.Lock()
	if b.flushed == nil && b.waiting >= busyLine && time.Since(b.lastGrant) < longestDelay {
		b.flushed = make(chan struct{})
		b.timer = time.AfterFunc(longestDelay, func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.flush()
		})
	}
	flushed := b.flushed
	b.mu.Unlock()
	if flushed == nil {
		return nil
	}
	select {
	case <-flushed:
		return nil
	case <-ctx.Done():
		return zkconn.Ended(ctx)
	}
}

func (b *joinBatch) joined() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting++
}

func (b *joinBatch) left(granted bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if granted {
		b.lastGrant = time.Now()
	}
	b.waiting--
	if b.waiting < busyLine {
		b.flush()
	}
}

func (b *joinBatch) flush() {
	if b.flushed != nil {
		b.timer.Stop()
		close(b.flushed)
		b.flushed = nil
	}
}
