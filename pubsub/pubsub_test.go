package pubsub_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/pubsub"
)

func TestMain(m *testing.M) { zktest.Main(m) }

const (
	path = "/news"
	gap  = -1 // stands for a gap among values
)

type (
	topic        = pubsub.Topic[int]
	subscription = pubsub.Subscription[int]
	message      = pubsub.Message[int]
)

func open(conn zkrecipes.Conn, options ...pubsub.Option) *topic {
	return pubsub.New(conn, path, codec.JSON[int](), options...)
}

func span(first, last int) (values []int) {
	for value := first; value <= last; value++ {
		values = append(values, value)
	}
	return values
}

func publish(t *testing.T, news *topic, values ...int) {
	t.Helper()
	for batch := range slices.Chunk(values, 250) {
		require.NoError(t, news.Publish(zktest.Context(t), batch...))
	}
}

func subscribe(t *testing.T, news *topic, options ...pubsub.SubscribeOption) *subscription {
	t.Helper()
	s, err := news.Subscribe(zktest.Context(t), options...)
	require.NoError(t, err)
	return s
}

func read(t *testing.T, s *subscription, n int) (messages []message) {
	for m := range s.Messages(zktest.Context(t)) {
		if messages = append(messages, m); len(messages) == n {
			break
		}
	}
	return messages
}

func values(t *testing.T, s *subscription, n int) (got []int) {
	for _, m := range read(t, s, n) {
		if m.Err != nil {
			assert.ErrorIs(t, m.Err, pubsub.ErrGap)
			m.Value = gap
		}
		got = append(got, m.Value)
	}
	return got
}

// waiting starts to read, and returns once the subscriber watches.
func waiting(t *testing.T, env *zktest.Env, s *subscription, n int) <-chan []int {
	zktest.EventuallyEqual(t, 0, env.Watches)
	got := zktest.Go(func() []int { return values(t, s, n) })
	zktest.Eventually(t, func() bool { return env.Watches() > 0 }, "a watch")
	return got
}

func TestSubscribersStartWhereTheyAsk(t *testing.T) {
	env := zktest.New(t)
	news := open(env.Client())
	early := waiting(t, env, subscribe(t, news), 2101)
	assert.Empty(t, env.Nodes(), "a subscriber without a name writes nothing")
	publish(t, news, span(1, 2100)...)
	now, oldest := subscribe(t, news), subscribe(t, news, pubsub.FromOldest())
	publish(t, news, 2101)

	assert.Equal(t, span(1, 2101), zktest.Receive(t, early))
	assert.Equal(t, []int{2101}, values(t, now, 1))
	endOfSegment := read(t, oldest, 1000)[999]
	assert.WithinDuration(t, time.Now(), endOfSegment.Time, time.Hour)
	assert.Equal(t, span(1001, 1003), values(t, oldest, 3), "a second loop goes on")
	assert.Equal(t, span(1000, 1001), values(t, subscribe(t, news, pubsub.From(endOfSegment.Offset)), 2))
	assert.Equal(t, []int{1001}, values(t, subscribe(t, news, pubsub.From(endOfSegment.Offset+1)), 1))
	zktest.EventuallyEqual(t, 0, env.Watches)
}

func TestAWaitingSubscriberFollowsIntoTheNextSegment(t *testing.T) {
	env := zktest.New(t)
	news := open(env.Client())
	publish(t, news, span(1, 1000)...)
	got := waiting(t, env, subscribe(t, news), 1)
	publish(t, news, 1001)
	assert.Equal(t, []int{1001}, zktest.Receive(t, got))
}

func TestASubscriberThatWasCutOffGetsAllOrIsToldOfTheGap(t *testing.T) {
	for name, c := range map[string]struct {
		retained int
		expire   bool
		want     []int
	}{
		"cut":          {1000, false, span(1, 100)},
		"expired":      {1000, true, span(1, 100)},
		"retention 10": {10, false, append([]int{gap}, span(91, 100)...)},
	} {
		t.Run(name, func(t *testing.T) {
			env := zktest.New(t)
			client, news := env.Client(), open(env.Client(), pubsub.WithMaxMessages(c.retained))
			got := waiting(t, env, subscribe(t, open(client)), len(c.want))
			if client.Refuse(); c.expire {
				client.Expire()
			}
			for _, value := range span(1, 100) {
				publish(t, news, value)
			}
			client.Heal()
			assert.Equal(t, c.want, zktest.Receive(t, got))
		})
	}
}

func TestRetentionRemovesSegmentsAndReportsOnlyTrueGaps(t *testing.T) {
	env := zktest.New(t)
	client := env.Client()
	news := open(client, pubsub.WithMaxMessages(250))
	farBehind := subscribe(t, news)
	publish(t, news, span(1, 3000)...)
	justInTime := subscribe(t, news)
	publish(t, news, span(3001, 3250)...)

	assert.Equal(t, []int{gap, 3001}, values(t, farBehind, 2))
	assert.Equal(t, []int{3001}, values(t, justInTime, 1), "its segment is empty, but it has missed nothing")
	assert.Len(t, env.Children(path+"/messages"), 3, "two segments and the id")
	stats, isTopic, err := pubsub.Inspect(zktest.Context(t), client, path)
	require.NoError(t, err)
	assert.True(t, isTopic)
	assert.Equal(t, 250, stats.Messages)
	assert.EqualValues(t, 250, stats.End-stats.Oldest)
}

