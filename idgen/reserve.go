package idgen

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/slot"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	marksName   = "marks"
	marksFormat = "snowflake 1"
	// reservedTicks is how long ids flow into an outage, and how far ahead of the
	// time a slot's next holder may have to start.
	reservedTicks = 6000
	renewEvery    = 2 * time.Second
	closeLimit    = time.Second
)

// reserver keeps a snowflake supplied with a slot and with ticks. A slot's mark is
// a node with the last millisecond for which it may have made ids.
type reserver struct {
	*Snowflake
	held  *slot.Slot
	asked int64 // the highest mark that we may have written for held, or -1
}

func (r *reserver) marks() string { return zpath.Join(r.path, marksName) }
func (r *reserver) mark() string  { return r.marks() + "/" + strconv.Itoa(r.held.Number()) }

func encodeMark(tick int64) []byte { return strconv.AppendInt(nil, tick+epochMillis, 10) }

func (r *reserver) run(ctx context.Context) {
	defer close(r.stopped)
	var pacer retry.Pacer
	var err error
	for !retry.Is(err, retry.Closed) {
		if err == nil {
			select {
			case <-time.After(renewEvery):
			case <-r.renew:
			case <-r.held.Context().Done():
			case <-ctx.Done():
			}
		}
		err = pacer.Wait(ctx)
		if err == nil {
			err = r.reserve(ctx)
		}
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		pacer.Record(err)
		if err != nil && !retry.Is(err, retry.Conflict|retry.Interrupted|retry.Lost) {
			r.fail(err)
		}
	}
	r.release(context.WithoutCancel(ctx))
}

// fail tells callers why they get no more ids, once those that are reserved have run out.
func (r *reserver) fail(err error) {
	closed := retry.Is(err, retry.Closed)
	if !closed {
		r.conn.Logger().Warn("cannot reserve snowflake ids", zap.String("path", r.path), zap.Error(err))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if closed {
		r.reserved = -1
	}
	r.announce(err)
}

// announce needs the mutex.
func (r *reserver) announce(err error) {
	r.err = err
	close(r.changed)
	r.changed = make(chan struct{})
}

// reserve takes a slot unless it has one, and moves its mark ahead.
func (r *reserver) reserve(ctx context.Context) error {
	if r.held != nil && r.held.Context().Err() != nil {
		_ = r.held.Release(ctx) // the loss has removed its node
		r.held = nil
	}
	if r.held == nil {
		held, err := slot.New(r.conn, r.path, 1<<slotBits).Acquire(ctx)
		if err != nil {
			return err
		}
		r.held, r.asked = held, -1
	}
	mark, err := r.readMark(ctx)
	if err != nil {
		return err
	}
	r.mu.Lock()
	// A mark that is not ours is an earlier holder's. Going past our own last tick
	// too keeps ids increasing when the new slot has a lower number.
	if r.slot != r.held || mark.tick > r.asked {
		r.slot, r.reserved = r.held, -1
		r.tick, r.sequence = max(r.tick, mark.tick)+1, 0
	}
	until := max(r.tick, r.now()) + reservedTicks
	r.mu.Unlock()
	if until > lastTick {
		return zkconn.Because(zkrecipes.ErrExhausted, "the clock or %s is past %s, where the ids end", r.mark(), time.UnixMilli(lastTick+epochMillis).UTC().Format(time.DateOnly))
	}
	r.asked = max(r.asked, until)
	if err := r.writeMark(ctx, mark, r.asked); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reserved = r.asked
	r.announce(nil)
	return nil
}

// mark is a slot's mark as it was read.
type mark struct {
	tick              int64
	version           int32
	exists, dirExists bool
}

func (r *reserver) readMark(ctx context.Context) (found mark, err error) {
	results, err := r.conn.Read(ctx, zkrecipes.SyncQuery(), zkrecipes.DataQuery(r.marks()), zkrecipes.DataQuery(r.mark()))
	if err != nil {
		return found, err
	}
	for _, result := range results {
		if result.Err != nil && !errors.Is(result.Err, zkrecipes.ErrNoNode) {
			return found, result.Err
		}
	}
	dir, node := results[1], results[2]
	found = mark{version: node.Stat.Version, exists: node.Err == nil, dirExists: dir.Err == nil}
	if format := strings.TrimSpace(string(dir.Data)); found.dirExists && format != marksFormat {
		return found, zkconn.Because(zkrecipes.ErrUnsupported, "%s says %.40q, and this release knows only %q", r.marks(), format, marksFormat)
	}
	if !found.exists {
		return found, nil
	}
	millis, err := strconv.ParseUint(strings.TrimSpace(string(node.Data)), 10, 62)
	if err != nil {
		return found, zkconn.Because(zkrecipes.ErrInvalidArgument, "%s does not hold a time in milliseconds", r.mark())
	}
	found.tick = int64(millis) - epochMillis
	return found, nil
}

// writeMark is guarded, so no mark moves after the slot's next holder has read it.
func (r *reserver) writeMark(ctx context.Context, old mark, tick int64) error {
	ops := []zkrecipes.Op{r.held.Guard()}
	if !old.dirExists {
		ops = append(ops, zkrecipes.CreateOp(r.marks(), []byte(marksFormat)))
	}
	if old.exists {
		ops = append(ops, zkrecipes.SwapOps(r.mark(), encodeMark(tick), old.version)...)
	} else {
		ops = append(ops, zkrecipes.CreateOp(r.mark(), encodeMark(tick)))
	}
	_, err := r.conn.Write(ctx, zkrecipes.Txn{Ops: ops, Repeatable: true})
	return err
}

// release hands back the unused ticks, so that the next holder starts at the present
// time. No id may be made any more.
func (r *reserver) release(ctx context.Context) {
	if r.held == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, closeLimit)
	defer cancel()
	if mark, err := r.readMark(ctx); err == nil && mark.exists && mark.tick == r.asked {
		_ = r.writeMark(ctx, mark, r.tick) // or else the higher mark stands
	}
	_ = r.held.Release(ctx) // goes on in the background
}
