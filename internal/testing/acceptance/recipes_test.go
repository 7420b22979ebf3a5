package acceptance

import (
	"context"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/barrier"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/config"
	"github.com/zkrecipes/zkrecipes/counter"
	"github.com/zkrecipes/zkrecipes/discovery"
	"github.com/zkrecipes/zkrecipes/election"
	"github.com/zkrecipes/zkrecipes/group"
	"github.com/zkrecipes/zkrecipes/idgen"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/lock"
	"github.com/zkrecipes/zkrecipes/nodecache"
	"github.com/zkrecipes/zkrecipes/pathcache"
	"github.com/zkrecipes/zkrecipes/pubsub"
	"github.com/zkrecipes/zkrecipes/queue"
	"github.com/zkrecipes/zkrecipes/rwlock"
	"github.com/zkrecipes/zkrecipes/semaphore"
	"github.com/zkrecipes/zkrecipes/twophase"
)

type client = *zktest.Direct

// Each gets a recipe half way, has the strangers try it, and then finishes.
var recipes = map[string]func(*scene){
	"lock":           holding(func(c client) acquirer { return lock.New(c, dir) }),
	"interop lock":   holding(func(c client) acquirer { return lock.New(c, dir, lock.Interop()) }),
	"rwlock":         holding(func(c client) acquirer { return rwlock.New(c, dir).Writer() }),
	"semaphore":      holding(func(c client) acquirer { return semaphore.New(c, dir, 1) }),
	"block ids":      drawing(func(c client) *idgen.Generator { return idgen.New(c, dir) }),
	"versioned ids":  drawing(func(c client) *idgen.Generator { return idgen.NewVersioned(c, dir) }),
	"sequential ids": drawing(func(c client) *idgen.Generator { return idgen.NewSequential(c, dir) }),
	"election":       electing,
	"gate":           gating,
	"double barrier": meeting,
	"twophase":       committing,
	"counter":        counting,
	"group":          joining,
	"discovery":      registering,
	"config":         configuring,
	"nodecache":      cachingANode,
	"pathcache":      cachingATree,
	"queue":          queueing,
	"pubsub":         publishing,
}

func (s *scene) awaitChildren(want int) {
	s.Helper()
	zktest.EventuallyEqual(s, want, func() int {
		names, _ := s.owner.Children(s.ctx, dir)
		return len(names)
	})
}

type acquirer interface {
	Acquire(context.Context) (*lock.Hold, error)
}

func holding(open func(client) acquirer) func(*scene) {
	return func(s *scene) {
		hold, err := open(s.owner).Acquire(s.ctx)
		require.NoError(s, err)
		next := zktest.Go(func() error { return errorOf(open(s.partner).Acquire(s.ctx)) })
		s.awaitChildren(2)
		s.refuses(func(c client) []error {
			return []error{errorOf(open(c).Acquire(s.ctx)), errorOf(lock.New(c, dir).Contenders(s.ctx))}
		})
		s.ok(s.owner.Transact(s.ctx, hold.Guard()))
		assert.Empty(s, next)
		require.NoError(s, hold.Release(s.ctx))
		require.NoError(s, zktest.Receive(s, next))
	}
}

func drawing(open func(client) *idgen.Generator) func(*scene) {
	return func(s *scene) {
		first, err := open(s.owner).Next(s.ctx)
		require.NoError(s, err)
		s.refuses(func(c client) []error { return []error{errorOf(open(c).Next(s.ctx))} })
		second, err := open(s.partner).Next(s.ctx)
		require.NoError(s, err)
		assert.Greater(s, second, first)
	}
}

func electing(s *scene) {
	require.NoError(s, election.New(s.owner, dir).Run(s.ctx, "ann", func(ctx context.Context, term election.Term) error {
		s.refuses(func(c client) []error {
			e := election.New(c, dir)
			return []error{errorOf(e.Leader(ctx)), e.Run(ctx, "stranger", func(context.Context, election.Term) error { return nil })}
		})
		leader, err := election.New(s.partner, dir).Leader(ctx)
		require.NoError(s, err)
		assert.Equal(s, "ann", leader.ID)
		return errorOf(s.owner.Transact(ctx, term.Guard()))
	}))
}

