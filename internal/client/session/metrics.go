package session

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/zkrecipes/zkrecipes/zkconn"
)

// metrics is nil without a provider, and then costs nothing.
type metrics struct {
	connected    metric.Int64UpDownCounter
	stateChanges metric.Int64Counter
	requests     metric.Float64Histogram
	waits        metric.Float64Histogram
	losses       metric.Int64Counter
}

var (
	secondsBuckets = metric.WithExplicitBucketBoundaries(.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10, 60)
	ofReads        = labelled("kind", "read")
	ofWrites       = labelled("kind", "write")
)

func labelled(key, value string) metric.MeasurementOption {
	return metric.WithAttributes(attribute.String(key, value))
}

func newMetrics(meter metric.Meter) (*metrics, error) {
	if meter == nil {
		return nil, nil
	}
	var m metrics
	var errs [5]error
	m.connected, errs[0] = meter.Int64UpDownCounter("zkrecipes.connected",
		metric.WithDescription("Clients that are connected."))
	m.stateChanges, errs[1] = meter.Int64Counter("zkrecipes.state.changes",
		metric.WithDescription("Changes of connection state, by new state."))
	m.requests, errs[2] = meter.Float64Histogram("zkrecipes.request.duration", metric.WithUnit("s"), secondsBuckets,
		metric.WithDescription("Time from sending a request to its reply."))
	m.waits, errs[3] = meter.Float64Histogram("zkrecipes.hold.wait", metric.WithUnit("s"), secondsBuckets,
		metric.WithDescription("Time from joining a line to being granted."))
	m.losses, errs[4] = meter.Int64Counter("zkrecipes.hold.losses",
		metric.WithDescription("Holds that ended without a release, by reason."))
	return &m, errors.Join(errs[:]...)
}

func (m *metrics) stateChanged(from, to zkconn.ClientState) {
	if m == nil {
		return
	}
	ctx := context.Background()
	m.stateChanges.Add(ctx, 1, labelled("state", to.String()))
	if to == zkconn.Connected {
		m.connected.Add(ctx, 1)
	} else if from == zkconn.Connected {
		m.connected.Add(ctx, -1)
	}
}

func (m *metrics) answered(write bool, took time.Duration) {
	if m == nil {
		return
	}
	kind := ofReads
	if write {
		kind = ofWrites
	}
	m.requests.Record(context.Background(), took.Seconds(), kind)
}

func (m *metrics) granted(waited time.Duration) {
	if m != nil {
		m.waits.Record(context.Background(), waited.Seconds())
	}
}

func (m *metrics) lost(reason lossReason) {
	if m != nil {
		m.losses.Add(context.Background(), 1, labelled("reason", string(reason)))
	}
}
