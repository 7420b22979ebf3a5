package zkrecipestest_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/lock"
	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestExpiryEndsAHoldInRealTime(t *testing.T) {
	client := zkrecipestest.Connect(t)
	hold, err := lock.New(client, "/lock").Acquire(t.Context())
	require.NoError(t, err)
	client.Link.Expire()
	<-hold.Context().Done()
}

func TestExampleHoldsInSimulatedTime(test *testing.T) {
	t = test
	ExampleConnect()
}

func TestEachClientHasItsOwnLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near := zkrecipestest.Connect(t)
		far := near.Server.Connect(t)
		far.Link.SetDelay(time.Second)
		for client, want := range map[*zkrecipestest.Client]time.Duration{near: 0, far: time.Second} {
			start, before := time.Now(), client.Link.Requests()
			_, _, err := client.Get(t.Context(), "/zookeeper")
			require.NoError(t, err)
			require.Equal(t, want, time.Since(start))
			require.Equal(t, before+1, client.Link.Requests())
		}
	})
}

func TestCleanupLeavesNothingInABubbleWhateverTheFault(t *testing.T) {
	for name, fault := range map[string]func(*zkrecipestest.Client){
		"blackhole": func(c *zkrecipestest.Client) { c.Link.Blackhole() },
		"refusal":   func(c *zkrecipestest.Client) { c.Link.Refuse() },
		"delay":     func(c *zkrecipestest.Client) { c.Link.SetDelay(time.Hour) },
		"stop":      func(c *zkrecipestest.Client) { c.Server.Stop() },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				fault(zkrecipestest.Connect(t, zkrecipes.WithSessionTimeout(time.Second)))
				time.Sleep(time.Minute)
			})
		})
	}
}

func TestTokensKeepRisingOverAnEmptyRestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := zkrecipestest.Connect(t)
		before, err := lock.New(client, "/lock").Acquire(t.Context())
		require.NoError(t, err)
		client.Server.RestartEmpty()
		<-before.Context().Done()
		after, err := lock.New(client, "/lock").Acquire(t.Context())
		require.NoError(t, err)
		require.Greater(t, after.Token(), before.Token())
	})
}