func gating(s *scene) {
	require.NoError(s, barrier.New(s.owner, dir).Set(s.ctx))
	passed := zktest.Go(func() error { return barrier.New(s.partner, dir).Wait(s.ctx) })
	s.refuses(func(c client) []error {
		return []error{barrier.New(c, dir).Remove(s.ctx), barrier.New(c, dir).Wait(s.ctx)}
	})
	assert.Empty(s, passed)
	require.NoError(s, barrier.New(s.owner, dir).Remove(s.ctx))
	require.NoError(s, zktest.Receive(s, passed))
}

func meeting(s *scene) {
	first, second := barrier.NewDouble(s.owner, dir, 2), barrier.NewDouble(s.partner, dir, 2)
	entered := zktest.Go(func() error { return first.Enter(s.ctx) })
	require.NoError(s, second.Enter(s.ctx))
	require.NoError(s, zktest.Receive(s, entered))
	// The nodes rest once each member has pinned the tally.
	zktest.EventuallyEqual(s, 2, func() (pins int) {
		names, _ := s.owner.Children(s.ctx, dir)
		for _, name := range names {
			below, _ := s.owner.Children(s.ctx, dir+"/"+name)
			pins += len(below)
		}
		return pins
	})
	s.refuses(func(c client) []error { return []error{barrier.NewDouble(c, dir, 2).Enter(s.ctx)} })
	left := zktest.Go(func() error { return first.Leave(s.ctx) })
	require.NoError(s, second.Leave(s.ctx))
	require.NoError(s, zktest.Receive(s, left))
}

func committing(s *scene) {
	preparing, proceed := make(chan string, 1), make(chan struct{})
	nothing := func(context.Context, twophase.Transaction) error { return nil }
	handlers := twophase.Handlers{Commit: nothing, Abort: nothing, Prepare: func(ctx context.Context, tx twophase.Transaction) error {
		preparing <- tx.ID
		select {
		case <-proceed:
		case <-ctx.Done():
		}
		return ctx.Err()
	}}
	go func() { _ = twophase.NewParticipant(s.partner, dir, "stock", handlers).Run(s.ctx) }()
	coordinator := twophase.NewCoordinator(s.owner, dir, twophase.WithTimeout(zktest.Patience))
	decided := zktest.Go(func() error { return errorOf(coordinator.Run(s.ctx, []byte("order"), "stock")) })
	id := zktest.Receive(s, preparing)
	s.refuses(func(c client) []error {
		other := twophase.NewCoordinator(c, dir)
		return []error{errorOf(other.Run(s.ctx, nil, "stock")), other.Wait(s.ctx, id), twophase.NewParticipant(c, dir, "stock", handlers).Run(s.ctx)}
	})
	close(proceed)
	require.NoError(s, zktest.Receive(s, decided))
	require.NoError(s, coordinator.Wait(s.ctx, id))
}

func counting(s *scene) {
	s.ok(counter.New(s.owner, dir).Add(s.ctx, 2))
	s.refuses(func(c client) []error {
		return []error{errorOf(counter.New(c, dir).Get(s.ctx)), errorOf(counter.New(c, dir).Add(s.ctx, 1))}
	})
	sum, err := counter.New(s.partner, dir).Add(s.ctx, 3)
	require.NoError(s, err)
	assert.EqualValues(s, 5, sum)
}

func joining(s *scene) {
	member, err := group.New(s.owner, dir).Join(s.ctx, "ann", nil)
	require.NoError(s, err)
	s.refuses(func(c client) []error {
		g := group.New(c, dir)
		return []error{errorOf(g.List(s.ctx)), errorOf(g.Join(s.ctx, "stranger", nil)), g.Delete(s.ctx)}
	})
	members, err := group.New(s.partner, dir).List(s.ctx)
	require.NoError(s, err)
	assert.Len(s, members, 1)
	require.NoError(s, member.Leave(s.ctx))
}

