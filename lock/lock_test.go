package lock_test

import (
	"context"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/embedded"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/holdtest"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/lock"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const path = holdtest.Path

var recipe = holdtest.Recipe{New: func(conn zkrecipes.Conn) holdtest.Locker { return lock.New(conn, path) }}

func TestMain(m *testing.M) { zktest.Main(m) }

func scene(t *testing.T) *holdtest.Scene {
	t.Parallel()
	return holdtest.NewScene(t, zktest.New(t), recipe)
}

func TestHolds(t *testing.T) { holdtest.Run(t, recipe) }

func TestLayout(t *testing.T) {
	s := scene(t)
	client := s.Client()
	hold := s.Acquire(lock.New(client, path))
	require.Equal(t, []string{fmt.Sprintf("lock-%026x-0000000000", client.SessionID())}, s.Children(path))
	s.Release(hold)
	s.SweepContainers(path)
	require.Equal(t, []string{"/locks"}, s.Nodes(), "only the directory of contenders is a container")
	require.Greater(t, s.Acquire(lock.New(client, path)).Token(), hold.Token())
}

func TestUsersDataAndChildrenAreLeftAlone(t *testing.T) {
	s := scene(t)
	client := s.Client()
	for _, name := range []string{".meta", "job-0000000000"} {
		_, err := client.Create(s.Ctx, path+"/"+name, nil, zkrecipes.WithParents())
		require.NoError(t, err)
	}
	before, err := client.Set(s.Ctx, path, []byte("mine"), zkrecipes.AnyVersion)
	require.NoError(t, err)
	s.Release(s.Acquire(lock.New(client, path)))
	_, after, err := client.Get(s.Ctx, path)
	require.NoError(t, err)
	require.Equal(t, before.Mzxid, after.Mzxid)
	require.Len(t, s.Children(path), 2)
}

func TestHolderAndWaiters(t *testing.T) {
	s := scene(t)
	a, b := s.Client(), s.Client()
	onlooker := lock.New(s.Client(), path)
	_, held, err := onlooker.Holder(s.Ctx)
	require.NoError(t, err)
	require.False(t, held)

	s.Acquire(lock.New(a, path, lock.WithData([]byte("a"))))
	s.Queue(s.Ctx, lock.New(b, path, lock.WithData([]byte("b"))))
	holder, held, err := onlooker.Holder(s.Ctx)
	require.NoError(t, err)
	require.True(t, held)
	require.Equal(t, "a", string(holder.Data))
	require.Equal(t, a.SessionID(), holder.Session)
	waiters, err := onlooker.Waiters(s.Ctx)
	require.NoError(t, err)
	require.Len(t, waiters, 1)
	require.Equal(t, "b", string(waiters[0].Data))
}

func TestALostReplyCostsNoPlaceBesideAnotherWaiterOfTheSession(t *testing.T) {
	s := scene(t)
	client := s.Client()
	hold := s.Acquire(s.New(s.Client()))
	first := s.Queue(s.Ctx, s.New(client))
	client.SetDelay(3 * time.Millisecond) // so that the first waiter lists while the second is in doubt
	lost := client.LoseReply(faults.Creates(path + "/"))
	second := s.Queue(s.Ctx, s.New(client))
	zktest.Receive(t, lost)
	zktest.Silent(t, second, holdtest.Glance)
	s.Release(hold)
	s.Release(s.Granted(first))
	require.Regexp(t, "-0000000002$", s.Granted(second).Guard().Path)
}

func TestAStuckLogDelaysNoLoss(t *testing.T) {
	s := scene(t)
	unstuck := make(chan struct{})
	defer close(unstuck)
	core, _ := observer.New(zap.WarnLevel)
	cutOff := s.Client(zkrecipes.WithSessionTimeout(2*time.Second), zkrecipes.WithLogger(zap.New(core, zap.Hooks(func(zapcore.Entry) error {
		<-unstuck
		return nil
	}))))
	hold := s.Acquire(s.New(cutOff))
	cutOff.Refuse()
	s.Acquire(s.New(s.Client()))
	require.Equal(t, zkrecipes.ErrLost, context.Cause(hold.Context()))
}

// slowLease deletes a node while its lease is awaited.
type slowLease struct {
	zkrecipes.Conn
	remove func(*zkrecipes.OwnedNode)
}

func (c *slowLease) Hold(ctx context.Context, node *zkrecipes.OwnedNode, onLoss zkrecipes.OnLoss) (context.Context, error) {
	if remove := c.remove; remove != nil {
		c.remove = nil
		remove(node)
	}
	return c.Conn.Hold(ctx, node, onLoss)
}

func TestAGrantDoesNotRestOnAListingFromBeforeALongWaitForTheLease(t *testing.T) {
	s := scene(t)
	var deleted *zkrecipes.OwnedNode
	hold := s.Acquire(s.New(&slowLease{s.Client(), func(node *zkrecipes.OwnedNode) {
		deleted = node
		require.NoError(t, s.Raw().Delete(s.Path(holdtest.Path+"/"+zpath.Base(node.Path())), -1))
		zktest.Silent(t, node.Gone(), zkconn.EvidenceLife)
	}}))
	require.Greater(t, hold.Token(), deleted.Token())
}

func TestBadPathsAreRefused(t *testing.T) {
	s := scene(t)
	client := s.Client()
	for _, bad := range []string{"", "locks", "/locks/", "/a//b", "/a/../b", "/🔒"} {
		_, err := lock.New(client, bad).Acquire(s.Ctx)
		require.ErrorIs(t, err, zkrecipes.ErrInvalidPath, bad)
	}
	require.Empty(t, s.Nodes())
}

func TestCredentialsComeFirstInEverySession(t *testing.T) {
	s := scene(t)
	client := s.Client(zkrecipes.WithDigest("app", "secret"))
	mu := lock.New(client, path)
	hold := s.Acquire(mu)
	_, err := lock.New(s.Client(), path).Acquire(s.Ctx)
	require.ErrorIs(t, err, zkrecipes.ErrNoAuth)

	cut := client.CutBefore(faults.Auth())
	client.Expire()
	s.Lost(hold)
	zktest.Receive(t, cut)
	s.Release(s.Acquire(mu))
}

func TestAnUnreadablePredecessorNamesTheACLOption(t *testing.T) {
	s := scene(t)
	_, err := s.Client().Create(s.Ctx, path, nil, zkrecipes.WithParents())
	require.NoError(t, err)
	s.Acquire(lock.New(s.Client(zkrecipes.WithDigest("one", "secret")), path))
	_, err = lock.New(s.Client(zkrecipes.WithDigest("two", "secret")), path).Acquire(s.Ctx)
	require.ErrorIs(t, err, zkrecipes.ErrNoAuth)
	require.ErrorContains(t, err, "WithACL")
	require.Equal(t, 1, s.Contenders())
}

func TestAReissuedNameEndsTheHoldThatHadIt(t *testing.T) {
	s := scene(t)
	client := s.Client()
	blind := client.HoldRequest(faults.Reads(path + "/lock-")) // the holder must not learn of it by its watch
	mu := lock.New(client, path)
	first := s.Acquire(mu)
	require.NoError(t, s.Raw().Delete(s.NodeOf(first), -1))
	require.NoError(t, s.Raw().Delete(s.Path(path), -1))
	blind.Release()
	second := s.Acquire(mu)
	require.Equal(t, s.NodeOf(first), s.NodeOf(second))
	s.Lost(first)
	_, err := client.Transact(s.Ctx, first.Guard())
	require.ErrorIs(t, err, zkrecipes.ErrLost)
	s.Release(first)
	require.Equal(t, 1, s.Contenders())
	require.Greater(t, second.Token(), first.Token())
}

func TestTheLockOutlivesItsSequenceNumbers(t *testing.T) {
	for name, options := range map[string][]embedded.Option{"sticks": nil, "wraps": {embedded.WithWrappingSequence()}} {
		for _, next := range []int32{math.MaxInt32 - 1, math.MaxInt32} {
			t.Run(fmt.Sprint(name, next), func(t *testing.T) {
				s := holdtest.NewScene(t, zktest.NewEmbedded(t, options...), recipe)
				shared := lock.New(s.Client(), path)
				hold := s.Acquire(shared)
				require.NoError(t, s.Server.SetSequence(s.Path(path), next))
				_, err := shared.TryAcquire(s.Ctx)
				require.ErrorIs(t, err, lock.ErrHeld)
				granted := make(chan holdtest.Outcome, 4)
				for _, mu := range []*lock.Lock{shared, shared, lock.New(s.Client(), path), lock.New(s.Client(), path)} {
					go func() { granted <- <-holdtest.Start(s.Ctx, mu) }()
				}
				for range cap(granted) {
					zktest.Silent(t, granted, holdtest.Glance)
					s.Release(hold)
					successor := s.Granted(granted)
					require.Greater(t, successor.Token(), hold.Token())
					hold = successor
				}
			})
		}
	}
}

func TestAUsedUpDirectoryWithUsersDataIsAClearError(t *testing.T) {
	for want, op := range map[string]zkrecipes.Op{
		"it has data":                  zkrecipes.SetOp(path, []byte("mine"), zkrecipes.AnyVersion),
		"the child " + path + "/notes": zkrecipes.CreateOp(path+"/notes", nil),
	} {
		s := holdtest.NewScene(t, zktest.NewEmbedded(t), recipe)
		client := s.Client()
		_, err := client.Transact(s.Ctx, zkrecipes.CreateOp(path, nil, zkrecipes.WithParents()), op)
		require.NoError(t, err)
		require.NoError(t, s.Server.SetSequence(s.Path(path), math.MaxInt32))
		_, err = lock.New(client, path).Acquire(s.Ctx)
		require.ErrorIs(t, err, zkrecipes.ErrExhausted)
		require.ErrorContains(t, err, want)
	}
}

func TestAUsedUpDirectoryKeepsAnACLThatWeCannotCopy(t *testing.T) {
	s := holdtest.NewScene(t, zktest.NewEmbedded(t), recipe)
	client := s.Client()
	_, err := client.Create(s.Ctx, path, nil, zkrecipes.WithParents(), zkrecipes.WithNodeACL(
		zkrecipes.WorldACL(zkrecipes.PermAll&^zkrecipes.PermAdmin), zkrecipes.DigestACL(zkrecipes.PermAll, "admin", "secret")))
	require.NoError(t, err)
	require.NoError(t, s.Server.SetSequence(s.Path(path), math.MaxInt32))
	_, err = lock.New(client, path).Acquire(s.Ctx)
	require.ErrorIs(t, err, zkrecipes.ErrExhausted)
	require.ErrorContains(t, err, "admin permission")
}

func TestARefusedDeleteIsReportedAndRetried(t *testing.T) {
	s := scene(t)
	hold := s.Acquire(lock.New(s.Client(zkrecipes.WithSessionTimeout(2*holdtest.ShortTimeout)), path))
	_, err := s.Raw().SetACL(s.Path(path), zk.WorldACL(zk.PermAll&^zk.PermDelete), -1)
	require.NoError(t, err)
	require.ErrorIs(t, hold.Release(s.Ctx), zkrecipes.ErrNoAuth)
	_, err = s.Raw().SetACL(s.Path(path), zk.WorldACL(zk.PermAll), -1)
	require.NoError(t, err)
	zktest.EventuallyEqual(t, 0, s.Contenders)
}

func TestAHoldOutlivesTheContextOfItsWait(t *testing.T) {
	s := scene(t)
	ctx, cancel := context.WithCancel(s.Ctx)
	hold, err := lock.New(s.Client(), path).Acquire(ctx)
	require.NoError(t, err)
	cancel()
	require.NoError(t, hold.Context().Err())
}

func TestAPersistentHeadIsFoundFromBehindAWaiterThatHangs(t *testing.T) {
	s := scene(t)
	client := s.Client()
	stale, err := client.Create(s.Ctx, path+"/_c_0f5e-lock-", nil, zkrecipes.WithParents(), zkrecipes.WithMode(zkrecipes.PersistentSequential))
	require.NoError(t, err)
	_, err = s.Client().Create(s.Ctx, path+"/_c_0f5f-lock-", nil, zkrecipes.WithMode(zkrecipes.EphemeralSequential))
	require.NoError(t, err)
	mu := lock.New(client, path, lock.Interop())
	_, acquireErr := mu.Acquire(s.Ctx)
	_, _, holderErr := mu.Holder(s.Ctx)
	_, contendersErr := mu.Contenders(s.Ctx)
	for _, err := range []error{acquireErr, holderErr, contendersErr} {
		require.ErrorIs(t, err, lock.ErrMismatch)
		require.ErrorContains(t, err, stale)
	}
}

func TestNilOptionsAndHoldsAreErrors(t *testing.T) {
	s := scene(t)
	client := s.Client()
	_, lockErr := lock.New(client, path, nil).Acquire(s.Ctx)
	multi, multiErr := lock.NewMulti(client, []string{path}, nil).Acquire(s.Ctx)
	for _, err := range []error{lockErr, multiErr, multi.Release(s.Ctx), lock.NewMulti(client, []string{path}).Do(s.Ctx, nil)} {
		require.ErrorIs(t, err, zkrecipes.ErrInvalidArgument)
	}
	require.Empty(t, s.Nodes())
}
