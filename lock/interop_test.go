package lock_test

import (
	"testing"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/internal/testing/holdtest"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/lock"
)

func stockLock(s *holdtest.Scene) *zk.Lock {
	return zk.NewLock(s.Raw(), s.Path(path), zk.WorldACL(zk.PermAll))
}

func TestWithCurator(t *testing.T) {
	s := scene(t)
	curator, client := s.Peer(), s.Client()

	// With Interop, all three take turns.
	mu := lock.New(client, path, lock.Interop())
	hold := s.Acquire(mu)
	curator.Join("c1", "mutex")
	stock := stockLock(s)
	stockHolds := zktest.Go(stock.Lock)
	zktest.EventuallyEqual(t, 3, s.Contenders)
	ours := s.Queue(s.Ctx, mu)
	curator.Waits("c1")
	s.Release(hold)
	curator.Granted("c1")
	zktest.Silent(t, stockHolds, holdtest.Glance)
	curator.Leave("c1")
	require.NoError(t, zktest.Receive(t, stockHolds))
	zktest.Silent(t, ours, holdtest.Glance)
	require.NoError(t, stock.Unlock())
	s.Release(s.Granted(ours))

	// By default, Curator waits for us, and we refuse to wait for it.
	mu = lock.New(client, path)
	hold = s.Acquire(mu)
	curator.Join("c2", "mutex")
	curator.Waits("c2")
	s.Release(hold)
	curator.Granted("c2")
	_, err := mu.Acquire(s.Ctx)
	require.ErrorIs(t, err, lock.ErrMismatch)
	require.ErrorContains(t, err, "Interop()")
	require.Equal(t, 1, s.Contenders())
}

func TestWithTheStockLockByDefault(t *testing.T) {
	s := scene(t)
	mu, stock := lock.New(s.Client(), path), stockLock(s)
	require.NoError(t, stock.Lock())
	_, err := mu.Acquire(s.Ctx)
	require.ErrorIs(t, err, lock.ErrMismatch)
	require.NoError(t, stock.Unlock())

	s.Acquire(mu)
	require.Error(t, stock.Lock(), "it cannot parse our name, and so does not hold")
}

func TestInteropWaitsForOtherNamings(t *testing.T) {
	s := scene(t)
	client := s.Client()
	hold := s.Acquire(lock.New(client, path))
	kazoo, err := s.Raw().Create(s.Path(path+"/0123456789abcdef0123456789abcdef__lock__"), nil, zk.FlagEphemeralSequential, zk.WorldACL(zk.PermAll))
	require.NoError(t, err)
	ours := s.Queue(s.Ctx, lock.New(client, path, lock.Interop()))
	s.Release(hold)
	zktest.Silent(t, ours, holdtest.Glance)
	require.NoError(t, s.Raw().Delete(kazoo, -1))
	s.Granted(ours)
}
