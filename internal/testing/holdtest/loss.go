package holdtest

import (
	"context"
	"errors"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/lock"
)

var lossCases = map[string]func(*Scene){
	"a holder that is cut off knows before the next is granted": func(s *Scene) {
		holder := s.Client(zkrecipes.WithSessionTimeout(ShortTimeout))
		hold := s.Acquire(s.New(holder))
		next := s.Queue(s.Ctx, s.New(s.Client()))
		holder.Blackhole()
		successor := s.Granted(next)
		require.Equal(s.T, zkrecipes.ErrLost, context.Cause(hold.Context()))
		require.Greater(s.T, successor.Token(), hold.Token())
	},

	"an expired holder is told and fenced": func(s *Scene) {
		s.loseBy(func(holder *zktest.Client, _ *lock.Hold) { holder.Expire() })
	},

	"a holder whose node is deleted is told and fenced": func(s *Scene) {
		s.loseBy(func(_ *zktest.Client, hold *lock.Hold) { require.NoError(s.T, s.Raw().Delete(s.NodeOf(hold), -1)) })
	},

	"a holder and its waiter find out about a delete that an ACL hid": func(s *Scene) {
		auditedOften := zkrecipes.WithSessionTimeout(2 * ShortTimeout)
		hold := s.Acquire(s.New(s.Client(auditedOften)))
		zktest.EventuallyEqual(s.T, 1+s.Spare+s.OtherWatches, s.Watches)
		next := s.Queue(s.Ctx, s.New(s.Client(auditedOften)))
		zktest.Silent(s.T, next, Glance)
		_, err := s.Raw().SetACL(s.NodeOf(hold), zk.DigestACL(zk.PermAll, "someone", "else"), -1)
		require.NoError(s.T, err)
		require.NoError(s.T, s.Raw().Delete(s.NodeOf(hold), -1))
		s.Lost(hold)
		s.Granted(next)
	},

	"a change to the holder's data is no loss": func(s *Scene) {
		client := s.Client()
		hold := s.Acquire(s.New(client))
		zktest.EventuallyEqual(s.T, 1+s.Spare+s.OtherWatches, s.Watches)
		_, err := s.Raw().Set(s.NodeOf(hold), []byte("edited"), -1)
		require.NoError(s.T, err)
		zktest.Silent(s.T, hold.Context().Done(), Glance)
		_, err = client.Transact(s.Ctx, hold.Guard())
		require.NoError(s.T, err)
		s.Release(hold)
		require.Zero(s.T, s.Contenders())
	},

	"a holder that is asked to let go can still flush": func(s *Scene) {
		client := s.Client()
		var next <-chan Outcome
		err := s.New(client).Do(s.Ctx, func(ctx context.Context, hold *lock.Hold) error {
			next = s.Queue(s.Ctx, s.New(s.Client()))
			_, err := s.Raw().Set(s.NodeOf(hold), []byte("__REVOKE__"), -1) // as Curator's Revoker does
			require.NoError(s.T, err)
			zktest.Receive(s.T, ctx.Done())
			require.Equal(s.T, lock.ErrRevoked, context.Cause(hold.Context()))
			zktest.Silent(s.T, next, Glance)
			_, err = client.Transact(s.Ctx, hold.Guard())
			require.NoError(s.T, err)
			return ctx.Err()
		})
		require.ErrorIs(s.T, err, lock.ErrRevoked)
		require.NotErrorIs(s.T, err, zkrecipes.ErrLost)
		s.Granted(next)
	},

	"a guard is refused after release, though its node still stands": func(s *Scene) {
		client, other := s.Client(), s.Client()
		hold := s.Acquire(s.New(client))
		client.Refuse()
		require.ErrorIs(s.T, hold.Release(cancelled()), context.Canceled)
		_, err := other.Transact(s.Ctx, hold.Guard(), zkrecipes.CreateOp("/late", nil))
		require.ErrorIs(s.T, err, zkrecipes.ErrLost)
		require.Equal(s.T, 1, s.Contenders())
	},

	"Do reports a loss that its function ignored": func(s *Scene) {
		client := s.Client()
		err := s.New(client).Do(s.Ctx, func(ctx context.Context, _ *lock.Hold) error {
			client.Expire()
			zktest.Receive(s.T, ctx.Done())
			require.Equal(s.T, zkrecipes.ErrLost, context.Cause(ctx))
			return nil
		})
		require.ErrorIs(s.T, err, zkrecipes.ErrLost)
	},

	"Do reports a deletion during a blip": func(s *Scene) {
		s.loseInABlip(func(_ *zktest.Client, hold *lock.Hold) { require.NoError(s.T, s.Raw().Delete(s.NodeOf(hold), -1)) })
	},

	"Do reports an expiry during a blip": func(s *Scene) {
		s.loseInABlip(func(holder *zktest.Client, _ *lock.Hold) { holder.Expire() })
	},

	"Do reports no loss after a blip or a lost reply to its release": func(s *Scene) {
		client := s.Client()
		require.NoError(s.T, s.New(client).Do(s.Ctx, func(context.Context, *lock.Hold) error {
			client.Cut()
			client.LoseReply(faults.Deletes(Path))
			return nil
		}))
	},

	"Do releases after an error, a cancellation and a panic": func(s *Scene) {
		l, failure := s.New(s.Client()), errors.New("failed")
		require.Equal(s.T, failure, l.Do(s.Ctx, func(context.Context, *lock.Hold) error { return failure }))
		require.Panics(s.T, func() { _ = l.Do(s.Ctx, func(context.Context, *lock.Hold) error { panic(failure) }) })
		ctx, cancel := context.WithCancel(s.Ctx)
		require.ErrorIs(s.T, l.Do(ctx, func(ctx context.Context, hold *lock.Hold) error {
			cancel()
			<-ctx.Done()
			return errors.Join(ctx.Err(), hold.Context().Err())
		}), context.Canceled)
		zktest.EventuallyEqual(s.T, 0, s.Contenders)
	},

	"closing the client ends holds and waits": func(s *Scene) {
		client := s.Client()
		hold := s.Acquire(s.New(client))
		waiter := s.Queue(s.Ctx, s.New(client))
		require.NoError(s.T, client.Close())
		require.Error(s.T, hold.Context().Err())
		require.Zero(s.T, s.Contenders())
		require.ErrorIs(s.T, zktest.Receive(s.T, waiter).Err, zkrecipes.ErrClosed)
	},
}

