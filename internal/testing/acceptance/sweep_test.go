package acceptance

import (
	"context"
	"testing"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/config"
	"github.com/zkrecipes/zkrecipes/counter"
	"github.com/zkrecipes/zkrecipes/idgen"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/lock"
)

func TestDataOutlastsTheSweepWhateverElseTheLocksDirectoryHolds(t *testing.T) {
	const path = "/accounts/42"
	configured := func(write func(context.Context, *config.Config[[]byte]) error) func(context.Context, *zktest.Direct) error {
		return func(ctx context.Context, client *zktest.Direct) error {
			cfg, err := config.Open(ctx, client, path, codec.Bytes())
			if err != nil {
				return err
			}
			defer cfg.Close()
			return write(ctx, cfg)
		}
	}
	writers := map[string]func(context.Context, *zktest.Direct) error{
		"counter": func(ctx context.Context, client *zktest.Direct) error {
			_, err := counter.New(client, path).Add(ctx, 1)
			return err
		},
		"sequential": func(ctx context.Context, client *zktest.Direct) error {
			_, err := idgen.NewSequential(client, path).Next(ctx)
			return err
		},
		"set": configured(func(ctx context.Context, cfg *config.Config[[]byte]) error { return cfg.Set(ctx, []byte("x")) }),
		"update": configured(func(ctx context.Context, cfg *config.Config[[]byte]) error {
			_, err := cfg.Update(ctx, func([]byte) ([]byte, error) { return []byte("x"), nil })
			return err
		}),
	}
	for name, write := range writers {
		for _, beside := range []string{"unprotected data", "a nested lock", "only a nested lock"} {
			t.Run(name+" beside "+beside, func(t *testing.T) {
				t.Parallel()
				ctx, env := zktest.Context(t), zktest.New(t)
				client := env.DirectClient()
				outer, err := lock.New(client, path).Acquire(ctx)
				require.NoError(t, err)
				inner := outer
				if beside == "unprotected data" {
					_, err = env.Raw().Set(env.Path(path), make([]byte, 8), zkrecipes.AnyVersion)
				} else {
					inner, err = lock.New(client, path+"/orders").Acquire(ctx)
				}
				require.NoError(t, err)
				if beside == "only a nested lock" {
					require.NoError(t, outer.Release(ctx))
				}
				require.NoError(t, write(ctx, client))
				require.NoError(t, inner.Release(ctx))
				require.NoError(t, outer.Release(ctx))
				env.SweepContainers(path + "/orders")
				require.ErrorIs(t, env.Raw().Delete(env.Path(path), zkrecipes.AnyVersion), zk.ErrNotEmpty, "the server sweeps an empty container")
			})
		}
	}
}
