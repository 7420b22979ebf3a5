package rwlock_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/rwlock"
)

// deletingReaders deletes a downgrade's node before the listing behind it, which
// comes that late when it is repeated after an outage.
type deletingReaders struct {
	zkrecipes.Conn
	delete func(path string)
}

func (c deletingReaders) Write(ctx context.Context, txn zkrecipes.Txn) (zkrecipes.Commit, error) {
	commit, err := c.Conn.Write(ctx, txn)
	if err == nil && len(txn.Ops) == 2 && txn.Ops[1].Mode == zkrecipes.Ephemeral {
		c.delete(commit.Results[1].Path)
		commit.Reads, err = c.Read(ctx, txn.Then...)
	}
	return commit, err
}

func TestADowngradeNeedsAListingThatShowsItsNode(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	rw := rwlock.New(deletingReaders{env.DirectClient(), func(path string) {
		require.NoError(t, env.Raw().Delete(env.Path(path), -1))
	}}, "/rw")
	write, err := rw.Writer().Acquire(ctx)
	require.NoError(t, err)
	_, err = rw.Downgrade(ctx, write)
	require.ErrorIs(t, err, zkrecipes.ErrLost)
	require.NoError(t, write.Context().Err())
}

// slowToReturn runs meanwhile between the reply to a write and its return.
type slowToReturn struct {
	zkrecipes.Conn
	meanwhile func()
}

func (c slowToReturn) Write(ctx context.Context, txn zkrecipes.Txn) (zkrecipes.Commit, error) {
	defer c.meanwhile()
	return c.Conn.Write(ctx, txn)
}

func TestAWriterWhoseListingPredatesADowngradeWaitsForTheReader(t *testing.T) {
	client, ctx := zktest.New(t).DirectClient(), zktest.Context(t)
	rw := rwlock.New(client, "/rw")
	write, err := rw.Writer().Acquire(ctx)
	require.NoError(t, err)
	downgraded := make(chan *rwlock.Hold, 1)
	slow := slowToReturn{client, func() {
		read, err := rw.Downgrade(ctx, write)
		assert.NoError(t, err)
		downgraded <- read
	}}
	next := zktest.Go(func() error {
		_, err := rwlock.New(slow, "/rw").Writer().Acquire(ctx)
		return err
	})
	read := zktest.Receive(t, downgraded)
	zktest.Silent(t, next, 100*time.Millisecond)
	require.NoError(t, read.Release(ctx))
	require.NoError(t, zktest.Receive(t, next))
}
