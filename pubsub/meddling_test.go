package pubsub_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/pubsub"
)

const firstSegment = path + "/messages/000000000000"

func TestASubscriberGetsAllOfALogThatBeganAgain(t *testing.T) {
	for _, deleted := range []string{path + "/messages", firstSegment} {
		for _, lateCommit := range []bool{false, true} {
			env, ctx := zktest.New(t), zktest.Context(t)
			client, named := env.Client(), pubsub.Named("a")
			news := open(client)
			s := subscribe(t, news, named)
			publish(t, news, 1, 2, 3)
			unread := subscribe(t, news)
			third := read(t, s, 3)[2]
			require.NoError(t, s.Commit(ctx, third))
			require.NoError(t, client.DeleteAll(ctx, deleted))
			publish(t, news, 11, 12, 13, 14)
			if lateCommit {
				require.NoError(t, s.Commit(ctx, third))
			}
			want := []int{gap, 11, 12, 13, 14}
			for _, reader := range []*subscription{subscribe(t, news, named), unread, s} {
				got := values(t, reader, 1)
				if got[0] != gap && reader != unread && reader != s {
					got = []int{gap, got[0]} // a late commit has said that all of the old log was handled
				}
				require.Equal(t, want[:len(got)], got)
				require.Equal(t, want[len(got):], values(t, reader, len(want)-len(got)))
			}
			publish(t, news, 15, 16)
			require.NoError(t, s.Commit(ctx, read(t, s, 1)[0]))
			assert.Equal(t, []int{16}, values(t, subscribe(t, news, named), 1))
		}
	}
}

func TestANameThatWasForgottenAndTakenAgainRefusesItsOldSubscription(t *testing.T) {
	ctx := zktest.Context(t)
	news, named := open(zktest.New(t).Client()), pubsub.Named("a")
	publish(t, news, 1, 2)
	old := subscribe(t, news, named, pubsub.FromOldest())
	got := read(t, old, 2)
	require.NoError(t, news.Forget(ctx, "a"))
	subscribe(t, news, named, pubsub.FromOldest())
	for range 2 {
		require.ErrorIs(t, old.Commit(ctx, got[1]), zkrecipes.ErrBadVersion)
	}
	assert.Equal(t, []int{1}, values(t, subscribe(t, news, named), 1))
}

func TestAHoleAffectsNoOtherMessage(t *testing.T) {
	for hole, want := range map[string][]int{"0": {1, 2, 3, 4}, "3": {0, 1, 2, gap, 4}, "4": {0, 1, 2, 3, gap}} {
		env, ctx := zktest.New(t), zktest.Context(t)
		client := env.Client()
		news := open(client)
		publish(t, news, span(0, 4)...)
		require.NoError(t, client.Delete(ctx, firstSegment+"/000000000"+hole, zkrecipes.AnyVersion))
		require.Equal(t, want[:1], values(t, subscribe(t, news, pubsub.FromOldest()), 1))
		assert.Equal(t, want, values(t, subscribe(t, news, pubsub.FromOldest()), len(want)))
		for _, retained := range []int{4, 3} {
			brief := open(client, pubsub.WithMaxMessages(retained))
			require.NoError(t, brief.Configure(ctx))
			require.NoError(t, brief.Trim(ctx))
			stats, _, err := pubsub.Inspect(ctx, client, path)
			require.NoError(t, err)
			assert.Equal(t, []int{retained, want[4-retained]}, []int{stats.Messages, int(stats.Oldest)})
		}
	}
}

func TestNoStoredBytesCrashASubscriber(t *testing.T) {
	client, ctx := zktest.New(t).Client(), zktest.Context(t)
	require.NoError(t, pubsub.New(client, path, codec.String()).Publish(ctx, "", "x"))
	first := codec.New(nil, func(data []byte) (int, error) { return int(data[0]), nil })
	got := read(t, subscribe(t, pubsub.New(client, path, first), pubsub.FromOldest()), 2)
	require.ErrorIs(t, got[0].Err, pubsub.ErrUndecodable)
	assert.EqualValues(t, 'x', got[1].Value)
}

func TestNodesOfOthersAreRefusedAndKept(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.Client()
	news := open(client)
	s := subscribe(t, news)
	publish(t, news, 1)
	_, err := client.Create(ctx, path+"/subscribers/ann", []byte("ann@example.com"), zkrecipes.WithParents())
	require.NoError(t, err)
	before := env.Nodes()
	require.ErrorContains(t, news.Forget(ctx, "ann"), "/subscribers/ann")

	for marker, want := range map[string]error{"mine": zkrecipes.ErrInvalidArgument, "zkrecipes topic 2": zkrecipes.ErrUnsupported} {
		_, err = env.Raw().Set(env.Path(path+"/messages"), []byte(marker), -1)
		require.NoError(t, err)
		_, subscribeErr := news.Subscribe(ctx)
		brief := open(client, pubsub.WithMaxAge(1))
		for _, err := range []error{subscribeErr, read(t, s, 1)[0].Err, brief.Publish(ctx, 2), brief.Trim(ctx)} {
			require.ErrorIs(t, err, want)
			require.ErrorContains(t, err, path+"/messages")
		}
	}
	assert.Equal(t, before, env.Nodes())
}

func TestNilArgumentsAreRefused(t *testing.T) {
	client, ctx := zktest.New(t).Client(), zktest.Context(t)
	_, optionErr := open(client).Subscribe(ctx, nil)
	_, codecErr := pubsub.New[int](client, path, nil).Subscribe(ctx)
	for _, err := range []error{optionErr, codecErr, open(nil).Trim(ctx), open(client, nil).Publish(ctx, 1), open(client).Send(ctx, 1, nil)} {
		require.ErrorIs(t, err, zkrecipes.ErrInvalidArgument)
		require.ErrorContains(t, err, "is nil")
	}
}

func TestAlongAppliesWithTheMessageOrNotAtAll(t *testing.T) {
	client, ctx := zktest.New(t).Client(), zktest.Context(t)
	news, once := open(client), pubsub.Along(zkrecipes.CreateOp("/sent", nil))
	s := subscribe(t, news)
	require.NoError(t, news.Send(ctx, 1, once))
	require.ErrorIs(t, news.Send(ctx, 2, once), zkrecipes.ErrNodeExists)
	publish(t, news, 3)
	assert.Equal(t, []int{1, 3}, values(t, s, 2))
}
