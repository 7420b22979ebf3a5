package waitline

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/zkrecipes/zkrecipes"
)

// traced records a span for the wait, and one for the hold if there is one.
func (l *Line) traced(ctx context.Context, wait func(context.Context) (*Hold, error)) (*Hold, error) {
	tracer := l.Conn.Telemetry().Tracer
	if tracer == nil || l.Recipe == "" {
		return wait(ctx)
	}
	about := trace.WithAttributes(attribute.String("zkrecipes.recipe", l.Recipe), attribute.String("zkrecipes.path", l.Dir))
	waitCtx, waiting := tracer.Start(ctx, "zkrecipes.wait", about)
	hold, err := wait(waitCtx)
	if err != nil && !errors.Is(err, ErrHeld) {
		waiting.SetStatus(codes.Error, err.Error())
	}
	waiting.SetAttributes(attribute.Bool("zkrecipes.granted", err == nil))
	waiting.End()
	if err != nil {
		return nil, err
	}

	_, holding := tracer.Start(ctx, "zkrecipes.hold", about, trace.WithAttributes(attribute.Int64("zkrecipes.token", hold.token)))
	hold.wanted = trace.ContextWithSpan(hold.wanted, holding)
	hold.lasting = trace.ContextWithSpan(hold.lasting, holding)
	context.AfterFunc(hold.lasting, func() {
		if cause := context.Cause(hold.lasting); errors.Is(cause, zkrecipes.ErrLost) {
			holding.SetStatus(codes.Error, cause.Error())
		}
		holding.SetAttributes(attribute.Bool("zkrecipes.revoked", hold.Revoked()))
		holding.End()
	})
	return hold, nil
}
