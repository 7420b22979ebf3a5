// Package holdtest has the tests that every recipe with holds must pass.
package holdtest

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/lock"
)

// Path is where the recipe under test must live.
const Path = "/locks/a"

// ShortTimeout is for sessions that a test lets expire.
const ShortTimeout = 2 * time.Second

// Glance is how long a test looks for a grant that must not come.
const Glance = 100 * time.Millisecond

// Locker is the three calls that the recipes share.
type Locker interface {
	Acquire(ctx context.Context) (*lock.Hold, error)
	TryAcquire(ctx context.Context) (*lock.Hold, error)
	Do(ctx context.Context, work func(context.Context, *lock.Hold) error) error
}

// Recipe makes lockers at [Path] that exclude each other.
type Recipe struct {
	New func(zkrecipes.Conn) Locker
	// Spare permits are taken before a test begins, which leaves one.
	Spare int
	// OtherWatches is how many watches a holder has besides that on its node.
	OtherWatches int
}

// Outcome is what an Acquire returned.
type Outcome struct {
	Hold *lock.Hold
	Err  error
}

// Scene is one test's server and recipe.
type Scene struct {
	*zktest.Env
	Recipe
	T   *testing.T
	Ctx context.Context
}

// NewScene starts a test on env.
func NewScene(t *testing.T, env *zktest.Env, recipe Recipe) *Scene {
	s := &Scene{Env: env, Recipe: recipe, T: t, Ctx: zktest.Context(t)}
	for range recipe.Spare {
		s.Acquire(recipe.New(env.DirectClient()))
	}
	return s
}

// Acquire takes a hold that must be granted.
func (s *Scene) Acquire(l Locker) *lock.Hold {
	s.T.Helper()
	hold, err := l.Acquire(s.Ctx)
	require.NoError(s.T, err)
	return hold
}

// Release gives up a hold.
func (s *Scene) Release(hold *lock.Hold) {
	s.T.Helper()
	require.NoError(s.T, hold.Release(s.Ctx))
}

// Start acquires in the background.
func Start(ctx context.Context, l Locker) <-chan Outcome {
	return zktest.Go(func() Outcome {
		hold, err := l.Acquire(ctx)
		return Outcome{hold, err}
	})
}

// Queue starts to acquire, and returns once the contender's node is in line.
func (s *Scene) Queue(ctx context.Context, l Locker) <-chan Outcome {
	s.T.Helper()
	before := s.Contenders()
	outcome := Start(ctx, l)
	zktest.EventuallyEqual(s.T, before+1, s.Contenders)
	return outcome
}

// Granted waits for a background acquire to succeed.
func (s *Scene) Granted(outcome <-chan Outcome) *lock.Hold {
	s.T.Helper()
	got := zktest.Receive(s.T, outcome)
	require.NoError(s.T, got.Err)
	return got.Hold
}

// Contenders counts the nodes in line, spare permits aside.
func (s *Scene) Contenders() int { return len(s.Children(Path)) - s.Spare }

// NodeOf returns the server's path of a hold's node.
func (s *Scene) NodeOf(hold *lock.Hold) string { return s.Path(hold.Guard().Path) }

// Lost waits until the hold has ended by loss.
func (s *Scene) Lost(hold *lock.Hold) {
	s.T.Helper()
	zktest.Receive(s.T, hold.Context().Done())
	require.Equal(s.T, zkrecipes.ErrLost, context.Cause(hold.Context()))
}

// Run runs every case on the recipe.
func Run(t *testing.T, recipe Recipe) {
	t.Run("a wrapper that fails at once is not hammered", func(t *testing.T) {
		Paced(t, func(ctx context.Context, conn zkrecipes.Conn) { _, _ = recipe.New(conn).Acquire(ctx) })
	})
	for _, cases := range []map[string]func(*Scene){orderCases, lossCases, cleanUpCases} {
		for name, test := range cases {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(NewScene(t, zktest.New(t), recipe))
			})
		}
	}
}
