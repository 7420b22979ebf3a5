package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/campaign/internal/history"
	"github.com/zkrecipes/zkrecipes/cron"
	"github.com/zkrecipes/zkrecipes/partition"
	"github.com/zkrecipes/zkrecipes/slot"
)

const (
	parts = 4
	// windDown is how long a part's function goes on after it was asked to stop.
	windDown = 50 * time.Millisecond
)

// startSlots records each number as a lock of its own.
func startSlots(p *process) {
	contend := func(w workload, workers, size int, long bool) {
		pool := slot.New(w.conn, w.path(), size)
		w.repeat(workers, func(ctx context.Context) {
			w.outcome(pool.Do(ctx, func(ctx context.Context, s *slot.Slot) error {
				if s.Number() >= size {
					w.defect("%s: the number %d", w.name, s.Number())
				}
				w.holder(fmt.Sprint(w.path(), "/", s.Number()), 1, long).keep(ctx, s)
				return nil
			}), zkrecipes.ErrLost)
		})
	}
	contend(p.workload("slot", history.Busy), 2, 3, false)
	contend(p.workload("long-slot", history.Steady), 1, 2, true)
}

// startPartition has members that stay through each fault, and come and go between faults.
func startPartition(p *process) {
	w := p.workload("partition", history.OtherSteady)
	w.optional = true // a member may rightly get no new part
	set := partition.New(w.conn, w.path(), parts, partition.WithGrace(time.Duration(p.index)*2*beat))
	p.working.start(func(life context.Context) {
		for sleep(life, w.random.upTo(5*beat)) {
			ctx, leave := context.WithCancel(life)
			p.working.start(func(context.Context) {
				// Stays grow with the calm, or on a slow machine no reader would see the fleet settled.
				for sleep(ctx, w.random.upTo(2*time.Second)+w.faultState.calmFor()) && w.faultState.isStormy() {
				}
				leave()
			})
			w.outcome(set.Run(ctx, fmt.Sprint(p.index), w.ownPart))
			leave()
		}
	})

	reader := p.workload("partition", history.Busy)
	reader.repeat(1, func(ctx context.Context) {
		began := history.Now()
		state, err := partition.Read(ctx, reader.conn, reader.path())
		if reader.outcome(err, zkrecipes.ErrNoNode) == history.OK && balanced(state) {
			reader.note(history.Event{Kind: history.Call, Start: began, End: history.Now()})
			sleep(ctx, 4*beat)
		}
	})
}

// ownPart writes once more as it stops, which must come before the next owner's start.
func (w workload) ownPart(ctx context.Context, part partition.Part) error {
	h := w.holder(fmt.Sprint(w.path(), "/", part.Index), 1, true)
	h.lasting = true
	h.keep(ctx, part)
	time.Sleep(windDown)
	h.writeGuarded(history.Guarded, part)
	return nil
}

func balanced(state partition.State) bool {
	loads := map[string]int{}
	for _, member := range state.Members {
		loads[member.Name] = 0
	}
	for _, part := range state.Parts {
		loads[part.Owner]++
	}
	counts := slices.Collect(maps.Values(loads))
	return state.Settled() && slices.Max(counts)-slices.Min(counts) <= 1
}

// startCron owes every second a run. Processes often stop after one, so that the scheduler changes.
func startCron(p *process) {
	w := p.workload("cron", history.Steady)
	w.optional = true // any process may run the ticks
	job := cron.New(w.conn, w.path(), "@every 1s", cron.WithCatchUp(cron.All))
	w.repeat(1, func(ctx context.Context) {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		run := func(held context.Context, tick cron.Tick) error {
			kind, now := history.Tick, history.Now()
			if tick.Repeat {
				kind = history.RepeatedTick
			}
			w.note(history.Event{Kind: kind, Key: w.path(), Value: tick.Time.Unix(), Order: tick.Token(), Start: now, End: now})
			w.holder(w.path(), 1, w.random.oneIn(2)).keep(held, tick)
			if w.random.oneIn(2) {
				stop()
			}
			return held.Err()
		}
		if w.random.oneIn(3) {
			_, err := job.RunOnce(ctx, run)
			w.outcome(err, zkrecipes.ErrLost)
			return
		}
		w.outcome(job.Run(ctx, run))
	})

	reader := p.workload("cron", history.Busy)
	var last time.Time
	reader.repeat(1, func(ctx context.Context) {
		began := history.Now()
		state, err := cron.Read(ctx, reader.conn, reader.path())
		if reader.outcome(err, zkrecipes.ErrNoNode) == history.OK && state.Last.Tick.After(last) {
			last = state.Last.Tick
			reader.note(history.Event{Kind: history.Call, Start: began, End: history.Now()})
		}
	})
}
