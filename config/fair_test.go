package config_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/contend"
)

func updater(t *testing.T, conn zkrecipes.Conn) contend.Call {
	cfg := open[int](t, conn)
	return func(ctx context.Context) error {
		_, err := cfg.Update(ctx, increment)
		return err
	}
}

func TestAHundredSessionsUpdateNearlyAsFastAsOne(t *testing.T) {
	alone, crowd := contend.Measure(t, 1, 50, updater), contend.Measure(t, 100, 3, updater)
	t.Logf("one session: %+v; 100 sessions: %+v", alone, crowd)
	require.LessOrEqual(t, crowd.Requests, 12.0)
	require.LessOrEqual(t, 0.7*crowd.RoundTrips, alone.RoundTrips)
}

func TestAFarClientUpdatesBesideANearOne(t *testing.T) { contend.FarClientFinishes(t, updater) }

func TestAFailingWrapperIsNotHammered(t *testing.T) {
	contend.IsPaced(t, updater)
	contend.IsPaced(t, func(t *testing.T, conn zkrecipes.Conn) contend.Call {
		cfg := open[int](t, conn)
		return func(ctx context.Context) error { return cfg.Set(ctx, 1) }
	})
}
