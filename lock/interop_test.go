package lock_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/holdtest"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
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

	// Each can ask the other's holder to let go.
	hold = s.Acquire(mu)
	curator.Join("revocable", "mutex")
	curator.Ask("revoke " + hold.Guard().Path)
	zktest.Receive(t, hold.Context().Done())
	require.Equal(t, lock.ErrRevoked, context.Cause(hold.Context()))
	curator.Waits("revocable")
	s.Release(hold)
	curator.Granted("revocable")
	ours = s.Queue(s.Ctx, mu)
	require.NoError(t, mu.Revoke(s.Ctx, holderOf(t, mu)))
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

// firstRelease takes the lock as this library's first release does: it watches its
// predecessor, lists after every event, and releases by a plain delete.
func firstRelease(s *holdtest.Scene, inside func()) error {
	raw, dir := s.Raw(), s.Path(path)
	own, err := raw.Create(fmt.Sprintf("%s/lock-%026x-", dir, raw.SessionID()), nil, zk.FlagEphemeralSequential, zk.WorldACL(zk.PermAll))
	if err != nil {
		return err
	}
	for {
		line, _, err := raw.Children(dir)
		if err != nil {
			return err
		}
		slices.SortFunc(line, func(a, b string) int { return strings.Compare(a[len(a)-10:], b[len(b)-10:]) })
		place := slices.Index(line, zpath.Base(own))
		if place == 0 {
			inside()
			return raw.Delete(own, -1)
		}
		_, _, changed, err := raw.GetW(dir + "/" + line[place-1])
		if err == nil {
			<-changed
		} else if !errors.Is(err, zk.ErrNoNode) {
			return err
		}
	}
}

func TestALockOfTheFirstReleaseAndOursExcludeEachOther(t *testing.T) {
	s := scene(t)
	onlooker := s.DirectClient()
	_, err := onlooker.Create(s.Ctx, path, nil, zkrecipes.WithParents())
	require.NoError(t, err)
	var holders atomic.Int32
	inside := func() {
		assert.EqualValues(t, 1, holders.Add(1))
		assert.NoError(t, onlooker.Sync(s.Ctx))
		holders.Add(-1)
	}
	var callers sync.WaitGroup
	for caller := range 6 {
		mu := lock.New(s.DirectClient(), path)
		callers.Go(func() {
			for round := range 30 {
				if (caller+round)%3 == 0 {
					assert.NoError(t, firstRelease(s, inside))
					continue
				}
				assert.NoError(t, mu.Do(s.Ctx, func(context.Context, *lock.Hold) error {
					inside()
					return nil
				}))
			}
		})
	}
	callers.Wait()
}
