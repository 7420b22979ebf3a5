package main

import (
	"context"
	"errors"
	"time"

	"github.com/zkrecipes/zkrecipes/bench/internal/trial"
	"github.com/zkrecipes/zkrecipes/semaphore"
)

// Size is the number of permits.
func init() {
	register(&workload{
		name: "semaphore-4x64", about: "acquire and release: 4 sessions of 64 callers, 8 permits",
		shape: trial.Shape{Sessions: 4, Callers: 64, Size: 8}, grows: callers,
		class: "Permits", sides: sides{ours: ourPermits},
		targets: []target{atLeast(3, curator, rate)},
	}, &workload{
		name: "semaphore-400", suite: processes, about: "holds of 200 ms: 50 sessions of 16 callers, 400 permits",
		shape: trial.Shape{Sessions: 50, Callers: 16, Size: 400}, grows: sessions | size, lasts: 5 * time.Second,
		class: "HeldPermits", sides: sides{ours: ourHeldPermits},
		targets: []target{reaches(360, permitsInUse).at(network)},
	})
}

const permitHold = 200 * time.Millisecond

// permitsInUse is a mean, by Little's law. Time spent in handing over does not count.
var permitsInUse = metric{"permits in use", false, func(r trial.Result) float64 { return r.Rate() * permitHold.Seconds() }}

func ourPermits(ctx context.Context, t *trial.Trial) error {
	return loopPermits(ctx, t, func(room *trial.Room) error { return room.Visit(1, t.Size) })
}

func ourHeldPermits(ctx context.Context, t *trial.Trial) error {
	return loopPermits(ctx, t, func(room *trial.Room) error { return room.Stay(permitHold, t.Size) })
}

func loopPermits(ctx context.Context, t *trial.Trial, use func(*trial.Room) error) error {
	clients, err := t.Clients(ctx)
	if err != nil {
		return err
	}
	var room trial.Room
	return t.Loop(ctx, func(caller int) trial.Operation {
		sem := semaphore.New(clients[caller], t.Path, t.Size)
		return func(ctx context.Context) error {
			hold, err := sem.Acquire(ctx)
			if err != nil {
				return err
			}
			return errors.Join(use(&room), hold.Release(ctx))
		}
	})
}
