package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/barrier"
	"github.com/zkrecipes/zkrecipes/campaign/internal/history"
	"github.com/zkrecipes/zkrecipes/twophase"
)

func startBarriers(p *process) {
	w := p.workload("barrier", history.Busy)
	w.neverCutShort = true
	member := barrier.NewDouble(w.conn, w.path(), history.Processes)
	w.repeat(1, func(ctx context.Context) {
		wait := history.Event{Kind: history.Pass, Key: w.path(), Limit: history.Processes}
		if w.call(ctx, wait, func(ctx context.Context, _ *history.Event) error { return member.Enter(ctx) }).Outcome == history.OK {
			w.try(ctx, member.Leave, zkrecipes.ErrLost)
		}
	})

	g := p.workload("gate", history.Busy)
	gate := barrier.New(g.conn, fmt.Sprint("/own/gate-", p.index))
	g.repeat(1, func(ctx context.Context) {
		if !g.insist(ctx, gate.Set) {
			return
		}
		var opening atomic.Bool
		var waiter sync.WaitGroup
		waiter.Go(func() {
			if g.try(ctx, gate.Wait) == history.OK && !opening.Load() {
				g.defect("a waiter passed a closed gate")
			}
		})
		sleep(ctx, g.random.upTo(2*beat))
		opening.Store(true)
		g.insist(ctx, gate.Remove)
		waiter.Wait()
	})
}

func startTransactions(p *process) {
	w := p.workload("twophase", history.Busy)
	var names []string
	for i := range history.Processes {
		names = append(names, fmt.Sprint("process-", i))
	}

	did := func(kind history.Kind, t twophase.Transaction, value int64) error {
		now := history.Now()
		w.record(history.Event{Kind: kind, Key: string(t.Payload), Value: value, Start: now, End: now})
		return nil
	}
	participant := twophase.NewParticipant(w.conn, w.path(), names[p.index], twophase.Handlers{
		Prepare: func(_ context.Context, t twophase.Transaction) error {
			if w.random.oneIn(15) {
				return errors.Join(did(history.Vote, t, 0), errors.New("no"))
			}
			return did(history.Vote, t, history.Yes)
		},
		Commit: func(_ context.Context, t twophase.Transaction) error { return did(history.Commit, t, 0) },
		Abort:  func(_ context.Context, t twophase.Transaction) error { return did(history.Abort, t, 0) },
	})
	w.listening.start(func(ctx context.Context) { w.outcome(participant.Run(ctx)) })

	coordinator := twophase.NewCoordinator(w.conn, w.path(), twophase.WithTimeout(history.SessionTimeout))
	w.repeat(1, func(ctx context.Context) {
		decision := history.Event{Kind: history.Commit, Key: fmt.Sprint("transaction-", p.serial()), Value: history.Coordinator}
		w.call(ctx, decision, func(ctx context.Context, e *history.Event) error {
			_, err := coordinator.Run(ctx, []byte(e.Key), names...)
			if err != nil {
				e.Kind = history.Abort
			}
			return err
		}, twophase.ErrAborted)
		sleep(ctx, 2*beat) // each costs a dozen writes
	})
	w.drainUntil(func(ctx context.Context) (bool, error) {
		open, err := w.conn.Children(ctx, w.path()+"/transactions")
		return len(open) == 0, err
	})
}
