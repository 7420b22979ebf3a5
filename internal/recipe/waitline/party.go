package waitline

import (
	"context"
	"sync"
	"time"

	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	// crowd is how many of a session's nodes keep a line busy while a party forms.
	crowd = 8
	// partyTime is the longest that a newcomer waits for company.
	partyTime = 20 * time.Millisecond
)

// party makes a session's newcomers to a crowded, fast line join together.
// Neighbours of one session hand over for free. If each rejoined at once, the
// sessions would interleave ever more finely, and nothing would undo that.
type party struct {
	mu        sync.Mutex
	standing  int // nodes of this session that wait in the line
	lastGrant time.Time
	departure chan struct{} // nil unless a party is forming
	timer     *time.Timer
}

// await returns when it is time to join.
func (p *party) await(ctx context.Context) error {
	p.mu.Lock()
	if p.departure == nil && p.standing >= crowd && time.Since(p.lastGrant) < partyTime {
		p.departure = make(chan struct{})
		p.timer = time.AfterFunc(partyTime, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.depart()
		})
	}
	departure := p.departure
	p.mu.Unlock()
	if departure == nil {
		return nil
	}
	select {
	case <-departure:
		return nil
	case <-ctx.Done():
		return zkconn.Ended(ctx)
	}
}

func (p *party) stand() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.standing++
}

func (p *party) stepOut(granted bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if granted {
		p.lastGrant = time.Now()
	}
	if p.standing--; p.standing < crowd {
		p.depart()
	}
}

func (p *party) depart() {
	if p.departure != nil {
		p.timer.Stop()
		close(p.departure)
		p.departure = nil
	}
}
