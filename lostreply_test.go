package zkrecipes_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/embedded"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

var ephemeral = zkrecipes.WithMode(zkrecipes.Ephemeral)

func (f fixture) startTxn(txn zkrecipes.Txn) <-chan error {
	return zktest.Go(func() error {
		_, err := f.Write(f.ctx, txn)
		return err
	})
}

func TestAWriteIsNotRepeatedWhenItsFirstReceiptIsDeleted(t *testing.T) {
	f := setUp(t)
	f.RefuseNew()
	lost := f.LoseReply(faults.Creates("/job-"))
	put := f.start(f.ctx, zkrecipes.CreateOp("/job-", nil, zkrecipes.WithMode(zkrecipes.PersistentSequential)))
	zktest.Receive(t, lost)
	require.NoError(t, f.env.Raw().Delete(fmt.Sprintf("/zookeeper/.zkrecipes-receipt-%016x-1", f.SessionID()), -1))
	f.Heal()
	err := zktest.Receive(t, put)
	require.Len(t, f.env.Nodes(), 1)
	require.ErrorIs(t, err, zkrecipes.ErrUnknownOutcome)
}

func TestAPartlyAnsweredFlightAppliesEachWriteOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, ctx := zkrecipestest.Connect(t), t.Context()
		large := make([]byte, 100<<10) // too large to merge
		round := func(dir string) {
			paused := c.Link.Hold(embedded.Creates(dir))
			first := zktest.Go(func() error {
				_, err := c.Create(ctx, dir, nil)
				return err
			})
			<-paused.Arrived()
			var writes []<-chan error
			for i := range 8 {
				writes = append(writes, zktest.Go(func() error {
					_, err := c.Create(ctx, fmt.Sprint(dir, "/n", i), large)
					return err
				}))
				synctest.Wait()
			}
			paused.Release()
			for _, write := range append(writes, first) {
				require.NoError(t, <-write)
			}
		}
		round("/warm") // makes the receipts
		lost := c.Link.LoseReply(embedded.Creates("/d/n4"))
		round("/d")
		<-lost
		stat, _, err := c.Exists(ctx, "/d")
		require.NoError(t, err)
		require.EqualValues(t, 8, stat.Cversion)
	})
}

func TestNodesThatCannotBeMatchedToTheirWriteAreRemoved(t *testing.T) {
	f := setUp(t)
	f.create("/d", "")
	f.RefuseNew()
	lost := f.LoseReply(faults.Creates("/d/e-"))
	create := zkrecipes.CreateOp("/d/e-", nil, zkrecipes.WithMode(zkrecipes.EphemeralSequential))
	write := f.startTxn(zkrecipes.Txn{Ops: []zkrecipes.Op{create, create}, Repeatable: true})
	zktest.Receive(t, lost)
	require.NoError(t, f.env.Raw().Delete(f.env.Path("/d/e-0000000000"), -1))
	f.Heal()
	require.NoError(t, zktest.Receive(t, write))
	zktest.EventuallyEqual(t, "[e-0000000002 e-0000000003]", func() string { return fmt.Sprint(f.env.Children("/d")) })
}

// A downgrade names its node like a sequential one.
func TestANodeThatIsNamedOutrightIsNotTakenForASequentialOne(t *testing.T) {
	f := setUp(t)
	f.create("/d", "")
	f.LoseReply(faults.Creates("/d/e-"))
	commit, err := f.Write(f.ctx, zkrecipes.Txn{Repeatable: true, Ops: []zkrecipes.Op{
		zkrecipes.CreateOp("/d/e-", nil, zkrecipes.WithMode(zkrecipes.EphemeralSequential)),
		zkrecipes.CreateOp("/d/e-0000000099", nil, ephemeral),
	}})
	require.NoError(t, err)
	require.Equal(t, "/d/e-0000000000", commit.Results[0].Path)
	require.Equal(t, []string{"e-0000000000", "e-0000000099"}, f.env.Children("/d"))
}

