package election_test

import (
	"context"
	"errors"
	"iter"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/election"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/holdtest"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/lock"
)

const path = holdtest.Path

func TestMain(m *testing.M) { zktest.Main(m) }

func scene(t *testing.T) *holdtest.Scene {
	t.Parallel()
	return holdtest.NewScene(t, zktest.New(t), holdtest.Recipe{})
}

type term struct {
	election.Term
	ctx context.Context
}

// candidate leads until its term is lost or it resigns.
type candidate struct {
	terms  chan term
	result <-chan error
	resign context.CancelFunc
}

func start(s *holdtest.Scene, conn zkrecipes.Conn, id string, options ...election.Option) *candidate {
	ctx, cancel := context.WithCancel(s.Ctx)
	c := &candidate{terms: make(chan term, 10), resign: cancel}
	c.result = zktest.Go(func() error {
		return election.New(conn, path, options...).Run(ctx, id, func(ctx context.Context, t election.Term) error {
			c.terms <- term{t, ctx}
			<-ctx.Done()
			return nil
		})
	})
	return c
}

func join(s *holdtest.Scene, conn zkrecipes.Conn, id string, options ...election.Option) *candidate {
	before := s.Contenders()
	c := start(s, conn, id, options...)
	zktest.EventuallyEqual(s.T, before+1, s.Contenders)
	return c
}

func TestACutOffLeaderIsToldFirstAndCampaignsAgain(t *testing.T) {
	s := scene(t)
	client := s.Client(zkrecipes.WithSessionTimeout(holdtest.ShortTimeout))
	a, b := join(s, client, "a"), join(s, s.Client(), "b")
	first := zktest.Receive(t, a.terms)
	client.Blackhole()
	second := zktest.Receive(t, b.terms)
	require.Equal(t, zkrecipes.ErrLost, context.Cause(first.ctx))
	require.Greater(t, second.Token(), first.Token())

	client.Heal()
	zktest.EventuallyEqual(t, 2, s.Contenders)
	_, err := client.Transact(s.Ctx, first.Guard())
	require.ErrorIs(t, err, zkrecipes.ErrLost)
	b.resign()
	require.ErrorIs(t, zktest.Receive(t, b.result), context.Canceled)
	require.Greater(t, zktest.Receive(t, a.terms).Token(), second.Token())
}

func TestRunReturnsWhatTheLeaderReturns(t *testing.T) {
	s := scene(t)
	e := election.New(s.Client(), path)
	for _, want := range []error{nil, errors.New("failed")} {
		require.Equal(t, want, e.Run(s.Ctx, "a", func(context.Context, election.Term) error { return want }))
		require.Zero(t, s.Contenders())
	}
}

func TestNobodyIsElectedWhileTheLeaderWindsDown(t *testing.T) {
	s := scene(t)
	ctx, cancel := context.WithCancel(s.Ctx)
	defer cancel()
	var b *candidate
	err := election.New(s.Client(), path).Run(ctx, "a", func(ctx context.Context, _ election.Term) error {
		b = join(s, s.Client(), "b")
		cancel()
		<-ctx.Done()
		zktest.Silent(t, b.terms, holdtest.Glance)
		return nil
	})
	require.ErrorIs(t, err, context.Canceled)
	zktest.Receive(t, b.terms)
}

// The old session lives on at the server, as it would after a restart, because
// only the client's view of the link is broken.
func TestTheNodeOfAnOldSessionDoesNotLead(t *testing.T) {
	s := scene(t)
	client := s.Client(zkrecipes.WithSessionTimeout(holdtest.ShortTimeout))
	a := join(s, client, "a")
	first := zktest.Receive(t, a.terms)
	session, err := client.Session(s.Ctx)
	require.NoError(t, err)
	client.BlackholeReplies()
	zktest.Receive(t, session.Context().Done())
	client.Heal()

	second := zktest.Receive(t, a.terms)
	require.Error(t, first.ctx.Err())
	require.NotContains(t, s.Nodes(), first.Guard().Path, "it leads only once the old node has gone")
	b := join(s, s.Client(), "b")
	zktest.Silent(t, b.terms, holdtest.Glance)
	require.NoError(t, second.ctx.Err())
}

func TestTheNodeOfAnOldSessionDoesNotLeadAfterARestart(t *testing.T) {
	s := holdtest.NewScene(t, zktest.NewEmbedded(t), holdtest.Recipe{})
	client := s.Client(zkrecipes.WithSessionTimeout(holdtest.ShortTimeout))
	a := join(s, client, "a")
	first, old := zktest.Receive(t, a.terms), client.SessionID()
	s.Server.Stop()
	zktest.EventuallyEqual(t, zkrecipes.Expired, client.State)
	s.Server.Restart()
	s.Server.Expire(old)
	require.Greater(t, zktest.Receive(t, a.terms).Token(), first.Token())
	zktest.Silent(t, join(s, s.Client(), "b").terms, holdtest.Glance)
}

