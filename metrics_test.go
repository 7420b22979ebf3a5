package zkrecipes_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/lock"
)

// metricCounts returns each sum, and each histogram's count, under "name{labels}".
func metricCounts(t *testing.T, reader metric.Reader) map[string]int64 {
	var collected metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &collected))
	counts := map[string]int64{}
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			key := func(labels attribute.Set) string {
				return m.Name + "{" + labels.Encoded(attribute.DefaultEncoder()) + "}"
			}
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, point := range data.DataPoints {
					counts[key(point.Attributes)] = point.Value
				}
			case metricdata.Histogram[float64]:
				for _, point := range data.DataPoints {
					counts[key(point.Attributes)] = int64(point.Count)
				}
			}
		}
	}
	return counts
}

func TestMetricsFollowStateLatencyWaitsAndLosses(t *testing.T) {
	env, ctx, reader := zktest.New(t), zktest.Context(t), metric.NewManualReader()
	client := env.Client(zkrecipes.WithMeterProvider(metric.NewMeterProvider(metric.WithReader(reader))))
	reaches := func(want int64, key string) {
		t.Helper()
		zktest.EventuallyEqual(t, want, func() int64 { return metricCounts(t, reader)["zkrecipes."+key] })
	}
	reaches(1, "connected{}")
	_, _, err := client.Get(ctx, "/")
	require.NoError(t, err)
	reaches(1, "request.duration{kind=read}")

	mu := lock.New(client, "/l")
	released, err := mu.Acquire(ctx)
	require.NoError(t, err)
	require.NoError(t, released.Release(ctx))
	assert.Positive(t, metricCounts(t, reader)["zkrecipes.request.duration{kind=write}"])

	deleted, err := mu.Acquire(ctx)
	require.NoError(t, err)
	require.NoError(t, env.Raw().Delete(env.Path("/l/"+env.Children("/l")[0]), -1))
	zktest.Receive(t, deleted.Context().Done())

	expired, err := mu.Acquire(ctx)
	require.NoError(t, err)
	client.Expire()
	zktest.Receive(t, expired.Context().Done())
	reaches(2, "state.changes{state=connected}")
	reaches(1, "state.changes{state=expired}")
	reaches(1, "connected{}")

	require.NoError(t, client.Close())
	reaches(0, "connected{}")
	reaches(3, "hold.wait{}")
	reaches(1, "hold.losses{reason=deleted}")
	reaches(1, "hold.losses{reason=session}")
}
