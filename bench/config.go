package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/bench/internal/trial"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/config"
)

func init() {
	register(&workload{
		name: "config-500", about: "deliveries of a change to 500 sessions, one change at a time",
		shape: trial.Shape{Sessions: 500, Callers: 1}, grows: sessions,
		class: "ConfigFanOut", sides: sides{ours: ourConfigFanOut},
		targets: []target{atLeast(1, curator, p99)},
	}, &workload{
		name: "config-update-solo", suite: processes, about: "updates of one value: one caller",
		sides: sides{ours: ourConfigUpdates},
	}, &workload{
		name: "config-update-100", suite: processes, about: "updates of one value: 100 sessions",
		shape: trial.Shape{Sessions: 100, Callers: 1}, grows: sessions,
		sides:   sides{ours: ourConfigUpdates},
		targets: []target{keepsUp(0.7, "config-update-solo"), reaches(12, requests)},
	})
}

func ourConfigUpdates(ctx context.Context, t *trial.Trial) error {
	clients, err := t.Clients(ctx)
	if err != nil {
		return err
	}
	configs := make([]*config.Config[int64], len(clients))
	for i, client := range clients {
		configs[i], err = config.Open(ctx, client, t.Path+"/value", codec.JSON[int64](), config.WithDefault[int64](0))
		if err != nil {
			return err
		}
		defer configs[i].Close()
	}
	updates, err := loopDistinct(ctx, t, func(caller int) func(context.Context) (int64, error) {
		return func(ctx context.Context) (int64, error) {
			return configs[caller].Update(ctx, func(n int64) (int64, error) { return n + 1, nil })
		}
	})
	if err == nil {
		err = configs[0].Sync(ctx)
	}
	if value := configs[0].Get().Value; err == nil && value != int64(updates) {
		err = fmt.Errorf("the value is %d after %d updates", value, updates)
	}
	return err
}

func ourConfigFanOut(ctx context.Context, t *trial.Trial) error {
	clients, err := t.Clients(ctx)
	if err != nil {
		return err
	}
	var subscribers sync.WaitGroup
	defer subscribers.Wait()
	epoch, delivered := time.Now(), make(chan struct{}, len(clients))
	for _, client := range clients {
		cfg, err := config.Open(ctx, client, t.Path, codec.Bytes())
		if err != nil {
			return err
		}
		defer cfg.Close()
		seen := cfg.Get().Stat.Mzxid
		subscribers.Go(func() {
			for state := range cfg.Watch(ctx) {
				if state.Stat.Mzxid != seen {
					seen = state.Stat.Mzxid
					t.Sample(epoch.Add(time.Duration(trial.Number(state.Value))))
					delivered <- struct{}{}
				}
			}
		})
	}
	writer, err := t.Connect(ctx)
	if err != nil {
		return err
	}
	defer writer.Close()
	err = t.Warm(ctx, writer)
	for err == nil && t.HasTime() {
		err = t.Span(func() error {
			if _, err := writer.Set(ctx, t.Path, trial.Payload(int64(time.Since(epoch))), zkrecipes.AnyVersion); err != nil {
				return err
			}
			for range clients {
				select {
				case <-delivered:
				case <-ctx.Done():
					return ctx.Err()
				}
			}
			return nil
		})
		t.Count(len(clients))
	}
	return err
}
