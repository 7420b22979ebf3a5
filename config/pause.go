package config

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/zkrecipes/zkrecipes"
)

// longestPause is how far Get may lag while an Update waits for its turn.
const longestPause = 500 * time.Millisecond

// pausableConn slows the cache down while an Update waits for its turn. Otherwise
// each of N waiting processes would read each of the N values written meanwhile.
type pausableConn struct {
	zkrecipes.Conn
	resumed atomic.Pointer[chan struct{}] // nil unless paused
}

func (p *pausableConn) pause() { p.resumed.Store(new(make(chan struct{}))) }

func (p *pausableConn) resume() {
	if resumed := p.resumed.Swap(nil); resumed != nil {
		close(*resumed)
	}
}

func (p *pausableConn) Read(ctx context.Context, queries ...zkrecipes.Query) ([]zkrecipes.Result, error) {
	if resumed := p.resumed.Load(); resumed != nil {
		select {
		case <-*resumed:
		case <-time.After(longestPause):
		case <-ctx.Done():
		}
	}
	return p.Conn.Read(ctx, queries...)
}