func TestReconnectsKeepNodesAndPlaces(t *testing.T) {
	s := scene(t)
	leading, waiting := s.Client(), s.Client()
	a, b := join(s, leading, "a"), join(s, waiting, "b")
	first, line := zktest.Receive(t, a.terms), s.Children(path)
	zktest.EventuallyEqual(t, 4, s.Watches)
	leading.Cut()
	for range 2 {
		listing := waiting.HoldRequest(faults.Lists(path))
		waiting.Cut()
		zktest.Receive(t, listing.Arrived())
		defer listing.Release()
	}
	waiting.Cut()
	zktest.EventuallyEqual(t, 4, s.Watches)
	require.Empty(t, b.terms)
	require.NoError(t, first.ctx.Err())
	require.Equal(t, line, s.Children(path))
}

func TestAnAbandonedCandidacyNeverWins(t *testing.T) {
	s := scene(t)
	client := s.Client()
	_, err := client.Create(s.Ctx, path, nil, zkrecipes.WithParents())
	require.NoError(t, err)
	create := client.HoldRequest(faults.Creates(path))
	a := start(s, client, "a")
	zktest.Receive(t, create.Arrived())
	a.resign()
	require.ErrorIs(t, zktest.Receive(t, a.result), context.Canceled)
	create.Release()
	require.NoError(t, client.Sync(s.Ctx))
	zktest.Receive(t, start(s, s.Client(), "b").terms)
	require.Equal(t, zkrecipes.Connected, client.State())
	require.Empty(t, a.terms)
}

func TestLeaderSurvivesAResignationMidLookup(t *testing.T) {
	s := scene(t)
	observer := s.Client()
	e := election.New(observer, path)
	_, err := e.Leader(s.Ctx)
	require.ErrorIs(t, err, election.ErrNoLeader)

	a, b := join(s, s.Client(), "a"), join(s, s.Client(), "b")
	candidates, err := e.Candidates(s.Ctx)
	require.NoError(t, err)
	require.Equal(t, []string{"a", "b"}, []string{candidates[0].ID, candidates[1].ID})
	read := observer.HoldRequest(faults.Reads(path + "/lock-"))
	leader := zktest.Go(func() string {
		leader, _ := e.Leader(s.Ctx)
		return leader.ID
	})
	zktest.Receive(t, read.Arrived())
	a.resign()
	zktest.Receive(t, b.terms)
	read.Release()
	require.Equal(t, "b", zktest.Receive(t, leader))
}

func TestWatchFollowsTheLeader(t *testing.T) {
	s := scene(t)
	observer := s.Client()
	next, stop := iter.Pull(election.New(observer, path).Watch(s.Ctx))
	defer stop()
	expect := func(id string, stale bool) {
		t.Helper()
		got, _ := next()
		require.NoError(t, got.Err)
		require.Equal(t, []bool{id != "", stale}, []bool{got.Elected, got.Stale})
		require.Equal(t, id, got.ID)
	}
	expect("", false)
	require.Empty(t, s.Nodes(), "watching writes nothing")
	a, b := join(s, s.Client(), "a"), join(s, s.Client(), "b")
	expect("a", false)
	observer.Expire()
	expect("a", true)
	expect("a", false)
	a.resign()
	expect("b", false)
	b.resign()
	expect("", false)
	stop()
	zktest.EventuallyEqual(t, 0, s.Watches)
}

func TestWithCurator(t *testing.T) {
	s := scene(t)
	curator, client := s.Peer(), s.Client()
	for recipe, option := range map[string]election.Option{"selector": election.Interop(), "latch": election.LatchInterop()} {
		a := join(s, client, "a", option)
		zktest.Receive(t, a.terms)
		curator.Join(recipe, recipe)
		b := join(s, client, "b", option)
		curator.Waits(recipe)
		if recipe == "latch" {
			require.Equal(t, "a", curator.Ask("leader "+path))
		}
		a.resign()
		curator.Granted(recipe)
		leader, err := election.New(client, path).Leader(s.Ctx)
		require.NoError(t, err)
		require.Equal(t, recipe, leader.ID)
		require.ErrorIs(t, zktest.Receive(t, start(s, client, "plain").result), election.ErrMismatch)
		require.Empty(t, b.terms)
		curator.Leave(recipe)
		zktest.Receive(t, b.terms)
		b.resign()
		zktest.EventuallyEqual(t, 0, s.Contenders)
	}
}

