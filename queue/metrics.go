package queue

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.uber.org/zap"
)

// observePatience keeps an outage from holding up the collection of other metrics.
const observePatience = 2 * time.Second

// Observe reports the gauges zkrecipes.queue.depth and zkrecipes.queue.dead_letters
// to the client's meter, if it has one, until stop is called. They are counted
// each time that metrics are collected. Consume does this by itself.
func (q *Queue[T]) Observe() (stop func()) {
	if q.invalid != nil || q.conn.Telemetry().Meter == nil {
		return func() {}
	}
	registration, err := q.register(q.conn.Telemetry().Meter)
	if err != nil {
		q.conn.Logger().Warn("cannot report the queue's depth", zap.String("path", q.path), zap.Error(err))
		return func() {}
	}
	return func() { _ = registration.Unregister() }
}

func (s *store) register(meter metric.Meter) (metric.Registration, error) {
	depth, depthErr := meter.Int64ObservableGauge("zkrecipes.queue.depth",
		metric.WithUnit("{item}"), metric.WithDescription("Items that wait, are delayed or are claimed."))
	dead, deadErr := meter.Int64ObservableGauge("zkrecipes.queue.dead_letters",
		metric.WithUnit("{item}"), metric.WithDescription("Items that the queue has given up on."))
	if err := errors.Join(depthErr, deadErr); err != nil {
		return nil, err
	}
	path := metric.WithAttributes(attribute.String("path", s.path))
	return meter.RegisterCallback(func(ctx context.Context, observer metric.Observer) error {
		ctx, cancel := context.WithTimeout(ctx, observePatience)
		defer cancel()
		stats, err := s.stats(ctx)
		if err != nil {
			// An error would keep some readers from exporting anything.
			s.conn.Logger().Warn("cannot count the queue", zap.String("path", s.path), zap.Error(err))
			return nil
		}
		observer.ObserveInt64(depth, int64(stats.Items), path)
		observer.ObserveInt64(dead, int64(stats.DeadLetters), path)
		return nil
	}, depth, dead)
}
