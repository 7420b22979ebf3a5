package zkrecipes_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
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

	t.Run("local sessions without upgrading are named", func(t *testing.T) {
		leader, err := ensemble.Leader(t.Context())
		require.NoError(t, err)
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

	t.Run("a tracking client outlives the only server that it was given", func(t *testing.T) {
		client := connectSecurely(t, addrs[0], zkrecipes.WithServerTracking())
		require.NoError(t, client.Sync(zktest.Context(t)))
		ensemble.Servers[0].Kill()
		assert.NoError(t, client.Sync(zktest.Context(t)))
	})

	t.Run("a server without a quorum says so", func(t *testing.T) {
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
