package zkrecipes_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
)

func TestMain(m *testing.M) { zktest.Main(m) }

// fixture is a test's server and one client of it.
type fixture struct {
	*zktest.Client
	env *zktest.Env
	t   *testing.T
	ctx context.Context
}

func setUp(t *testing.T, options ...zkrecipes.Option) fixture {
	t.Parallel()
	return on(t, zktest.New(t), options...)
}

func on(t *testing.T, env *zktest.Env, options ...zkrecipes.Option) fixture {
	return fixture{Client: env.Client(options...), env: env, t: t, ctx: zktest.Context(t)}
}

func (f fixture) create(path, data string, options ...zkrecipes.CreateOption) string {
	f.t.Helper()
	created, err := f.Create(f.ctx, path, []byte(data), options...)
	require.NoError(f.t, err)
	return created
}

func (f fixture) stat(path string) *zkrecipes.Stat {
	f.t.Helper()
	stat, exists, err := f.Exists(f.ctx, path)
	require.NoError(f.t, err)
	require.True(f.t, exists, path)
	return &stat
}

// start runs a transaction in the background.
func (f fixture) start(ctx context.Context, ops ...zkrecipes.Op) <-chan error {
	return zktest.Go(func() error {
		_, err := f.Transact(ctx, ops...)
		return err
	})
}

// goAway keeps the client disconnected until Heal.
func (f fixture) goAway() {
	f.t.Helper()
	f.Refuse()
	zktest.EventuallyEqual(f.t, zkrecipes.Suspended, f.State)
}
