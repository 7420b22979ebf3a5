package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/bench/internal/trial"
)

// One create in Size is of a node that exists.
func init() {
	for _, percent := range []int{1, 10} {
		register(&workload{
			name: fmt.Sprint("writes-failing-", percent), suite: processes, about: fmt.Sprintf("creates of which %d%% fail: 256 callers", percent),
			shape: trial.Shape{Sessions: 1, Callers: 256, Size: 100 / percent}, grows: callers,
			sides:   sides{ours: ourCreates, bare: stockCreates},
			targets: []target{beats(0.8, bare).at(network)},
		})
	}
}

func ourCreates(ctx context.Context, t *trial.Trial) error {
	clients, err := t.Clients(ctx)
	if err != nil {
		return err
	}
	return loopCreates(ctx, t, zkrecipes.ErrNodeExists, func(ctx context.Context, caller int, path string) error {
		_, err := clients[caller].Create(ctx, path, trial.Payload(0))
		return err
	})
}

func stockCreates(ctx context.Context, t *trial.Trial) error {
	conns, err := t.StockConns(ctx)
	if err != nil {
		return err
	}
	return loopCreates(ctx, t, zk.ErrNodeExists, func(_ context.Context, caller int, path string) error {
		_, err := conns[caller].Create(path, trial.Payload(0), zk.FlagPersistent, trial.OpenACL)
		return err
	})
}

// loopCreates checks that just those creates fail that must. Each caller has a parent of its own.
func loopCreates(ctx context.Context, t *trial.Trial, exists error, create func(ctx context.Context, caller int, path string) error) error {
	parent := func(caller int) string { return fmt.Sprint(t.Path, "/", caller) }
	if err := trial.Parallel(ctx, t.Sessions*t.Callers, func(ctx context.Context, caller int) error {
		return create(ctx, caller, parent(caller))
	}); err != nil {
		return err
	}
	var creates atomic.Int64
	return t.Loop(ctx, func(caller int) trial.Operation {
		return func(ctx context.Context) error {
			number := creates.Add(1)
			if number%int64(t.Size) != 0 {
				return create(ctx, caller, fmt.Sprint(parent(caller), "/", number))
			}
			if err := create(ctx, caller, parent(caller)); !errors.Is(err, exists) {
				return errors.Join(errors.New("a node that exists was not refused as such"), err)
			}
			return nil
		}
	})
}
