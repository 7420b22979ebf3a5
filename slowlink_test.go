package zkrecipes_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/lock"
)

const (
	megabit  = 125_000 // bytes
	megabyte = 1_000_000
	firstOne = "127.0.0.1:2181"
)

func TestASlowUploadKeepsItsConnection(t *testing.T) {
	for _, holding := range []bool{false, true} {
		// Each start falls at another point between two pings.
		for start := time.Duration(0); start < 4*time.Second; start += time.Second {
			simulate(t, func(t *testing.T, n *network) {
				client := n.connect(firstOne, zkrecipes.WithSessionTimeout(10*time.Second))
				_, err := client.Create(zktest.Context(t), "/big", nil)
				require.NoError(t, err)
				if holding {
					_, err := lock.New(client, "/lock").Acquire(zktest.Context(t))
					require.NoError(t, err)
				}
				n.links[firstOne].SetBandwidth(megabit)
				time.Sleep(start)
				_, err = client.Set(zktest.Context(t), "/big", make([]byte, megabyte), zkrecipes.AnyVersion)
				require.NoError(t, err, "holding %v, from %v", holding, start)
				assert.Len(t, n.takeDialed(), 1)
			})
		}
	}
}

func TestASlowDownloadKeepsItsConnection(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		client := n.connect(firstOne)
		_, err := client.Create(zktest.Context(t), "/big", make([]byte, megabyte))
		require.NoError(t, err)
		_, err = lock.New(client, "/lock").Acquire(zktest.Context(t))
		require.NoError(t, err)
		n.links[firstOne].SetBandwidth(megabit / 4)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		data, _, err := client.Get(ctx, "/big")
		require.NoError(t, err)
		assert.Len(t, data, megabyte)
		assert.Len(t, n.takeDialed(), 1)
	})
}

func TestAnUploadDoesNotExcuseAFrozenServer(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		client := n.connect(threeServers)
		hold, err := lock.New(client, "/lock").Acquire(zktest.Context(t))
		require.NoError(t, err)
		n.links[n.takeDialed()[0]].Blackhole()
		time.Sleep(time.Millisecond)
		start := time.Now()
		_, err = client.Create(zktest.Context(t), "/big", make([]byte, megabyte))
		require.NoError(t, err)
		assert.NoError(t, hold.Context().Err())
		assert.Less(t, time.Since(start), 7*time.Second, "the first unanswered probe moves the client")
	})
}

func TestAnUploadIntoSilenceEndsSoonAfterTheSessionTimeout(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		client := n.connect(firstOne, zkrecipes.WithSessionTimeout(8*time.Second))
		n.links[firstOne].SetBandwidth(megabit)
		time.AfterFunc(time.Second, n.links[firstOne].Blackhole)
		start := time.Now()
		_, err := client.Create(zktest.Context(t), "/big", make([]byte, megabyte))
		require.Error(t, err)
		assert.Less(t, time.Since(start), 10*time.Second)
	})
}