func TestOldMessagesAreRemoved(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.Client()
	news := open(client)
	behind := subscribe(t, news)
	publish(t, news, span(1, 1100)...)
	caughtUp := subscribe(t, news)
	brief := open(client, pubsub.WithMaxAge(time.Millisecond))
	zktest.Eventually(t, func() bool {
		require.NoError(t, brief.Trim(ctx))
		stats, _, err := pubsub.Inspect(ctx, client, path)
		return err == nil && stats.Messages == 0
	}, "the messages to age")
	assert.Equal(t, []int{gap}, values(t, behind, 1), "a gap is told without waiting for a message")

	require.NoError(t, news.Configure(ctx))
	publish(t, news, 1101)
	assert.Equal(t, []int{1101}, values(t, behind, 1))
	assert.Equal(t, []int{1101}, values(t, caughtUp, 1))
}

func TestAnOperatorsDeletionsAreGaps(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.Client()
	news := open(client)
	s := subscribe(t, news)
	publish(t, news, 1, 2, 3)
	require.NoError(t, client.Delete(ctx, path+"/messages/000000000000/0000000001", zkrecipes.AnyVersion))
	assert.Equal(t, []int{1, gap, 3}, values(t, s, 3))

	require.NoError(t, client.DeleteAll(ctx, path))
	publish(t, news, span(11, 15)...)
	assert.Equal(t, []int{gap, 11, 12}, values(t, s, 3))
}

func TestAnUndecodableMessageIsReportedAndPassed(t *testing.T) {
	client := zktest.New(t).Client()
	s := subscribe(t, open(client))
	require.NoError(t, pubsub.New(client, path, codec.String()).Publish(zktest.Context(t), "junk", "2"))
	got := read(t, s, 2)
	require.ErrorIs(t, got[0].Err, pubsub.ErrUndecodable)
	assert.Equal(t, 2, got[1].Value)

	require.NoError(t, client.Close())
	last := read(t, s, 2)
	require.Len(t, last, 1)
	require.ErrorIs(t, last[0].Err, zkrecipes.ErrClosed)
}

func TestANamedSubscriberResumesAfterItsCommit(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	news, named := open(env.Client()), pubsub.Named("team/a 🚀")
	publish(t, news, 0)
	subscribe(t, news, named)
	publish(t, news, 1, 2, 3)

	first, rival := subscribe(t, news, named), subscribe(t, news, named)
	got := read(t, first, 3)
	assert.Equal(t, 1, got[0].Value, "its start was stored without a commit")
	require.NoError(t, first.Commit(ctx, got[0]))
	require.ErrorIs(t, first.Commit(ctx, got[2], zkrecipes.CheckOp("/missing", 0)), zkrecipes.ErrNoNode)
	require.NoError(t, first.Commit(ctx, got[1], zkrecipes.CreateOp("/effect", nil)))
	require.ErrorIs(t, rival.Commit(ctx, got[0]), zkrecipes.ErrBadVersion)
	assert.Equal(t, []int{3}, values(t, subscribe(t, news, named, pubsub.FromOldest()), 1))

	require.NoError(t, news.Forget(ctx, "team/a 🚀"))
	require.NoError(t, news.Forget(ctx, "team/a 🚀"))
	assert.Equal(t, []int{0}, values(t, subscribe(t, news, named, pubsub.FromOldest()), 1))
}

func TestACommitOfUnknownOutcomeCanBeRepeated(t *testing.T) {
	for name, applied := range map[string]bool{"applied": true, "not applied": false} {
		t.Run(name, func(t *testing.T) {
			env, ctx := zktest.New(t), zktest.Context(t)
			client := env.Client()
			news := open(client)
			s := subscribe(t, news, pubsub.Named("a"))
			publish(t, news, 1, 2)
			got, effect := read(t, s, 2), zkrecipes.CreateOp(path+"/effect-", nil, zkrecipes.WithMode(zkrecipes.PersistentSequential))

			client.RefuseNew()
			strike := client.CutBefore
			if applied {
				strike = client.LoseReply
			}
			struck := strike(faults.Sets("/subscribers/"))
			outcome := zktest.Go(func() error { return s.Commit(ctx, got[0], effect) })
			zktest.Receive(t, struck)
			client.Expire()
			client.Heal()
			require.ErrorIs(t, zktest.Receive(t, outcome), zkrecipes.ErrUnknownOutcome)

			require.NoError(t, s.Commit(ctx, got[0], effect))
			assert.Len(t, env.Children(path), 4, "messages, subscribers, settings and one effect")
			require.NoError(t, s.Commit(ctx, got[1]))
		})
	}
}

func TestBadInputIsRefused(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.Client()
	news := open(client)
	for _, option := range []pubsub.SubscribeOption{pubsub.From(-1), pubsub.From(1), pubsub.Named(""), pubsub.Named(strings.Repeat("x", 256))} {
		_, err := news.Subscribe(ctx, option)
		require.ErrorIs(t, err, zkrecipes.ErrInvalidArgument)
	}
	for _, option := range []pubsub.Option{pubsub.WithMaxMessages(0), pubsub.WithMaxAge(0)} {
		require.ErrorIs(t, open(client, option).Publish(ctx, 1), zkrecipes.ErrInvalidArgument)
		require.ErrorIs(t, open(client, option).Trim(ctx), zkrecipes.ErrInvalidArgument)
	}
	require.ErrorIs(t, news.Publish(ctx, span(0, 1000)...), zkrecipes.ErrTooLarge)
	require.ErrorIs(t, pubsub.New(client, "news", codec.String()).Publish(ctx, ""), zkrecipes.ErrInvalidPath)
	require.ErrorContains(t, subscribe(t, news).Commit(ctx, message{}), "Named")
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	require.ErrorIs(t, news.Publish(cancelled, 1), context.Canceled)
	assert.Empty(t, env.Nodes())
	require.ErrorIs(t, subscribe(t, news, pubsub.Named("a")).Commit(ctx, message{}), zkrecipes.ErrInvalidArgument)
}
