package zkrecipes

import (
	"cmp"
	"log/slog"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"
)

const instrumentationScope = "github.com/zkrecipes/zkrecipes"

// WithLogger makes the client and its recipes log to zap. They are silent by default.
func WithLogger(logger *zap.Logger) Option {
	return func(c *settings) error {
		c.Logger = cmp.Or(logger, c.Logger)
		return nil
	}
}

// WithSlog is [WithLogger] for the standard library's log/slog.
func WithSlog(logger *slog.Logger) Option {
	if logger == nil {
		return WithLogger(nil)
	}
	return WithLogger(zap.New(slogCore{logger.Handler()}))
}

// WithMeterProvider makes the client and its recipes record OpenTelemetry metrics.
func WithMeterProvider(provider metric.MeterProvider) Option {
	return func(c *settings) error {
		if provider != nil {
			c.Telemetry.Meter = provider.Meter(instrumentationScope)
		}
		return nil
	}
}

// WithTracerProvider makes the recipes record OpenTelemetry spans for waiting and holding.
func WithTracerProvider(provider trace.TracerProvider) Option {
	return func(c *settings) error {
		if provider != nil {
			c.Telemetry.Tracer = provider.Tracer(instrumentationScope)
		}
		return nil
	}
}
