package simulation

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zkrecipes/zkrecipes/queue"
)

// scheduleWorkload is a queue whose items have delays and priorities.
func scheduleWorkload(s *fixture) script {
	w := newQueueWorkload(s)
	type delayed struct {
		item string
		due  time.Duration
	}
	var sent list[delayed]
	for _, a := range s.newActors(3) {
		q := w.open(a)
		s.loop(a, func(ctx context.Context) {
			if a.oneIn(2) {
				item, delay := s.newID(), pick(a.random, 0, a.upTo(time.Second), a.upTo(sessionTimeout))
				sent.add(delayed{item, s.now() + delay})
				w.puts.told(q.Send(ctx, item, queue.After(delay), queue.Priority(a.below(3)-1)), item)
			}
		})
		w.take(s.actorOn(a.client), q)
	}
	ranker := s.faultFreeActor()
	script := w.script()
	script.settle = func(ctx context.Context) {
		w.drain(ctx)
		checkPriorities(ctx, s, ranker)
	}
	script.check = func() {
		w.check()
		for _, d := range w.deliveries.all() {
			// The server's clock counts whole milliseconds.
			if slices.ContainsFunc(sent.all(), func(i delayed) bool { return i.item == d.item && d.at+time.Millisecond < i.due }) {
				s.fail(Order, "%s was delivered at %v, before it was due", d.item, d.at)
			}
		}
	}
	return script
}

// checkPriorities has a queue to itself, as racing consumers and lost claims may rightly change the order.
func checkPriorities(ctx context.Context, s *fixture, a *actor) {
	const items = 4
	q := queue.New(a, s.path+"-ranked", idCodec)
	for range items {
		priority := a.below(3) - 1
		s.eventually(ctx, "send", func() error { return q.Send(ctx, "#"+strconv.Itoa(priority), queue.Priority(priority)) })
	}
	var taken []int
	for range items {
		s.eventually(ctx, "take", func() error {
			d, err := q.Take(ctx)
			if err != nil {
				return err
			}
			taken = append(taken, number([]byte(strings.TrimPrefix(d.Value, "#"))))
			return d.Ack(ctx)
		})
	}
	if !slices.IsSortedFunc(taken, func(a, b int) int { return b - a }) {
		s.fail(Order, "the priorities came as %v", taken)
	}
}