func (s *Scene) loseBy(mishap func(*zktest.Client, *lock.Hold)) {
	holder := s.Client()
	l := s.New(holder)
	hold := s.Acquire(l)
	next := s.Queue(s.Ctx, s.New(s.Client()))
	mishap(holder, hold)
	s.Lost(hold)
	successor := s.Granted(next)
	require.Greater(s.T, successor.Token(), hold.Token())
	_, err := holder.Transact(s.Ctx, hold.Guard(), zkrecipes.CreateOp("/late", nil))
	require.ErrorIs(s.T, err, zkrecipes.ErrLost)
	require.NotContains(s.T, s.Nodes(), "/late")

	// The value works again without a release, and a late release harms nobody.
	again := s.Queue(s.Ctx, l)
	s.Release(successor)
	renewed := s.Granted(again)
	s.Release(hold)
	require.Equal(s.T, 1, s.Contenders())
	require.NoError(s.T, renewed.Context().Err())
}

// loseInABlip lets the work return before its client can hear of the mishap,
// with and without a caller that has stopped waiting.
func (s *Scene) loseInABlip(mishap func(*zktest.Client, *lock.Hold)) {
	for _, shutDown := range []bool{false, true} {
		client := s.Client()
		ctx, cancel := context.WithCancel(s.Ctx)
		defer cancel()
		err := s.New(client).Do(ctx, func(_ context.Context, hold *lock.Hold) error {
			client.Refuse()
			mishap(client, hold)
			s.Release(s.Acquire(s.New(s.Client())))
			if shutDown {
				cancel()
			}
			client.Heal()
			return nil
		})
		require.ErrorIs(s.T, err, zkrecipes.ErrLost)
	}
}

func cancelled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}
