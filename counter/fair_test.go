package counter_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/counter"
	"github.com/zkrecipes/zkrecipes/internal/testing/contend"
)

func adder(_ *testing.T, client zkrecipes.Conn) contend.Call {
	c := counter.New(client, "/n")
	return func(ctx context.Context) error {
		_, err := c.Add(ctx, 1)
		return err
	}
}

func TestAHundredSessionsAddAsFastAsOne(t *testing.T) {
	alone, crowd := contend.Measure(t, 1, 200, adder), contend.Measure(t, 100, 25, adder)
	t.Logf("one session: %+v; 100 sessions: %+v", alone, crowd)
	require.LessOrEqual(t, alone.Requests, 1.5)
	require.LessOrEqual(t, crowd.Requests, 3.0)
	require.LessOrEqual(t, crowd.RoundTrips, alone.RoundTrips)
}

func TestAFarClientAddsBesideANearOne(t *testing.T) { contend.FarClientFinishes(t, adder) }

func TestAFailingWrapperIsNotHammered(t *testing.T) { contend.IsPaced(t, adder) }