func registering(s *scene) {
	instance := discovery.Instance{Name: "billing", Address: "192.0.2.7", Port: 8080}
	s.ok(discovery.New(s.owner, dir).Register(s.ctx, instance))
	s.refuses(func(c client) []error {
		r := discovery.New(c, dir)
		return []error{errorOf(r.Register(s.ctx, instance)), errorOf(r.Instances(s.ctx, "billing")), errorOf(r.Open(s.ctx, "billing"))}
	})
	service, err := discovery.New(s.partner, dir).Open(s.ctx, "billing")
	require.NoError(s, err)
	defer service.Close()
	pick, err := discovery.RoundRobin(service).Pick()
	require.NoError(s, err)
	assert.Equal(s, "192.0.2.7:8080", pick.HostPort())
}

func configuring(s *scene) {
	open := func(c client) (*config.Config[string], error) { return config.Open(s.ctx, c, dir, codec.String()) }
	value, err := open(s.owner)
	require.NoError(s, err)
	defer value.Close()
	require.NoError(s, value.Set(s.ctx, "old"))
	s.refuses(func(c client) []error { return []error{errorOf(open(c))} })
	s.ok(s.partner.Set(s.ctx, dir, []byte("new"), zkrecipes.AnyVersion))
	zktest.EventuallyEqual(s, "new", func() string { return value.Get().Value })
}

func cachingANode(s *scene) {
	cache, err := nodecache.Open(s.ctx, s.owner, dir)
	require.NoError(s, err)
	defer cache.Close()
	s.ok(s.partner.Create(s.ctx, dir, []byte("data"), zkrecipes.WithParents()))
	s.refuses(func(c client) []error { return []error{errorOf(nodecache.Open(s.ctx, c, dir))} })
	zktest.EventuallyEqual(s, "data", func() string { return string(cache.Get().Data) })
}

func cachingATree(s *scene) {
	cache, err := pathcache.Open(s.ctx, s.owner, dir)
	require.NoError(s, err)
	defer cache.Close()
	s.ok(s.partner.Create(s.ctx, dir+"/child", nil, zkrecipes.WithParents()))
	s.refuses(func(c client) []error { return []error{errorOf(pathcache.Open(s.ctx, c, dir))} })
	zktest.EventuallyEqual(s, 1, func() int { return cache.Snapshot().Len() })
}

func queueing(s *scene) {
	open := func(c client) *queue.Queue[string] {
		return queue.New(c, dir, codec.String(), queue.WithMaxAttempts(1))
	}
	take := func(want string) *queue.Delivery[string] {
		delivery, err := open(s.partner).Take(s.ctx)
		require.NoError(s, err)
		require.Equal(s, want, delivery.Value)
		return delivery
	}
	require.NoError(s, open(s.owner).Put(s.ctx, "dead", "claimed", "waiting"))
	require.NoError(s, take("dead").Nack(s.ctx))
	claimed := take("claimed")
	s.refuses(func(c client) []error {
		return []error{open(c).Put(s.ctx, "extra"), errorOf(open(c).Take(s.ctx)), errorOf(open(c).Len(s.ctx))}
	})
	require.NoError(s, claimed.Ack(s.ctx))
	require.NoError(s, take("waiting").Ack(s.ctx))
}

func publishing(s *scene) {
	open := func(c client) *pubsub.Topic[string] { return pubsub.New(c, dir, codec.String()) }
	subscription, err := open(s.partner).Subscribe(s.ctx, pubsub.Named("audit"))
	require.NoError(s, err)
	require.NoError(s, open(s.owner).Publish(s.ctx, "first"))
	s.refuses(func(c client) []error {
		return []error{open(c).Publish(s.ctx, "extra"), errorOf(open(c).Subscribe(s.ctx)), open(c).Forget(s.ctx, "audit")}
	})
	require.NoError(s, open(s.owner).Publish(s.ctx, "second"))
	var got []string
	for m := range subscription.Messages(s.ctx) {
		require.NoError(s, m.Err)
		require.NoError(s, subscription.Commit(s.ctx, m))
		got = append(got, m.Value)
		if len(got) == 2 {
			break
		}
	}
	assert.Equal(s, []string{"first", "second"}, got)
}
