package main

import (
	"context"
	"fmt"

	"github.com/zkrecipes/zkrecipes/bench/internal/trial"
	"github.com/zkrecipes/zkrecipes/counter"
)

func init() {
	register(&workload{
		name: "counter-64", about: "adds to one counter: 64 callers",
		shape: trial.Shape{Sessions: 1, Callers: 64}, grows: callers,
		class: "Counter", sides: sides{ours: ourCounter},
		targets: []target{atLeast(50, curator, rate)},
	}, &workload{
		name: "counter-solo", suite: processes, about: "adds to one counter: one caller",
		sides: sides{ours: ourCounter},
	}, &workload{
		name: "counter-100", suite: processes, about: "adds to one counter: 100 sessions",
		shape: trial.Shape{Sessions: 100, Callers: 1}, grows: sessions,
		class: "Counter", lockedClass: "LockedCounter", sides: sides{ours: ourCounter},
		targets: []target{keepsUp(1, "counter-solo"), beats(2, curator, curatorLocked), reaches(10, requests)},
	})
}

// Every caller has a counter object of its own.
func ourCounter(ctx context.Context, t *trial.Trial) error {
	clients, err := t.Clients(ctx)
	if err != nil {
		return err
	}
	path := t.Path + "/counter"
	adds, err := loopDistinct(ctx, t, func(caller int) func(context.Context) (int64, error) {
		shared := counter.New(clients[caller], path)
		return func(ctx context.Context) (int64, error) { return shared.Add(ctx, 1) }
	})
	if err != nil {
		return err
	}
	value, err := counter.New(clients[0], path).Get(ctx)
	if err == nil && value != int64(adds) {
		err = fmt.Errorf("the counter is %d after %d adds", value, adds)
	}
	return err
}
