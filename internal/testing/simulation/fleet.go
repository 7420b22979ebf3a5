package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/zkrecipes/zkrecipes/cron"
	"github.com/zkrecipes/zkrecipes/partition"
)

func partitionWorkload(s *fixture) script {
	const parts, members = 4, 3
	h := newHolds(s, 1, false)
	var running [members][parts]atomic.Int32
	for i, a := range s.newActors(members) {
		set := partition.New(a, s.path, parts, partition.WithGrace(pick(s.random, 0, time.Second)))
		s.serve(a, func(ctx context.Context) {
			_ = set.Run(ctx, fmt.Sprint("host-", i), func(ctx context.Context, part partition.Part) error {
				running[i][part.Index].Add(1)
				defer running[i][part.Index].Add(-1)
				h.use(ctx, a, part, fmt.Sprint(part.Index), false, 100*stuckAfter)
				return nil
			})
		})
	}
	balanced := func() error {
		var loads [members]int32
		var owners [parts]int32
		for i := range members {
			for part := range parts {
				n := running[i][part].Load()
				loads[i] += n
				owners[part] += n
			}
		}
		if slices.Max(loads[:])-slices.Min(loads[:]) > 1 || owners != [parts]int32{1, 1, 1, 1} {
			return fmt.Errorf("the loads are %v, and the parts have %v owners", loads, owners)
		}
		return nil
	}
	deletePlan := func() { s.operator.remove(s.path + "/plan") }
	return script{
		edits: []func(){s.deleteEphemeral, s.deleteEphemeral, s.deleteEphemeral, deletePlan, s.purge, s.leaveNote},
		settle: func(ctx context.Context) {
			s.eventually(ctx, "settle", func() error {
				state, err := partition.Read(ctx, s.actors[0], s.path)
				return errors.Join(err, same(state.Settled(), true), balanced())
			})
		},
		check: h.check,
	}
}

type cronRun struct {
	*grant
	tick   time.Duration
	repeat bool
}

// cronWorkload has a tick each second, and catches up on all of them.
func cronWorkload(s *fixture) script {
	h := newHolds(s, 1, false)
	var runs list[cronRun]
	for _, a := range s.newActors(3) {
		job := cron.New(a, s.path, "* * * * * *", cron.WithCatchUp(cron.All))
		s.serve(a, func(ctx context.Context) {
			_ = job.Run(ctx, func(ctx context.Context, tick cron.Tick) error {
				g := h.use(ctx, a, tick, "", false, a.upTo(2*dwellTime))
				runs.add(cronRun{g, tick.Time.Sub(s.began), tick.Repeat})
				return ctx.Err()
			})
		})
	}
	purged := false
	purge := func() {
		if s.random.oneIn(2) {
			purged = true
			s.purge()
		}
	}
	return script{
		edits: []func(){s.deleteEphemeral, s.deleteEphemeral, s.deleteEphemeral, s.leaveNote, purge},
		settle: func(ctx context.Context) {
			calm := s.now()
			s.eventually(ctx, "catch up", func() error {
				return same(slices.ContainsFunc(runs.all(), func(r cronRun) bool { return r.tick > calm }), true)
			})
		},
		check: func() {
			h.check()
			checkTicks(h, runs.all(), purged)
		},
	}
}

func checkTicks(h *holds, runs []cronRun, purged bool) {
	for _, r := range runs {
		if r.start < r.tick {
			h.fail(Order, "the tick %v ran at %v", r.tick, r.start)
		}
		var hasEarlier, hasPrevious bool
		for _, other := range runs {
			hasEarlier = hasEarlier || other.tick < r.tick
			hasPrevious = hasPrevious || other.tick == r.tick-time.Second
			if other.token < r.token && other.tick == r.tick && !r.repeat {
				h.fail(Reported, "the tick %v ran again at %v, and not as a repeat", r.tick, r.start)
			}
			// The record of the ticks goes with a purge.
			if other.token < r.token && other.tick > r.tick && !purged {
				h.fail(Order, "the tick %v ran after %v", r.tick, other.tick)
			}
		}
		if hasEarlier && !hasPrevious && !purged {
			h.fail(Intact, "the tick before %v never ran", r.tick)
		}
	}
}
