package idgen

import (
	"context"
	"sync"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/slot"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// An id is a tick, which is a millisecond since the epoch, then a slot and a sequence number.
const (
	slotBits     = 10
	sequenceBits = 12
	lastTick     = 1<<(63-slotBits-sequenceBits) - 1
	epochMillis  = 1_735_689_600_000 // 2025-01-01T00:00:00Z

	// burst is how far callers may use up ticks ahead of time. With none, each
	// late return from a sleep would waste a tick.
	burst = 10 * time.Millisecond
)

// SnowflakeTime returns the time in an id from a [Snowflake].
func SnowflakeTime(id int64) time.Time {
	return time.UnixMilli(id>>(slotBits+sequenceBits) + epochMillis)
}

// Snowflake makes 63-bit ids that are roughly ordered by time across processes,
// and increase within one. It is safe for many goroutines.
//
// It holds one of 1,024 slots, and stores how far in time that slot's ids may go
// before it makes them. The slot's next holder starts beyond that. So neither a
// clock nor a paused process can make an id repeat.
type Snowflake struct {
	conn    zkrecipes.Conn
	path    string
	clock   func() time.Time
	renew   chan struct{} // asks for a reservation now
	stop    context.CancelCauseFunc
	stopped chan struct{}

	mu         sync.Mutex
	slot       *slot.Slot
	tick       int64
	sequence   int64     // the next one of the tick
	reserved   int64     // the last tick that the slot's mark covers
	pacedUntil time.Time // when the ticks that were used up will have passed
	err        error     // why the last reservation failed
	changed    chan struct{}
}

// OpenSnowflake waits for a free slot at path. The generator needs Close. The
// context bounds only the opening.
func OpenSnowflake(ctx context.Context, conn zkrecipes.Conn, path string) (*Snowflake, error) {
	return openSnowflake(ctx, conn, path, time.Now)
}

func openSnowflake(ctx context.Context, conn zkrecipes.Conn, path string, clock func() time.Time) (*Snowflake, error) {
	s := &Snowflake{
		conn: conn, path: path, clock: clock,
		renew: make(chan struct{}, 1), stopped: make(chan struct{}), changed: make(chan struct{}),
	}
	r := &reserver{Snowflake: s}
	if err := retry.Do(ctx, retry.Conflict|retry.Lost|retry.InDoubt, func() error { return r.reserve(ctx) }); err != nil {
		r.release(ctx)
		return nil, zkconn.Named("open snowflake", path, err)
	}
	ctx, s.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	go r.run(ctx)
	return s, nil
}

// Next returns a new id without a request or an allocation. It slows callers down
// to 4,096 ids a millisecond. After some seconds of an outage, or the loss of the
// slot, it waits until it has a slot again or ctx ends.
func (s *Snowflake) Next(ctx context.Context) (int64, error) {
	for ctx.Err() == nil {
		id, changed, err := s.take()
		switch {
		case id != 0 || err != nil:
			return id, zkconn.Named("next id", s.path, err)
		case changed == nil:
			time.Sleep(time.Millisecond)
			continue
		}
		select {
		case s.renew <- struct{}{}:
		default:
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return 0, zkconn.Named("next id", s.path, zkconn.Ended(ctx))
}

// take returns an id, an error, or a channel that tells of the next reservation.
// With none of them, the caller is too fast.
func (s *Snowflake) take() (id int64, changed <-chan struct{}, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	tick, usedUp := s.tick, s.sequence == 1<<sequenceBits
	if usedUp {
		tick++
	}
	// While the clock is behind, ticks pass only as they are used up, so it catches up.
	tick = max(tick, s.now())
	if tick > s.reserved || s.slot.Context().Err() != nil {
		return 0, s.changed, s.err
	}
	if usedUp {
		inTime := s.paceTick()
		if !inTime {
			return 0, nil, nil
		}
	}
	if tick > s.tick {
		s.tick, s.sequence = tick, 0
	}
	id = s.tick<<(slotBits+sequenceBits) | int64(s.slot.Number())<<sequenceBits | s.sequence
	s.sequence++
	return id, nil, nil
}

func (s *Snowflake) now() int64 { return s.clock().UnixMilli() - epochMillis }

// paceTick keeps used-up ticks to one a millisecond, so that ids do not run away from the time.
func (s *Snowflake) paceTick() bool {
	now := time.Now()
	if s.pacedUntil.Before(now) {
		s.pacedUntil = now
	}
	if s.pacedUntil.Sub(now) >= burst {
		return false
	}
	s.pacedUntil = s.pacedUntil.Add(time.Millisecond)
	return true
}

// Close gives the slot back. Next then fails with zkrecipes.ErrClosed. In an
// outage Close takes up to a second. The error is always nil.
func (s *Snowflake) Close() error {
	s.stop(zkrecipes.ErrClosed)
	<-s.stopped
	return nil
}
