package idgen

import (
	"context"
	"errors"
	"sync"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/counter"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	defaultBlockSize = 1000
	maxBlockSize     = 1 << 30
	maxBlocksAtOnce  = 8
)

// Option changes a setting of [New].
type Option func(*blocks)

// WithBlockSize sets how many ids a block has, from 1 to 2³⁰. The default is
// 1,000. The generators of one path need not agree.
func WithBlockSize(size int) Option { return func(b *blocks) { b.size = int64(size) } }

// New returns a generator that reserves blocks of ids from a [counter.Counter]
// at path, and fetches the next block when half of the last is used. While
// callers outrun that, it reserves up to eight blocks with one write. Ids that
// are reserved but unused when the process ends are a gap. It does no I/O.
func New(conn zkrecipes.Conn, path string, options ...Option) *Generator {
	b := &blocks{counter: counter.New(conn, path), size: defaultBlockSize, atOnce: 1}
	if err := args.Apply(b, options); err != nil {
		return &Generator{path: path, next: func(context.Context) (int64, error) { return 0, err }}
	}
	return &Generator{path: path, next: b.next}
}

type blocks struct {
	series
	counter *counter.Counter
	size    int64

	mu       sync.Mutex
	spans    []span // oldest first, none empty
	unused   int64  // ids in the spans
	lowWater int64  // having no more than this starts a fetch
	atOnce   int64  // blocks to reserve with the next write
	fetching *fetch
}

type span struct{ first, count int64 }

type fetch struct {
	done    chan struct{}
	err     error
	awaited bool
}

func (b *blocks) next(ctx context.Context) (int64, error) {
	if b.size < 1 || b.size > maxBlockSize {
		return 0, zkconn.Because(zkrecipes.ErrInvalidArgument, "the block size must be from 1 to %d, not %d", maxBlockSize, b.size)
	}
	for ctx.Err() == nil {
		id, pending := b.take(ctx)
		if pending == nil {
			return id, nil
		}
		select {
		case <-pending.done:
			if pending.err != nil {
				return 0, pending.err
			}
		case <-ctx.Done():
		}
	}
	return 0, zkconn.Ended(ctx)
}

// take returns an id, or else the fetch to wait for.
func (b *blocks) take(ctx context.Context) (int64, *fetch) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.fetching == nil && b.unused <= b.lowWater {
		b.fetching = &fetch{done: make(chan struct{})}
		// The block is for whoever comes, so only closing the client stops it.
		go b.refill(context.WithoutCancel(ctx), b.fetching, b.atOnce*b.size)
	}
	if b.unused == 0 {
		b.fetching.awaited = true
		return 0, b.fetching
	}
	oldest := &b.spans[0]
	id := oldest.first
	oldest.first++
	b.unused--
	oldest.count--
	if oldest.count == 0 {
		b.spans = b.spans[1:]
	}
	return id, nil
}

func (b *blocks) refill(ctx context.Context, f *fetch, count int64) {
	first, err := b.draw(ctx, count, func(ctx context.Context) (int64, error) {
		last, err := b.counter.Add(ctx, count)
		if errors.Is(err, counter.ErrOverflow) {
			err = zkconn.Because(zkrecipes.ErrExhausted, "%d more ids do not fit in 63 bits", count)
		}
		return last - count + 1, err
	})

	b.mu.Lock()
	defer b.mu.Unlock()
	defer close(f.done)
	b.fetching, f.err = nil, err
	if err != nil {
		b.lowWater = 0 // ask again only for a caller who will hear the answer
		return
	}
	if wasAhead := b.lowWater > 0; f.awaited && wasAhead {
		b.atOnce = min(b.atOnce*2, maxBlocksAtOnce)
	} else {
		b.atOnce = max(b.atOnce/2, 1)
	}
	b.spans, b.unused, b.lowWater = append(b.spans, span{first, count}), b.unused+count, (count+1)/2
}
