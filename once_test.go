package zkrecipes_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
)

func TestAWriteHappensOnce(t *testing.T) {
	for name, fault := range map[string]func(*faults.Link, faults.Match) <-chan struct{}{
		"reply lost": (*faults.Link).LoseReply, "request lost": (*faults.Link).CutBefore,
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			struck := func(write func()) {
				t.Helper()
				first := fault(f.Link, faults.AnyWrite())
				second := fault(f.Link, faults.Reads("/zookeeper")) // and again while settling
				write()
				zktest.Receive(t, first)
				zktest.Receive(t, second)
			}
			struck(func() { f.create("/n", "") })
			struck(func() {
				stat, err := f.Set(f.ctx, "/n", nil, zkrecipes.AnyVersion)
				require.NoError(t, err)
				require.EqualValues(t, 1, stat.Version)
			})
			struck(func() {
				require.Equal(t, "/n/e-0000000000", f.create("/n/e-", "", zkrecipes.WithMode(zkrecipes.EphemeralSequential)))
			})
			struck(func() {
				_, err := f.Create(f.ctx, "/n/p-", nil, zkrecipes.WithMode(zkrecipes.PersistentSequential))
				require.Equal(t, name == "reply lost", errors.Is(err, zkrecipes.ErrResultLost), err)
			})
			struck(func() {
				_, err := f.Create(f.ctx, "/n", nil)
				require.ErrorIs(t, err, zkrecipes.ErrNodeExists, "a real failure stays one")
			})
			struck(func() { require.NoError(t, f.Delete(f.ctx, "/n/e-0000000000", 0)) })
			require.Equal(t, []string{"/n", "/n/p-0000000001"}, f.env.Nodes())
			require.EqualValues(t, 1, f.stat("/n").Version)

			cut := fault(f.Link, faults.AnyWrite())
			stat, err := f.SetACL(f.ctx, "/n", []zkrecipes.ACL{zkrecipes.WorldACL(zkrecipes.PermAll &^ zkrecipes.PermWrite)}, 0)
			require.NoError(t, err)
			require.EqualValues(t, 1, stat.Aversion)
			zktest.Receive(t, cut)
		})
	}
}

func TestAWriteIsNotRepeatedAfterItsNodeWasConsumed(t *testing.T) {
	f := setUp(t)
	f.RefuseNew()
	lost := f.LoseReply(faults.Creates("/job"))
	put := f.start(f.ctx, zkrecipes.CreateOp("/job", nil))
	zktest.Receive(t, lost)
	require.NoError(t, f.env.Raw().Delete(f.env.Path("/job"), -1))
	f.Heal()
	require.NoError(t, zktest.Receive(t, put))
	require.Empty(t, f.env.Nodes())
}

func TestTheOutcomeIsUnknownOnlyIfTheSessionOrContextEndsFirst(t *testing.T) {
	f := setUp(t)
	for _, sessionEnds := range []bool{false, true} {
		ctx, cancel := context.WithCancel(f.ctx)
		defer cancel()
		f.RefuseNew()
		lost := f.LoseReply(faults.Creates("/e"))
		write := f.start(ctx, zkrecipes.CreateOp("/e", nil, zkrecipes.WithMode(zkrecipes.Ephemeral)))
		zktest.Receive(t, lost)
		if sessionEnds {
			f.Expire()
			f.Heal()
		} else {
			cancel()
		}
		err := zktest.Receive(t, write)
		require.ErrorIs(t, err, zkrecipes.ErrUnknownOutcome)
		require.False(t, zkrecipes.IsRecoverable(err))
		f.Heal()
		zktest.EventuallyEqual(t, 0, f.env.Ephemerals)
		require.NoError(t, f.Sync(f.ctx))
	}
}

func TestARepeatableWriteThatMayHaveAppliedSaysSo(t *testing.T) {
	f := setUp(t)
	f.create("/n", "")
	commit, err := f.Write(f.ctx, zkrecipes.Txn{Ops: []zkrecipes.Op{zkrecipes.CreateOp("/e", nil, zkrecipes.WithMode(zkrecipes.Ephemeral))}})
	require.NoError(t, err)
	node := commit.Results[0].Node
	f.RefuseNew()
	lost := f.LoseReply(faults.Sets("/n"))
	outcome := zktest.Go(func() error {
		_, err := f.Write(f.ctx, zkrecipes.Txn{Repeatable: true, Ops: []zkrecipes.Op{node.Guard(), zkrecipes.SetOp("/n", nil, zkrecipes.AnyVersion)}})
		return err
	})
	zktest.Receive(t, lost)
	ended, end := context.WithCancel(f.ctx)
	end()
	require.Error(t, f.Release(ended, node))
	f.Heal()
	err = zktest.Receive(t, outcome)
	require.ErrorIs(t, err, zkrecipes.ErrLost)
	require.ErrorIs(t, err, zkrecipes.ErrUnknownOutcome)
	require.EqualValues(t, 1, f.stat("/n").Version)
}

