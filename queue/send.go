package queue

import (
	"context"
	"errors"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/seglog"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Put stores the items, in order and all or none. One call takes up to 1,000
// items and 1,000,000 bytes.
func (q *Queue[T]) Put(ctx context.Context, items ...T) error {
	if q.invalid != nil {
		return zkconn.Named("put", q.path, q.invalid)
	}
	entries, err := seglog.Encode(q.codec, items...)
	if err == nil {
		err = q.enqueue(ctx, 0, seglog.Addition{Entries: entries})
	}
	return zkconn.Named("put", q.path, err)
}

type sendConfig struct {
	delay    time.Duration
	priority int
	along    []zkrecipes.Op
}

// SendOption changes how [Queue.Send] stores an item.
type SendOption func(*sendConfig)

// After keeps the item from consumers until so long after the call, by the
// server's clock: ten years at most. Zero or less is no delay.
func After(delay time.Duration) SendOption { return func(c *sendConfig) { c.delay = delay } }

// Priority is from -100 to 100, and higher goes first. Put has 0.
func Priority(priority int) SendOption { return func(c *sendConfig) { c.priority = priority } }

// Along applies operations, such as a hold's guard, in one transaction with the
// item. If one of them fails, nothing is stored.
func Along(ops ...zkrecipes.Op) SendOption {
	return func(c *sendConfig) { c.along = append(c.along, ops...) }
}

// Send is Put for one item, with options.
func (q *Queue[T]) Send(ctx context.Context, item T, options ...SendOption) error {
	return zkconn.Named("send", q.path, q.send(ctx, item, options))
}

func (q *Queue[T]) send(ctx context.Context, item T, options []SendOption) error {
	var config sendConfig
	optionsErr := seglog.Apply(&config, options)
	if err := errors.Join(q.invalid, optionsErr, checkPriority(config.priority), checkDelay(config.delay)); err != nil {
		return err
	}
	entries, err := seglog.Encode(q.codec, item)
	if err != nil {
		return err
	}
	if config.delay > 0 {
		return q.delay(ctx, config.delay, header{Priority: config.priority}.before(entries[0]), seglog.Addition{With: config.along})
	}
	return q.enqueue(ctx, config.priority, seglog.Addition{Entries: entries, With: config.along})
}

// enqueue appends new items, given as their codec wrote them.
func (s *store) enqueue(ctx context.Context, priority int, a seglog.Addition) error {
	if priority == 0 {
		// Other items move the signal, which every claim checks.
		defer s.takes.scan.outranked.Store(true)
		defer s.tries.scan.outranked.Store(true)
		return s.items.Append(ctx, a)
	}
	for i, value := range a.Entries {
		a.Entries[i] = header{}.before(value)
	}
	return s.laneFor(priority).log.Append(ctx, a)
}
