package main

import (
	"context"
	"errors"

	"github.com/zkrecipes/zkrecipes/bench/internal/trial"
	"github.com/zkrecipes/zkrecipes/rwlock"
)

// Each caller writes once in Size turns.
func init() {
	register(&workload{
		name: "rwlock-4x64", about: "acquire and release: 4 sessions of 64 callers, nine reads to a write",
		shape: trial.Shape{Sessions: 4, Callers: 64, Size: 10}, grows: callers,
		class: "ReadWriteLocks", sides: sides{ours: ourReadWriteLocks},
		targets: []target{atLeast(3, curator, rate)},
	})
}

func ourReadWriteLocks(ctx context.Context, t *trial.Trial) error {
	clients, err := t.Clients(ctx)
	if err != nil {
		return err
	}
	var room trial.Room
	return t.Loop(ctx, func(caller int) trial.Operation {
		rw, turn := rwlock.New(clients[caller], t.Path), caller
		return func(ctx context.Context) error {
			side, places := rw.Reader(), 1
			turn++
			if turn%t.Size == 0 {
				side, places = rw.Writer(), len(clients)
			}
			hold, err := side.Acquire(ctx)
			if err != nil {
				return err
			}
			return errors.Join(room.Visit(places, len(clients)), hold.Release(ctx))
		}
	})
}
