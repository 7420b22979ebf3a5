package retry

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Do repeats step for as long as it fails with one of the kinds, at the pace of
// a [Pacer]. If ctx ends during a step, that step's error is returned.
func Do(ctx context.Context, kinds Kind, step func() error) error {
	_, err := Value(ctx, kinds, func() (struct{}, error) { return struct{}{}, step() })
	return err
}

// Value is [Do] for a step with a result.
func Value[T any](ctx context.Context, kinds Kind, step func() (T, error)) (T, error) {
	var pacer Pacer
	for {
		value, err := step()
		if !Is(err, kinds) || ctx.Err() != nil {
			return value, err
		}
		pacer.Record(err)
		if err := pacer.Wait(ctx); err != nil {
			return value, err
		}
	}
}

// Pacer spaces the attempts of a loop that has other things to wait for too.
// The first failure costs no pause, and later ones ever longer, jittered ones.
// The zero value is ready. It is for one goroutine.
type Pacer struct {
	pauses      backoff.ExponentialBackOff
	lastFailure time.Time // zero after a success
	notBefore   time.Time
}

// forgetAfter is how long an attempt must last to count as progress. The client
// waits out outages itself, and that must not delay the return from them.
const forgetAfter = time.Second

// Record takes the outcome of an attempt.
func (p *Pacer) Record(err error) {
	if err == nil {
		*p = Pacer{}
		return
	}
	now := time.Now()
	first := p.lastFailure.IsZero() || now.Sub(p.notBefore) > forgetAfter
	p.lastFailure, p.notBefore = now, now
	shortest, longest := limits(kindOf(err))
	if first || p.pauses.InitialInterval != shortest {
		p.pauses = backoff.ExponentialBackOff{InitialInterval: shortest, Multiplier: 2, RandomizationFactor: 0.5}
	}
	p.pauses.MaxInterval = longest
	if !first || kindOf(err) == 0 {
		p.notBefore = now.Add(p.pauses.NextBackOff())
	}
}

func limits(kind Kind) (shortest, longest time.Duration) {
	switch kind {
	case 0: // a refusal, such as a missing permission, whose end no event announces
		return 50 * time.Millisecond, 10 * time.Second
	case Conflict:
		return time.Millisecond, 64 * time.Millisecond
	default:
		return time.Millisecond, 500 * time.Millisecond
	}
}

// Due receives when the next attempt may start. It is nil unless the last one failed.
func (p *Pacer) Due() <-chan time.Time {
	if p.lastFailure.IsZero() {
		return nil
	}
	return time.After(time.Until(p.notBefore))
}

// Wait returns when the next attempt may start.
func (p *Pacer) Wait(ctx context.Context) error {
	if p.lastFailure.IsZero() || !time.Now().Before(p.notBefore) {
		return nil
	}
	select {
	case <-p.Due():
		return nil
	case <-ctx.Done():
		return zkconn.Ended(ctx)
	}
}