func TestDoubtOutlastsTheCreationOfParents(t *testing.T) {
	f := setUp(t)
	f.create("/d", "")
	f.RefuseNew()
	lost := f.LoseReply(faults.Creates("/d/n"))
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	write := zktest.Go(func() error {
		_, err := f.Write(ctx, zkrecipes.Txn{Repeatable: true, Ops: []zkrecipes.Op{zkrecipes.CreateOp("/d/n", nil, zkrecipes.WithParents())}})
		return err
	})
	zktest.Receive(t, lost)
	require.NoError(t, f.env.DirectClient().DeleteAll(f.ctx, "/d"))
	looking := f.HoldRequest(faults.Reads("/d"))
	f.Heal()
	zktest.Receive(t, looking.Arrived())
	cancel()
	require.ErrorIs(t, zktest.Receive(t, write), zkrecipes.ErrUnknownOutcome)
	looking.Release()
}

func TestAGuardOrReleaseSparesANamesake(t *testing.T) {
	for _, held := range []bool{false, true} {
		t.Run(fmt.Sprint("held in an outage: ", held), func(t *testing.T) {
			f := setUp(t)
			results, err := f.Transact(f.ctx, zkrecipes.CreateOp("/claim", nil, ephemeral))
			require.NoError(t, err)
			node := results[0].Node
			if held {
				_, err = f.Hold(f.ctx, node, zkrecipes.RemoveOnLoss)
				require.NoError(t, err)
				f.goAway()
			}
			require.NoError(t, f.env.Raw().Delete(f.env.Path("/claim"), -1))
			_, err = f.env.Raw().Create(f.env.Path("/claim"), nil, zk.FlagEphemeral, zk.WorldACL(zk.PermAll))
			require.NoError(t, err)
			write := f.start(f.ctx, node.Guard(), zkrecipes.DeleteOp("/claim", zkrecipes.AnyVersion))
			if held {
				zktest.Silent(t, write, 20*time.Millisecond)
				f.Heal()
			}
			require.ErrorIs(t, zktest.Receive(t, write), zkrecipes.ErrLost)
			require.NoError(t, f.Release(f.ctx, node))
			require.Equal(t, []string{"/claim"}, f.env.Nodes())
		})
	}
}

func TestAWriteForOneConnectionIsSettledButNeverSentOnAnother(t *testing.T) {
	f := setUp(t)
	f.create("/n", "")
	txn := zkrecipes.Txn{Ops: []zkrecipes.Op{zkrecipes.SetOp("/n", nil, zkrecipes.AnyVersion)}, SameConnection: true}
	f.LoseReply(faults.Sets("/n"))
	require.NoError(t, zktest.Receive(t, f.startTxn(txn)))
	f.CutBefore(faults.Sets("/n"))
	require.ErrorIs(t, zktest.Receive(t, f.startTxn(txn)), zkrecipes.ErrConnectionLost)
	f.goAway()
	require.ErrorIs(t, zktest.Receive(t, f.startTxn(txn)), zkrecipes.ErrConnectionLost)
	f.Heal()
	require.EqualValues(t, 1, f.stat("/n").Version)
}

// The directory is purged, so the session's next contender gets the name of its last.
func TestAGuardDoesNotPassOnANamesakeFromItsOwnFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, ctx := zkrecipestest.Connect(t), t.Context()
		operator := client.Server.Connect(t)
		session, err := client.Session(ctx)
		require.NoError(t, err)
		join := zkrecipes.CreateOp("/line/lock-"+session.Name()+"-", nil, zkrecipes.WithMode(zkrecipes.EphemeralSequential), zkrecipes.WithParents())
		results, err := client.Transact(ctx, join)
		require.NoError(t, err)
		require.NoError(t, operator.DeleteAll(ctx, "/line"))
		_, err = operator.Create(ctx, "/line", nil)
		require.NoError(t, err)

		paused := client.Link.Hold(embedded.Creates("/first"))
		var writes []<-chan error
		for _, op := range []zkrecipes.Op{zkrecipes.CreateOp("/first", nil), join, results[0].Node.Guard()} {
			writes = append(writes, zktest.Go(func() error {
				_, err := client.Transact(ctx, op)
				return err
			}))
			synctest.Wait()
		}
		paused.Release()
		require.NoError(t, <-writes[1])
		require.ErrorIs(t, <-writes[2], zkrecipes.ErrLost)
	})
}
