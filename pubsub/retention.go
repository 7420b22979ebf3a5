package pubsub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/recipe/seglog"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	defaultMaxMessages = 100_000
	defaultMaxAge      = 24 * time.Hour
	mostMessages       = 10_000_000
	// A publisher trims each time that it has added this share of what is retained.
	trimShare = 10
	// To make room, default retention removes up to this share of the messages at
	// a time. Subscribers without a name have had grace to read them.
	roomShare = 4
	grace     = time.Minute
)

// trimmer is a publisher's record of when to apply retention.
type trimmer struct {
	turn      chan struct{} // holds a token during a trim
	untrimmed atomic.Int64  // messages published since the last one
	last      atomic.Pointer[trim]
}

// trim is the outcome of applying retention.
type trim struct {
	at      time.Time
	limits  seglog.Limits
	removed int
	// obstacle names the subscriber that keeps the topic from shrinking as it should.
	obstacle error
}

func maxMessages(l seglog.Limits) int { return cmp.Or(l.MaxMessages, defaultMaxMessages) }

func maxAge(l seglog.Limits) time.Duration { return cmp.Or(time.Duration(l.MaxAge), defaultMaxAge) }

func (t *trimmer) due() bool {
	last := t.last.Load()
	return last == nil || time.Since(last.at) > maxAge(last.limits)/trimShare ||
		t.untrimmed.Load() >= int64(max(maxMessages(last.limits)/trimShare, 1))
}

// mayBeFull is also true before the first trim, so that publishers that never get to a second are refused too.
func (t *trimmer) mayBeFull() bool {
	last := t.last.Load()
	return last == nil || last.obstacle != nil
}

// Trim applies the topic's retention now. Publishing does so too, so this is for a topic that has gone quiet.
func (t *Topic[T]) Trim(ctx context.Context) error {
	return t.do("trim", func() error {
		_, err := t.trimIf(ctx, func() bool { return true }, false)
		return err
	})
}

func (s *store) append(ctx context.Context, a seglog.Addition) error {
	if s.trimmer.mayBeFull() {
		if obstacle := s.tend(ctx, s.trimmer.mayBeFull).obstacle; obstacle != nil {
			return zkconn.Because(ErrFull, "it holds more than %d messages, and %w", defaultMaxMessages, obstacle)
		}
	}
	err := s.log.Append(ctx, a)
	for errors.Is(err, ErrFull) && ctx.Err() == nil {
		before := s.trimmer.last.Load()
		made, trimErr := s.trimIf(ctx, func() bool { return s.trimmer.last.Load() == before }, true)
		switch {
		case trimErr != nil:
			return fmt.Errorf("%w, and no room could be made: %s", err, trimErr.Error())
		case made.removed == 0 && made.obstacle != nil:
			return fmt.Errorf("%w, and %w", err, made.obstacle)
		case made.removed == 0:
			return err
		}
		err = s.log.Append(ctx, a)
	}
	if err != nil {
		return err
	}
	// Publishers wait for a trim that is due, so they cannot outrun it.
	s.trimmer.untrimmed.Add(int64(len(a.Entries)))
	if s.trimmer.due() {
		s.tend(ctx, s.trimmer.due)
	}
	return nil
}

// tend trims for a publisher, whose message does not depend on the outcome.
func (s *store) tend(ctx context.Context, due func() bool) trim {
	done, err := s.trimIf(ctx, due, false)
	if err != nil && ctx.Err() == nil {
		s.conn.Logger().Warn("cannot remove old messages", zap.Error(err))
	}
	return done
}

// trimIf returns the outcome of the latest trim, which may be another caller's.
func (s *store) trimIf(ctx context.Context, due func() bool, forRoom bool) (trim, error) {
	t := &s.trimmer
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-ctx.Done():
		return trim{}, zkconn.Ended(ctx)
	}
	if !due() {
		return *t.last.Load(), nil
	}
	published := t.untrimmed.Load()
	done := trim{at: time.Now(), limits: s.account.Asked}
	err := s.trim(ctx, &done, forRoom)
	if !retry.Is(err, retry.Interrupted) {
		t.untrimmed.Add(-published)
		t.last.Store(&done)
	}
	return done, err
}

func (s *store) trim(ctx context.Context, done *trim, forRoom bool) error {
	if err := s.log.Sync(ctx); err != nil {
		return err
	}
	views, names, err := seglog.Identify(ctx, []*seglog.Log{&s.log}, zkrecipes.ChildrenQuery(s.subscribersDir()))
	if err != nil || !views[0].Exists() {
		return err
	}
	p := plan{store: s, names: names[0].Children}
	p.topic, err = views[0].Survey(ctx)
	if err != nil {
		return err
	}
	done.limits, err = s.account.Load(ctx)
	if err != nil {
		return err
	}
	cut, err := p.cut(ctx, done, forRoom)
	if err != nil {
		return err
	}
	done.removed, err = p.topic.Trim(ctx, cut)
	return err
}

// plan decides where a topic is to begin.
type plan struct {
	store *store
	topic seglog.Survey
	names []string
}

// cut lets a limit that was asked for remove any message, and a default only those that every name has committed.
func (p *plan) cut(ctx context.Context, done *trim, forRoom bool) (seglog.Position, error) {
	limits := done.limits
	now, err := p.store.account.Now(ctx)
	if err != nil {
		return 0, err
	}
	byCount, countErr := p.topic.Newest(ctx, maxMessages(limits))
	byAge, ageErr := p.topic.Since(ctx, now.Add(-maxAge(limits)))
	if err := cmp.Or(countErr, ageErr); err != nil {
		return 0, err
	}
	var asked, needed seglog.Position
	if limits.MaxAge > 0 {
		asked = byAge
	}
	if limits.MaxMessages > 0 {
		asked = max(asked, byCount)
	} else {
		needed = byCount
	}
	if forRoom && limits.MaxAge == 0 && limits.MaxMessages == 0 {
		room, err := p.room(ctx, now)
		if err != nil {
			return 0, err
		}
		needed = max(needed, room)
	}
	wanted := max(byCount, byAge, needed)
	if wanted <= asked {
		return asked, nil
	}
	name, committed, err := p.slowest(ctx)
	if needed > max(asked, committed) {
		done.obstacle = fmt.Errorf("the subscriber %q has not committed the oldest; let it catch up, Forget it, or ask for a retention", name)
	}
	return max(asked, min(wanted, committed)), err
}

func (p *plan) room(ctx context.Context, now time.Time) (seglog.Position, error) {
	held := p.topic.Len()
	share, err := p.topic.Newest(ctx, max(held-held/roomShare-1, 0))
	if err != nil || len(p.names) > 0 {
		return share, err
	}
	read, err := p.topic.Since(ctx, now.Add(-grace))
	return min(share, read), err
}

// slowest returns the name that is furthest behind. One that cannot be read has committed nothing.
func (p *plan) slowest(ctx context.Context) (name string, committed seglog.Position, err error) {
	queries := make([]zkrecipes.Query, len(p.names))
	for i, child := range p.names {
		queries[i] = zkrecipes.DataQuery(p.store.subscribersDir() + "/" + child)
	}
	nodes, err := p.store.conn.Read(ctx, queries...)
	committed = math.MaxInt64
	for i, node := range nodes {
		if errors.Is(node.Err, zkrecipes.ErrNoNode) {
			continue
		}
		place, err := placeOf(node, &p.topic.View)
		if err != nil || place.Created != p.topic.Created() {
			place.Position = 0
		}
		if place.Position < committed {
			name, committed = zpath.Unescape(p.names[i]), place.Position
		}
	}
	return name, committed, err
}
