package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/zkrecipes/zkrecipes/bench/internal/trial"
	"github.com/zkrecipes/zkrecipes/election"
)

// The sweep has no targets. It finds the recipe and the number of processes with the worst ratio.
func init() {
	for _, recipe := range []workload{
		{name: "lock", about: "acquire and release", class: "Locks", sides: lockSides},
		{name: "rwlock", about: "acquire and release, nine reads to a write", shape: trial.Shape{Size: 10}, class: "ReadWriteLocks", sides: sides{ours: ourReadWriteLocks}},
		{name: "semaphore", about: "acquire and release of 8 permits", shape: trial.Shape{Size: 8}, class: "Permits", sides: sides{ours: ourPermits}},
		{name: "election", about: "terms", class: "Terms", sides: sides{ours: ourTerms}},
		{name: "barrier", about: "rounds of entering and leaving", class: "BarrierRounds", sides: sides{ours: ourBarrierRounds}},
		{name: "counter", about: "adds", class: "Counter", lockedClass: "LockedCounter", sides: sides{ours: ourCounter}},
		{name: "id-version", about: "ids from a node's version", class: "VersionIds", sides: sides{ours: ourVersionIds}},
		{name: "id-block", about: "ids from blocks of 100", shape: trial.Shape{Size: 100}, class: "BlockIds", sides: sides{ours: ourBlockIds}},
		{name: "config", about: "deliveries of a change", class: "ConfigFanOut", sides: sides{ours: ourConfigFanOut}},
		{name: "queue-put", about: "puts", class: "QueuePut", sides: sides{ours: ourPuts}},
		{name: "queue-take", about: "items taken from 2,000", shape: trial.Shape{Size: 2000}, grows: size, fixed: true, class: "QueueDrain", sides: sides{ours: ourTakes}},
		{name: "pubsub", about: "messages from one more session that reach all", shape: trial.Shape{Size: 2000}, grows: size, fixed: true, class: "PubSub", sides: sides{ours: ourPubSub}},
	} {
		for _, n := range []int{2, 20, 200} {
			w := recipe
			w.name, w.about = fmt.Sprintf("%s-%s-%d", sweep, recipe.name, n), fmt.Sprintf("%s: %d sessions", recipe.about, n)
			w.suite, w.delay = sweep, network
			w.shape.Sessions = n
			w.grows |= sessions
			register(&w)
		}
	}
}

// ourTerms has each candidate resign as soon as it leads, and stand again.
func ourTerms(ctx context.Context, t *trial.Trial) error {
	clients, err := t.Clients(ctx)
	if err != nil {
		return err
	}
	var room trial.Room
	var fence trial.Fence
	return t.Loop(ctx, func(caller int) trial.Operation {
		candidate := election.New(clients[caller], t.Path)
		return func(ctx context.Context) error {
			return candidate.Run(ctx, fmt.Sprint(caller), func(_ context.Context, term election.Term) error {
				return errors.Join(fence.Pass(term.Token()), room.Visit(1, 1))
			})
		}
	})
}
