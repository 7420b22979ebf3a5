package main

import (
	"context"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/bench/internal/trial"
	"github.com/zkrecipes/zkrecipes/idgen"
)

func init() {
	register(&workload{
		name: "id-version-64", about: "ids from a node's version: 64 callers",
		shape: trial.Shape{Sessions: 1, Callers: 64}, grows: callers,
		class: "VersionIds", sides: sides{ours: ourVersionIds},
		targets: []target{atLeast(3, curator, rate)},
	}, &workload{
		name: "id-block-64", about: "ids from blocks of 100: 64 callers, one generator",
		shape: trial.Shape{Sessions: 1, Callers: 64, Size: 100}, grows: callers,
		class: "BlockIds", sides: sides{ours: ourBlockIds},
		targets: []target{atLeast(2, curator, rate)},
	}, &workload{
		name: "id-snowflake", suite: fleet, about: "snowflake ids: one caller; a latency is that of 1,000",
		sides:   sides{ours: ourSnowflakes},
		targets: []target{reaches(4_000_000, rate)},
	})
}

func ourSnowflakes(ctx context.Context, t *trial.Trial) error {
	const batch = 1000 // so that reading the clock costs little
	clients, err := t.Clients(ctx)
	if err != nil {
		return err
	}
	ids, err := idgen.OpenSnowflake(ctx, clients[0], t.Path)
	if err != nil {
		return err
	}
	defer ids.Close()
	var rising trial.Fence
	return t.Span(func() error {
		for t.HasTime() {
			start := time.Now()
			for range batch {
				id, err := ids.Next(ctx)
				if err == nil {
					err = rising.Pass(id)
				}
				if err != nil {
					return err
				}
			}
			t.Sample(start)
			t.Count(batch)
		}
		return nil
	})
}

func ourVersionIds(ctx context.Context, t *trial.Trial) error {
	return drawIds(ctx, t, func(conn zkrecipes.Conn) *idgen.Generator { return idgen.NewVersioned(conn, t.Path) })
}

func ourBlockIds(ctx context.Context, t *trial.Trial) error {
	return drawIds(ctx, t, func(conn zkrecipes.Conn) *idgen.Generator {
		return idgen.New(conn, t.Path+"/counter", idgen.WithBlockSize(t.Size))
	})
}

// drawIds has the callers of a session share a generator.
func drawIds(ctx context.Context, t *trial.Trial, open func(zkrecipes.Conn) *idgen.Generator) error {
	clients, err := t.Clients(ctx)
	if err != nil {
		return err
	}
	generators := make([]*idgen.Generator, t.Sessions)
	for i := range generators {
		generators[i] = open(clients[i])
	}
	_, err = loopDistinct(ctx, t, func(caller int) func(context.Context) (int64, error) { return generators[caller%t.Sessions].Next })
	return err
}

// loopDistinct has every caller draw numbers, and returns how many there were if none came twice.
func loopDistinct(ctx context.Context, t *trial.Trial, sourceOf func(caller int) func(context.Context) (int64, error)) (int, error) {
	var numbers trial.Distinct
	err := t.Loop(ctx, func(caller int) trial.Operation {
		draw := sourceOf(caller)
		return func(ctx context.Context) error {
			number, err := draw(ctx)
			numbers.Add(number)
			return err
		}
	})
	if err != nil {
		return 0, err
	}
	return numbers.Verify()
}
