package idgen_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/idgen"
	"github.com/zkrecipes/zkrecipes/internal/testing/contend"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
)

func drawer(open func(zkrecipes.Conn, string) *idgen.Generator) contend.Open {
	return func(_ *testing.T, conn zkrecipes.Conn) contend.Call {
		g := open(conn, path)
		return func(ctx context.Context) error {
			_, err := g.Next(ctx)
			return err
		}
	}
}

func blocksOfOne(conn zkrecipes.Conn, path string) *idgen.Generator {
	return idgen.New(conn, path, idgen.WithBlockSize(1))
}

func TestAFarClientGetsBlocksBesideANearOne(t *testing.T) {
	contend.FarClientFinishes(t, drawer(blocksOfOne))
}

func TestAFailingWrapperIsNotHammered(t *testing.T) {
	contend.IsPaced(t, drawer(blocksOfOne))
	contend.IsPaced(t, drawer(idgen.NewVersioned))
	contend.IsPaced(t, drawer(idgen.NewSequential))
	contend.IsPaced(t, func(_ *testing.T, conn zkrecipes.Conn) contend.Call {
		return func(ctx context.Context) error {
			_, err := idgen.OpenSnowflake(ctx, conn, path)
			return err
		}
	})
}

func TestANilOptionIsRefused(t *testing.T) {
	_, err := idgen.New(zktest.New(t).DirectClient(), path, nil).Next(t.Context())
	require.ErrorIs(t, err, zkrecipes.ErrInvalidArgument)
}

func TestTwoVersionedGeneratorsDoNotFailEachOthersWrites(t *testing.T) {
	cost := contend.Measure(t, 2, 500, func(_ *testing.T, conn zkrecipes.Conn) contend.Call {
		ids := idgen.NewVersioned(conn, "/ids")
		return func(ctx context.Context) error {
			_, err := ids.Next(ctx)
			return err
		}
	})
	require.Less(t, cost.Requests, 1.05)
}
