package waitline

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Wrap adapts lock.NewHold, which this package cannot import, to the results of a
// Line's methods. G is an interface that a *Hold implements.
func Wrap[G, H any](public func(G) *H) func(*Hold, error) (*H, error) {
	return func(hold *Hold, err error) (*H, error) {
		if err != nil {
			return nil, err
		}
		return public(any(hold).(G)), nil
	}
}

// Taker is [Line.Take], or a recipe's own way to a hold.
type Taker func(ctx context.Context, wait bool, onLoss zkrecipes.OnLoss) (*Hold, error)

// Do runs work under a hold. The node stays until work returns, even after a loss.
func Do[H any](ctx context.Context, dir string, take Taker, public func(*Hold, error) (H, error), work func(context.Context, H) error) error {
	if work == nil {
		return zkconn.Named("acquire", dir, args.ErrNilFunction)
	}
	hold, err := take(ctx, true, zkrecipes.KeepOnLoss)
	wrapped, err := public(hold, err)
	if err != nil {
		return err
	}
	return During(ctx, hold, []*Hold{hold}, func(ctx context.Context) error { return work(ctx, wrapped) })
}

// Whole is one hold, or several that end together.
type Whole interface {
	Context() context.Context
	Release(ctx context.Context) error
}

// During runs work with a context that ends with ctx or the whole, and then
// releases, also after a panic. If a part was lost meanwhile, the error says so.
func During(ctx context.Context, whole Whole, parts []*Hold, work func(context.Context) error) (err error) {
	defer func() {
		releaseErr := confirmRelease(ctx, whole, parts)
		// Without the server's word on the delete, another may have held meanwhile.
		unconfirmed := retry.Is(releaseErr, retry.Interrupted)
		if err == nil && !unconfirmed {
			err = releaseErr
		}
		for _, part := range parts {
			if (unconfirmed || part.Lost()) && !errors.Is(err, zkrecipes.ErrLost) {
				err = errors.Join(zkconn.Named("hold", part.line.Dir, part.whyLost()), err)
			}
		}
	}()
	// As a child of the hold's context, it ends in the same instant.
	working, cancel := context.WithCancelCause(whole.Context())
	defer cancel(nil)
	if deadline, ok := ctx.Deadline(); ok {
		var stop context.CancelFunc
		working, stop = context.WithDeadline(working, deadline)
		defer stop()
	}
	defer context.AfterFunc(ctx, func() {
		if !errors.Is(ctx.Err(), context.DeadlineExceeded) {
			cancel(context.Cause(ctx))
		}
	})()
	err = work(working)
	if err != nil && errors.Is(context.Cause(working), ErrRevoked) && !errors.Is(err, ErrRevoked) {
		return errors.Join(ErrRevoked, err)
	}
	return err
}

// confirmRelease waits for the deletes, whose replies tell of a loss during an
// outage. After ctx has ended, it waits only as long as a hold survives one.
func confirmRelease(ctx context.Context, whole Whole, parts []*Hold) error {
	if slices.ContainsFunc(parts, (*Hold).Lost) {
		return whole.Release(ctx)
	}
	confirming, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(parts[0].node.Session().Timeout()/4, giveUp) })()
	return retry.Do(confirming, retry.Outage, func() error { return whole.Release(confirming) })
}
