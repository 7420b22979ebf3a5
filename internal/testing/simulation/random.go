package simulation

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
)

// random is a named stream of choices, so that one actor's do not shift another's.
type random struct {
	mu     sync.Mutex
	source *rand.Rand
}

func newRandom(seed uint64, name string) *random {
	return &random{source: rand.New(rand.NewPCG(seed, xxhash.Sum64String(name)))}
}

func (d *random) below(n int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.source.IntN(n)
}

func (d *random) oneIn(n int) bool { return d.below(n) == 0 }

// upTo is never zero, so that a loop which sleeps for it lets time pass.
func (d *random) upTo(limit time.Duration) time.Duration {
	return time.Duration(1+d.below(int(limit/time.Microsecond))) * time.Microsecond
}

func pick[T any](d *random, choices ...T) T { return choices[d.below(len(choices))] }

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
