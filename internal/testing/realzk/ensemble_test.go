package realzk

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAnIsolatedLeaderIsReplacedAndRejoins(t *testing.T) {
	NeedJava(t)
	config := ForTests()
	config.TickTime = 200 * time.Millisecond
	ensemble, err := StartProxiedEnsemble(t.Context(), config)
	require.NoError(t, err)
	defer ensemble.Close()
	old, err := ensemble.Leader(t.Context())
	require.NoError(t, err)

	for other := range EnsembleSize {
		ensemble.Network.Block(old, other)
		ensemble.Network.Block(other, old)
	}
	require.Eventually(t, func() bool {
		leader, err := ensemble.Leader(t.Context())
		return err == nil && leader != old && !ensemble.Servers[old].serving(t.Context())
	}, time.Minute, 50*time.Millisecond)

	ensemble.Network.Heal()
	require.NoError(t, ensemble.Revive(t.Context()))
}
