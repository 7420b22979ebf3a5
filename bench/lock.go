package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes/bench/internal/trial"
	"github.com/zkrecipes/zkrecipes/lock"
)

// Size is the number of locks. Every caller has a lock object of its own.
var lockMany = &workload{
	name: "lock-many", about: "acquire and release: 1 session, 256 callers, 256 locks",
	shape: trial.Shape{Sessions: 1, Callers: 256, Size: 256}, grows: callers | size,
	class: "Locks", sides: lockSides,
	targets: []target{atLeast(4, curator, rate), atLeast(4, zkLock, rate)},
}

var lockSides = sides{ours: ourLocks, zkLock: stockLocks, etcd: etcdLocks}

func init() {
	register(&workload{
		name: "lock-solo", about: "acquire and release: one caller",
		shape: trial.Shape{Sessions: 1, Callers: 1, Size: 1},
		class: "Locks", sides: sides{ours: ourLocks, zkLock: stockLocks, etcd: etcdLocks, bare: createAndDelete},
		targets: []target{atLeast(0.9, bare, rate)},
	}, &workload{
		name: "lock-16", suite: processes, about: "acquire and release: 16 sessions, one lock",
		shape: trial.Shape{Sessions: 16, Callers: 1, Size: 1}, grows: sessions,
		class: "Locks", sides: lockSides,
		targets: []target{
			atLeast(1, curator, rate), atLeast(1, zkLock, rate),
			beats(1.35, curator, zkLock), beats(1.8, curator, zkLock).at(network),
		},
	}, &workload{
		name: "lock-500", suite: processes, about: "acquire and release: 500 sessions, one lock",
		shape: trial.Shape{Sessions: 500, Callers: 1, Size: 1}, grows: sessions,
		class: "Locks", sides: lockSides,
		targets: []target{
			atLeast(2, curator, rate), atLeast(1.1, zkLock, rate),
			beats(1.5, curator, zkLock), beats(2.5, curator), beats(1.8, curator, zkLock).at(network),
		},
	}, &workload{
		name: "lock-4x64", about: "acquire and release: 4 sessions of 64 callers, one lock",
		shape: trial.Shape{Sessions: 4, Callers: 64, Size: 1}, grows: callers,
		class: "Locks", sides: lockSides,
		targets: []target{atLeast(8, curator, rate), atLeast(5, zkLock, rate)},
	}, lockMany, &workload{
		name: "lock-try", suite: processes, about: "wins of TryAcquire: 50 sessions poll every 10 ms for 5 s",
		shape: trial.Shape{Sessions: 50, Callers: 1}, grows: sessions, lasts: 5 * time.Second,
		class: "LockPolls", sides: sides{ours: ourLockPolls},
		targets: []target{reaches(300, wins).at(network)},
	})
}

var wins = metric{"wins", false, func(r trial.Result) float64 { return float64(r.Count) }}

func ourLockPolls(ctx context.Context, t *trial.Trial) error {
	const pause = 10 * time.Millisecond
	clients, err := t.Clients(ctx)
	if err != nil {
		return err
	}
	var room trial.Room
	var fence trial.Fence
	return t.Span(func() error {
		return trial.Parallel(ctx, len(clients), func(ctx context.Context, caller int) error {
			mu := lock.New(clients[caller], t.Path)
			for t.HasTime() {
				start := time.Now()
				hold, err := mu.TryAcquire(ctx)
				t.Sample(start)
				if err == nil {
					t.Count(1)
					err = errors.Join(fence.Pass(hold.Token()), room.Visit(1, 1), hold.Release(ctx))
				}
				if err != nil && !errors.Is(err, lock.ErrHeld) {
					return err
				}
				time.Sleep(pause)
			}
			return nil
		})
	})
}

func lockPath(t *trial.Trial, caller int) string { return fmt.Sprint(t.Path, "/", caller%t.Size) }

func ourLocks(ctx context.Context, t *trial.Trial) error {
	clients, err := t.Clients(ctx)
	if err != nil {
		return err
	}
	rooms, fences := make([]trial.Room, t.Size), make([]trial.Fence, t.Size)
	return t.Loop(ctx, func(caller int) trial.Operation {
		mu := lock.New(clients[caller], lockPath(t, caller))
		room, fence := &rooms[caller%t.Size], &fences[caller%t.Size]
		return func(ctx context.Context) error {
			hold, err := mu.Acquire(ctx)
			if err != nil {
				return err
			}
			return errors.Join(fence.Pass(hold.Token()), room.Visit(1, 1), hold.Release(ctx))
		}
	})
}

func stockLocks(ctx context.Context, t *trial.Trial) error {
	conns, err := t.StockConns(ctx)
	if err != nil {
		return err
	}
	rooms := make([]trial.Room, t.Size)
	return t.Loop(ctx, func(caller int) trial.Operation {
		mu := zk.NewLock(conns[caller], lockPath(t, caller), trial.OpenACL)
		return func(context.Context) error {
			if err := mu.Lock(); err != nil {
				return err
			}
			return errors.Join(rooms[caller%t.Size].Visit(1, 1), mu.Unlock())
		}
	})
}

func createAndDelete(ctx context.Context, t *trial.Trial) error {
	conns, err := t.StockConns(ctx)
	if err != nil {
		return err
	}
	return t.Loop(ctx, func(caller int) trial.Operation {
		return func(context.Context) error {
			node, err := conns[caller].Create(t.Path+"/lock-", nil, zk.FlagEphemeralSequential, trial.OpenACL)
			if err != nil {
				return err
			}
			return conns[caller].Delete(node, -1)
		}
	})
}
