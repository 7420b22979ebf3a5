package config

import (
	"context"
	"errors"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.uber.org/zap"
)

func (c *Config[T]) startMetrics() {
	meter := c.conn.Telemetry().Meter
	if meter == nil {
		return
	}
	if err := c.observe(meter); err != nil {
		c.conn.Logger().Warn("cannot report a config's metrics", zap.String("path", c.path), zap.Error(err))
	}
}

func (c *Config[T]) observe(meter metric.Meter) error {
	stale, staleErr := meter.Int64ObservableUpDownCounter("zkrecipes.config.stale",
		metric.WithDescription("Open configs whose node may have changed unseen."))
	invalid, invalidErr := meter.Int64ObservableUpDownCounter("zkrecipes.config.invalid",
		metric.WithDescription("Open configs whose node holds a value that was refused."))
	if err := errors.Join(staleErr, invalidErr); err != nil {
		return err
	}
	path := metric.WithAttributes(attribute.String("path", c.path))
	registration, err := meter.RegisterCallback(func(_ context.Context, observer metric.Observer) error {
		state := c.Get()
		observer.ObserveInt64(stale, oneIf(state.Stale), path)
		observer.ObserveInt64(invalid, oneIf(errors.Is(state.Err, ErrInvalid)), path)
		return nil
	}, stale, invalid)
	if err == nil {
		c.stopMetrics = sync.OnceFunc(func() { _ = registration.Unregister() })
	}
	return err
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
