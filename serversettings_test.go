package zkrecipes_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/realzk"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/lock"
)

func TestEnforcedDigestIsNamedAndOptimizedWatchesAreAccepted(t *testing.T) {
	server := realzk.NewServer(t, realzk.EnforceAuth("digest"), realzk.OptimizedWatches)
	assertTurnedDown(t, "enforce.auth.schemes", server.Addr())
	_, err := connectSecurely(t, server.Addr(), zkrecipes.WithDigest("ann", "secret")).Create(zktest.Context(t), "/n", nil)
	assert.NoError(t, err)
}

// The steps share an ensemble, which is slow to start.
func TestConnectingToARealEnsemble(t *testing.T) {
	ensemble := realzk.NewEnsemble(t, realzk.LocalSessions, realzk.Reconfig)
	addrs := ensemble.Addrs()
	leader, err := ensemble.Leader(t.Context())
	require.NoError(t, err)

	t.Run("local sessions without upgrading are named", func(t *testing.T) {
		for _, addr := range []string{addrs[leader], addrs[(leader+1)%len(addrs)]} {
			client := connectSecurely(t, addr)
			_, err := client.Create(zktest.Context(t), "/p", nil, zkrecipes.WithMode(zkrecipes.PersistentSequential))
			assert.NoError(t, err, "other writes work")
			_, created := client.Create(zktest.Context(t), "/e", nil, zkrecipes.WithMode(zkrecipes.Ephemeral))
			_, acquired := lock.New(client, "/lock").Acquire(zktest.Context(t))
			for _, err := range []error{created, acquired} {
				assert.ErrorIs(t, err, zkrecipes.ErrUnsupported)
				assert.ErrorContains(t, err, "localSessionsUpgradingEnabled")
			}
		}
	})

	t.Run("a tracking client moves to a server that joined later", func(t *testing.T) {
		admin, err := realzk.DialStock(zktest.Context(t), addrs[leader])
		require.NoError(t, err)
		defer admin.Close()
		require.NoError(t, admin.AddAuth("digest", []byte(realzk.SuperUser+":"+realzk.SuperPassword)))
		config, _, err := admin.Get("/zookeeper/config")
		require.NoError(t, err)
		first, joiner := (leader+1)%len(addrs), (leader+2)%len(addrs)
		line := regexp.MustCompile(fmt.Sprintf(`server\.%d=.*`, joiner+1)).Find(config)
		_, err = admin.IncrementalReconfig(nil, []string{fmt.Sprint(joiner + 1)}, -1)
		require.NoError(t, err)

		link, err := faults.NewProxy(addrs[first])
		require.NoError(t, err)
		defer link.Close()
		client := connectSecurely(t, link.Addr(), zkrecipes.WithServerTracking(), zkrecipes.WithSessionTimeout(3*time.Second),
			zkrecipes.WithDialer(func(ctx context.Context, network, address string) (net.Conn, error) {
				if address != link.Addr() && address != addrs[joiner] {
					return nil, net.ErrClosed
				}
				return new(net.Dialer).DialContext(ctx, network, address)
			}))
		require.NoError(t, client.Sync(zktest.Context(t)))
		zktest.Eventually(t, func() bool {
			_, err := admin.IncrementalReconfig([]string{string(line)}, nil, -1)
			return err == nil
		})
		before := link.Requests()
		zktest.Eventually(t, func() bool { return link.Requests() >= before+3 }, "the client to read the list")
		link.Refuse()
		assert.NoError(t, client.Sync(zktest.Context(t)))
	})

	t.Run("a server without a quorum says so", func(t *testing.T) {
		ensemble.Servers[0].Kill()
		ensemble.Servers[1].Kill()
		zktest.Eventually(t, func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			client, err := zkrecipes.Connect(ctx, strings.Join(addrs, ","))
			if err == nil {
				client.Close()
				return false
			}
			failure, ok := errors.AsType[*zkrecipes.ServersError](err)
			return ok && slices.ContainsFunc(failure.Servers, func(server zkrecipes.ServerFailure) bool {
				return server.Name == addrs[2] && strings.Contains(server.Err.Error(), "no quorum")
			})
		})
	})
}