func TestAWrapperThatFailsAtOnceIsNotHammered(t *testing.T) {
	holdtest.Paced(t, func(ctx context.Context, conn zkrecipes.Conn) {
		_ = election.New(conn, path).Run(ctx, "a", func(context.Context, election.Term) error { return nil })
	})
	holdtest.Paced(t, func(ctx context.Context, conn zkrecipes.Conn) {
		for range election.New(conn, path).Watch(ctx) {
		}
	})
}

func TestALeaderThatIsCutOffWhileItFlushesFindsOut(t *testing.T) {
	s := scene(t)
	client := s.Client(zkrecipes.WithSessionTimeout(holdtest.ShortTimeout))
	ctx, shutDown := context.WithCancel(s.Ctx)
	defer shutDown()
	err := election.New(client, path).Run(ctx, "a", func(ctx context.Context, term election.Term) error {
		b := join(s, s.Client(), "b")
		shutDown()
		<-ctx.Done()
		require.NoError(t, term.Context().Err())
		client.Blackhole()
		zktest.Receive(t, b.terms)
		require.Equal(t, zkrecipes.ErrLost, context.Cause(term.Context()))
		return nil
	})
	require.ErrorIs(t, err, zkrecipes.ErrLost)
	require.ErrorIs(t, err, context.Canceled)
}

func TestRunReportsALossThatItsFunctionNeverHeardOf(t *testing.T) {
	s := scene(t)
	client, terms := s.Client(), 0
	err := election.New(client, path).Run(s.Ctx, "a", func(_ context.Context, term election.Term) error {
		terms++
		require.Equal(t, 1, terms)
		client.Refuse()
		require.NoError(t, s.Raw().Delete(s.Path(term.Guard().Path), -1))
		time.AfterFunc(holdtest.Glance, client.Heal)
		return nil
	})
	require.ErrorIs(t, err, zkrecipes.ErrLost)
}

func TestAPersistentNodeNeverLeads(t *testing.T) {
	s := scene(t)
	client := s.Client()
	stale, err := client.Create(s.Ctx, path+"/lock-000000000001000005d10e0001-0000000000", nil, zkrecipes.WithParents())
	require.NoError(t, err)
	_, err = election.New(client, path).Leader(s.Ctx)
	require.ErrorContains(t, err, stale)
	require.ErrorContains(t, zktest.Receive(t, start(s, client, "a").result), stale)
	require.ErrorIs(t, election.New(client, path).Run(s.Ctx, "a", nil), zkrecipes.ErrInvalidArgument)
}

func TestAResignationElectsTheNextInOneRoundTrip(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		elected := make(chan time.Time, 2)
		var candidates sync.WaitGroup
		for _, client := range holdtest.Fleet(t, 2) {
			candidates.Go(func() {
				assert.NoError(t, election.New(client, path).Run(t.Context(), "a", func(context.Context, election.Term) error {
					elected <- time.Now()
					time.Sleep(holdtest.Glance)
					return nil
				}))
			})
		}
		candidates.Wait()
		first, second := <-elected, <-elected
		require.Equal(t, holdtest.Glance+holdtest.RoundTrip, second.Sub(first))
	})
}

func TestALeaderThatIsAskedToResignCampaignsAgainAndTheMetricFollows(t *testing.T) {
	s := scene(t)
	reader := metric.NewManualReader()
	leading := func() (total int64) {
		var collected metricdata.ResourceMetrics
		require.NoError(t, reader.Collect(s.Ctx, &collected))
		for _, m := range collected.ScopeMetrics[0].Metrics {
			if m.Name == "zkrecipes.election.leading" {
				total += m.Data.(metricdata.Sum[int64]).DataPoints[0].Value
			}
		}
		return total
	}
	a := join(s, s.Client(zkrecipes.WithMeterProvider(metric.NewMeterProvider(metric.WithReader(reader)))), "a")
	b := join(s, s.Client(), "b")
	first := zktest.Receive(t, a.terms)
	require.EqualValues(t, 1, leading())

	operator := lock.New(s.Client(), path)
	leader, _, err := operator.Holder(s.Ctx)
	require.NoError(t, err)
	require.NoError(t, operator.Revoke(s.Ctx, leader))
	zktest.Receive(t, b.terms)
	require.Equal(t, election.ErrRevoked, context.Cause(first.ctx))
	zktest.EventuallyEqual(t, 0, leading)
	b.resign()
	zktest.Receive(t, a.terms)
	require.EqualValues(t, 1, leading())
}
