package pubsub_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/embedded"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/pubsub"
	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

const day = 24 * time.Hour

// process runs on a client of its own, so that simulated days pass with no session to keep alive.
func process(t *testing.T, server *zkrecipestest.Server, run func(zkrecipes.Conn)) {
	client := server.Connect(t)
	run(client)
	require.NoError(t, client.Close())
}

func simulate(t *testing.T, test func(*testing.T, *zkrecipestest.Server)) {
	synctest.Test(t, func(t *testing.T) { test(t, zkrecipestest.NewServer(t, embedded.WithTickTime(time.Hour))) })
}

func held(t *testing.T, conn zkrecipes.Conn) int {
	stats, _, err := pubsub.Inspect(t.Context(), conn, path)
	require.NoError(t, err)
	return stats.Messages
}

func TestRetentionBelongsToTheTopic(t *testing.T) {
	simulate(t, func(t *testing.T, server *zkrecipestest.Server) {
		process(t, server, func(conn zkrecipes.Conn) { publish(t, open(conn, pubsub.WithMaxAge(30*day)), 1) })
		time.Sleep(2 * day)
		process(t, server, func(conn zkrecipes.Conn) {
			publish(t, open(conn), 2)
			publish(t, open(conn, pubsub.WithMaxAge(time.Hour)), 3)
			require.NoError(t, open(conn).Trim(t.Context()))
			require.Equal(t, 3, held(t, conn))
		})
		time.Sleep(29 * day)
		process(t, server, func(conn zkrecipes.Conn) {
			require.NoError(t, open(conn).Trim(t.Context()))
			assert.Equal(t, 2, held(t, conn))
		})
	})
}

func TestOnlyARetentionThatWasAskedForPassesANamedSubscriber(t *testing.T) {
	simulate(t, func(t *testing.T, server *zkrecipestest.Server) {
		named := pubsub.Named("audit")
		process(t, server, func(conn zkrecipes.Conn) {
			s := subscribe(t, open(conn), named)
			publish(t, open(conn), 1, 2, 3)
			require.NoError(t, s.Commit(t.Context(), read(t, s, 1)[0]))
		})
		time.Sleep(25 * time.Hour)
		process(t, server, func(conn zkrecipes.Conn) {
			publish(t, open(conn), 4)
			require.Equal(t, 3, held(t, conn), "the committed one has gone")
			require.Equal(t, []int{2, 3, 4}, values(t, subscribe(t, open(conn), named), 3))
			publish(t, open(conn, pubsub.WithMaxAge(day)), 5)
			assert.Equal(t, []int{gap, 4, 5}, values(t, subscribe(t, open(conn), named), 3))
		})
	})
}

// behind shows a server whose clock is days behind the process's.
type behind struct{ zkrecipes.Conn }

func turnBack(results []zkrecipes.Result) {
	for i := range results {
		results[i].Stat.Ctime -= (3 * day).Milliseconds()
		results[i].Stat.Mtime -= (3 * day).Milliseconds()
	}
}

func (b behind) Read(ctx context.Context, queries ...zkrecipes.Query) ([]zkrecipes.Result, error) {
	results, err := b.Conn.Read(ctx, queries...)
	turnBack(results)
	return results, err
}

func (b behind) Write(ctx context.Context, txn zkrecipes.Txn) (zkrecipes.Commit, error) {
	commit, err := b.Conn.Write(ctx, txn)
	turnBack(commit.Results)
	return commit, err
}

func TestAgesGoByTheServersClock(t *testing.T) {
	conn := behind{zktest.New(t).Client()}
	news := open(conn, pubsub.WithMaxAge(time.Hour))
	publish(t, news, 1)
	require.NoError(t, news.Trim(zktest.Context(t)))
	assert.Equal(t, 1, held(t, conn))
}

func fill(t *testing.T, news *pubsub.Topic[string], message string) (published int, refusal error) {
	for ; published < 100; published++ {
		if err := news.Publish(t.Context(), message); err != nil {
			require.ErrorIs(t, err, pubsub.ErrFull)
			return published, err
		}
	}
	return published, errors.New("nothing was refused")
}

func TestAFullTopicNamesTheSubscriberInItsWay(t *testing.T) {
	client, ctx := zktest.New(t).DirectClient(), zktest.Context(t)
	news, large := pubsub.New(client, path, codec.String(), pubsub.WithMaxBytes(4<<20)), strings.Repeat("x", 1_000_000)
	s, err := news.Subscribe(ctx, pubsub.Named("team/audit"))
	require.NoError(t, err)
	published, refusal := fill(t, news, large)
	assert.Equal(t, 4, published)
	require.ErrorContains(t, refusal, `"team/audit"`)
	for m := range s.Messages(ctx) {
		require.NoError(t, s.Commit(ctx, m))
		break
	}
	published, _ = fill(t, news, large)
	assert.Equal(t, 1, published)
	assert.Equal(t, 4, held(t, client))
}

func TestAFullTopicMakesRoomOnlyUnderDefaultRetention(t *testing.T) {
	for want, options := range map[int][]pubsub.Option{4: nil, 0: {pubsub.WithMaxAge(day)}} {
		simulate(t, func(t *testing.T, server *zkrecipestest.Server) {
			news := pubsub.New(server.Connect(t), path, codec.String(), append(options, pubsub.WithMaxBytes(4<<20))...)
			large := strings.Repeat("x", 1_000_000)
			published, _ := fill(t, news, large)
			assert.Equal(t, 4, published)
			time.Sleep(2 * time.Minute)
			published, _ = fill(t, news, large)
			assert.Equal(t, want, published)
		})
	}
}

func TestTheDefaultCountRefusesRatherThanPassANamedSubscriber(t *testing.T) {
	if os.Getenv("ZKRECIPES_TEST_FULL") == "" {
		t.Skip("it publishes 110,000 messages")
	}
	client, ctx := zktest.New(t).DirectClient(), zktest.Context(t)
	news, batch := open(client), span(1, 1000)
	subscribe(t, news, pubsub.Named("audit"))
	var err error
	for i := 0; err == nil && i < 120; i++ {
		err = news.Publish(ctx, batch...)
	}
	for _, err := range []error{err, open(client).Publish(ctx, 1)} {
		require.ErrorIs(t, err, pubsub.ErrFull)
		require.ErrorContains(t, err, `"audit"`)
	}
	assert.Equal(t, 110_000, held(t, client))
	require.NoError(t, news.Forget(ctx, "audit"))
	publish(t, news, 1)
	assert.Equal(t, 100_001, held(t, client))
}
