package pubsub_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/pubsub"
)

func TestNameThatNeverCommittedHearsOfAPurge(t *testing.T) {
	client := zktest.New(t).Client()
	news := open(client)
	publish(t, news, 1)
	subscribe(t, news, pubsub.Named("audit"), pubsub.FromOldest())
	require.NoError(t, client.DeleteAll(zktest.Context(t), path+"/messages"))
	publish(t, news, 2, 3)

	assert.Equal(t, []int{gap, 2}, values(t, subscribe(t, news, pubsub.Named("audit")), 2))
}

func TestCommitOfAPurgedMessageKeepsTheGap(t *testing.T) {
	client := zktest.New(t).Client()
	news := open(client)
	publish(t, news, 1, 2)
	s := subscribe(t, news, pubsub.Named("audit"), pubsub.FromOldest())
	first := read(t, s, 1)[0]
	require.NoError(t, client.DeleteAll(zktest.Context(t), path+"/messages"))
	publish(t, news, 3, 4)
	require.NoError(t, s.Commit(zktest.Context(t), first))

	assert.Equal(t, []int{gap, 3}, values(t, subscribe(t, news, pubsub.Named("audit")), 2))
}