func TestReceiptsMoveWhereTheClientHasRights(t *testing.T) {
	env := zktest.NewEmbedded(t)
	_, err := env.Raw().SetACL("/zookeeper", zk.WorldACL(zk.PermRead), -1)
	require.NoError(t, err)
	f := on(t, env)
	f.create("/n", "")
	f.LoseReply(faults.Sets("/n"))
	stat, err := f.Set(f.ctx, "/n", nil, zkrecipes.AnyVersion)
	require.NoError(t, err)
	require.EqualValues(t, 1, stat.Version)
	require.Len(t, env.Children("/"), 2)
	names, err := f.Children(f.ctx, "/")
	require.NoError(t, err)
	require.Equal(t, []string{"n"}, names)

	// With no place at all, writes work and a lost reply is reported, not repeated.
	_, err = env.Raw().SetACL(env.Root, zk.WorldACL(zk.PermRead), -1)
	require.NoError(t, err)
	f = on(t, env)
	_, err = f.Set(f.ctx, "/n", nil, zkrecipes.AnyVersion)
	require.NoError(t, err)
	f.LoseReply(faults.Sets("/n"))
	_, err = f.Set(f.ctx, "/n", nil, zkrecipes.AnyVersion)
	require.ErrorIs(t, err, zkrecipes.ErrUnknownOutcome)
	require.EqualValues(t, 3, f.stat("/n").Version)
}

func TestADeletedReceiptIsReplaced(t *testing.T) {
	env := zktest.NewEmbedded(t)
	f := on(t, env)
	f.create("/a", "")
	require.NoError(t, env.Raw().Delete(fmt.Sprintf("/zookeeper/.zkrecipes-receipt-%016x-1", f.SessionID()), -1))
	f.create("/b", "")
}

func TestConcurrentWritesShareTransactionsButNotFailures(t *testing.T) {
	const callers = 300
	f := setUp(t)
	f.create("/n", "")
	paused := f.HoldRequest(faults.Sets("/n"))
	first := f.start(f.ctx, zkrecipes.SetOp("/n", nil, zkrecipes.AnyVersion))
	zktest.Receive(t, paused.Arrived())
	var writes []<-chan error
	for i := range callers {
		ops := []zkrecipes.Op{zkrecipes.CreateOp(fmt.Sprint("/n/", i), nil)}
		if i%100 == 50 {
			ops = append(ops, zkrecipes.CreateOp("/shared", nil), zkrecipes.CheckOp("/n", int32(i/100)))
		}
		writes = append(writes, f.start(f.ctx, ops...))
	}
	paused.Release()
	require.NoError(t, zktest.Receive(t, first))
	zxids := map[int64]bool{}
	for i, write := range writes {
		if err := zktest.Receive(t, write); i == 50 || i == 250 {
			require.True(t, zkrecipes.IsState(err), err)
		} else {
			// Caller 150 must not trip on a /shared that was rolled back.
			require.NoError(t, err, i)
			zxids[f.stat(fmt.Sprint("/n/", i)).Czxid] = true
		}
	}
	require.Len(t, f.env.Children("/n"), callers-2)
	require.Less(t, len(zxids), callers-2)
}

func TestEveryWriteCountsOnceUnderFaults(t *testing.T) {
	f := setUp(t)
	f.create("/n", "")
	stop := zktest.Chaos{Seed: 4}.Start(t, f.Client)
	var applied, unknown atomic.Int32
	var workers sync.WaitGroup
	for worker := range 32 {
		workers.Go(func() {
			for round := range 150 {
				ops := []zkrecipes.Op{
					zkrecipes.SetOp("/n", nil, zkrecipes.AnyVersion),
					zkrecipes.CreateOp("/n/e-", []byte{byte(worker)}, zkrecipes.WithMode(zkrecipes.EphemeralSequential)),
				}
				doomed := (worker+round)%17 == 0
				if doomed {
					ops = append(ops, zkrecipes.CheckOp("/missing", 0))
				}
				results, err := f.Transact(f.ctx, ops...)
				switch {
				case errors.Is(err, zkrecipes.ErrUnknownOutcome):
					unknown.Add(1)
				case errors.Is(err, zkrecipes.ErrSessionExpired):
				case doomed:
					assert.ErrorIs(t, err, zkrecipes.ErrNoNode)
				case assert.NoError(t, err) && assert.NoError(t, results[1].Err):
					applied.Add(1)
					if data, _, err := f.Get(f.ctx, results[1].Path); err == nil {
						assert.Equal(t, []byte{byte(worker)}, data, "each caller gets its own node")
					}
					assert.NoError(t, f.Release(f.ctx, results[1].Node))
				}
			}
		})
	}
	workers.Wait()
	t.Logf("%+v", stop())
	version := f.stat("/n").Version
	require.GreaterOrEqual(t, version, applied.Load())
	require.LessOrEqual(t, version, applied.Load()+unknown.Load())
	zktest.EventuallyEqual(t, 0, f.env.Ephemerals)
}
