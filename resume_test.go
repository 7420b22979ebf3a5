package zkrecipes_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/embedded"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

// A follower pairs commits with waiting requests by session and request id alone.
func TestNoTwoWritesOfASessionShareARequestID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, relay := connectByRelay(t, zkrecipestest.NewServer(t))
		seen := map[int32]bool{}
		relay.set(func(request wire.RequestHeader, _ []byte) action {
			if request.Op == wire.OpMulti {
				assert.False(t, seen[request.Xid], "id %d", request.Xid)
				seen[request.Xid] = true
			}
			return action{}
		})
		for range 3 {
			_, err := client.Set(t.Context(), "/", nil, zkrecipes.AnyVersion)
			require.NoError(t, err)
			relay.to.Close()
			time.Sleep(time.Second)
		}
	})
}

// An event can grant a lock, and its holder must then see what the last one wrote.
func TestAReadAfterAReconnectIsNoOlderThanTheLastEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := zkrecipestest.NewServer(t)
		client, relay := connectByRelay(t, server)
		watcher := zkrecipes.NewWatcher()
		defer watcher.Close()
		_, err := client.Read(t.Context(), zkrecipes.StatQuery("/n").Watched(watcher))
		require.NoError(t, err)
		_, err = server.Connect(t).Create(t.Context(), "/n", nil)
		require.NoError(t, err)
		require.NoError(t, watcher.Wait(t.Context()))

		var sent []wire.OpCode
		relay.set(func(request wire.RequestHeader, _ []byte) action {
			sent = append(sent, request.Op)
			return action{}
		})
		for range 2 {
			relay.to.Close()
			time.Sleep(time.Second)
			_, _, err = client.Get(t.Context(), "/n")
			require.NoError(t, err)
		}
		relay.set(nil)
		sent = slices.DeleteFunc(sent, func(op wire.OpCode) bool { return op == wire.OpPing })
		require.Equal(t, []wire.OpCode{wire.OpSync, wire.OpGetData, wire.OpGetData}, sent)
	})
}

func TestAWriteForOneConnectionDoesNotMoveWhileItIsPrepared(t *testing.T) {
	txn := zkrecipes.Txn{SameConnection: true, Ops: []zkrecipes.Op{zkrecipes.CreateOp("/d/n", nil, zkrecipes.WithParents())}}
	start := func(t *testing.T, client *zkrecipestest.Client) <-chan error {
		return zktest.Go(func() error {
			_, err := client.Write(t.Context(), txn)
			return err
		})
	}
	t.Run("looking for parents", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			client := zkrecipestest.Connect(t)
			cut := client.Link.CutBefore(embedded.Reads("/d"))
			require.ErrorIs(t, <-start(t, client), zkrecipes.ErrConnectionLost)
			<-cut
		})
	})
	t.Run("waiting for a session", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			client := zkrecipestest.Connect(t)
			client.Link.Refuse()
			time.Sleep(2 * defaultTimeout)
			write := start(t, client)
			synctest.Wait()
			client.Link.Heal()
			require.ErrorIs(t, <-write, zkrecipes.ErrConnectionLost)
		})
	})
}

func TestAnUnreadableNodeIsNotDoubledByALostReply(t *testing.T) {
	f := setUp(t)
	f.create("/d", "")
	f.LoseReply(faults.Creates("/d/e-"))
	create := zkrecipes.CreateOp("/d/e-", nil, zkrecipes.WithMode(zkrecipes.EphemeralSequential))
	create.ACL = unreadable
	commit, err := f.Write(f.ctx, zkrecipes.Txn{Ops: []zkrecipes.Op{create}, Repeatable: true})
	require.NoError(t, err)
	require.NoError(t, f.Release(f.ctx, commit.Results[0].Node))
	zktest.Eventually(t, func() bool { return len(f.env.Children("/d")) == 0 })
}

func TestADirectoryThatRefusedAReceiptIsAskedAgain(t *testing.T) {
	closed := zk.WorldACL(zk.PermAll &^ zk.PermCreate)
	setACL := func(t *testing.T, admin *zkrecipestest.Client, path string, acl []zkrecipes.ACL) {
		_, err := admin.SetACL(t.Context(), path, acl, zkrecipes.AnyVersion)
		require.NoError(t, err)
	}
	t.Run("the first write makes the chroot", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			server := zkrecipestest.NewServer(t)
			admin := server.Connect(t)
			setACL(t, admin, "/zookeeper", closed)
			client, err := zkrecipes.Connect(t.Context(), admin.Link.Addr()+"/app", zkrecipes.WithDialer(admin.Link.Dial))
			require.NoError(t, err)
			defer client.Close()
			_, err = client.Create(t.Context(), "/first", nil)
			require.NoError(t, err)
			lost := admin.Link.LoseReply(embedded.Creates("/app/n"))
			_, err = client.Create(t.Context(), "/n", nil)
			require.NoError(t, err)
			<-lost
		})
	})
	t.Run("an operator opens it", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			client := zkrecipestest.Connect(t)
			setACL(t, client, "/zookeeper", closed)
			setACL(t, client, "/", closed)
			_, err := client.Set(t.Context(), "/", nil, zkrecipes.AnyVersion)
			require.NoError(t, err)
			setACL(t, client, "/", zk.WorldACL(zk.PermAll))
			time.Sleep(2 * time.Minute)
			lost := client.Link.LoseReply(embedded.Creates("/n"))
			_, err = client.Create(t.Context(), "/n", nil)
			require.NoError(t, err)
			<-lost
		})
	})
}
