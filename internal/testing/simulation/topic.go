package simulation

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/zkrecipes/zkrecipes/pubsub"
)

const firstSegment = "/messages/000000000000"

// received is a message as a subscriber got it.
type received struct {
	id       string
	afterGap bool
}

type topicWorkload struct {
	*fixture
	publishes writes
	commits   *ledger
	removed   []node // by the operator
	gaps      atomic.Int64

	plain list[received]
	named list[namedReceived]
	// newest is the last message that each of the two subscribers has dealt with.
	newest [2]atomic.Pointer[string]
}

type namedReceived struct {
	received
	commit string
}

func startTopic(s *fixture) script {
	w := &topicWorkload{fixture: s, commits: newLedger(s)}
	actors := s.newActors(3)
	// A log that comes and goes before a subscriber has seen any leaves no trace, so the first one is there from the start.
	s.must(w.publish(s.life, actors[0], s.newID()))
	plain, err := w.open(actors[0]).Subscribe(s.life, pubsub.FromOldest())
	s.must(err)
	_, err = w.subscribeNamed(s.life, actors[1])
	s.must(err)

	var plainGap, namedGap bool
	s.serve(s.actorOn(actors[0].client), func(ctx context.Context) { w.readPlain(ctx, plain, &plainGap) })
	reader := s.actorOn(actors[1].client)
	s.serve(reader, func(ctx context.Context) { w.readNamed(ctx, reader, &namedGap) })
	for _, a := range actors[1:] {
		s.loop(a, func(ctx context.Context) { _ = w.publish(ctx, a, s.newIDs(a)...) })
	}
	s.sharePathWithLock(actors[2])
	return script{
		edits: []func(){w.deleteMessage, w.deleteMessage, w.purgeMessages, s.leaveNote},
		settle: func(ctx context.Context) {
			s.eventually(ctx, "publish", func() error { return w.publish(ctx, actors[0], s.newID()) })
			for i := range w.newest {
				s.eventually(ctx, "read to the end", func() error {
					stored := payloads(s.operator.tree(s.path))
					if newest := w.newest[i].Load(); newest != nil && len(stored) > 0 {
						return same(*newest, stored[len(stored)-1].data)
					}
					return errors.New("nothing was read")
				})
			}
		},
		check: w.check,
	}
}

func (w *topicWorkload) open(a *actor) *pubsub.Topic[string] { return pubsub.New(a, w.path, idCodec) }

func (w *topicWorkload) publish(ctx context.Context, a *actor, ids ...string) error {
	err := w.open(a).Publish(ctx, ids...)
	w.publishes.told(err, ids...)
	return err
}

func (w *topicWorkload) subscribeNamed(ctx context.Context, a *actor) (*pubsub.Subscription[string], error) {
	return w.open(a).Subscribe(ctx, pubsub.Named("audit"), pubsub.FromOldest())
}

// isMessage notes a gap.
func (w *topicWorkload) isMessage(m pubsub.Message[string], gap *bool) bool {
	if errors.Is(m.Err, pubsub.ErrGap) {
		*gap = true
		w.gaps.Add(1)
		w.did("gap")
	}
	return m.Err == nil
}

func (w *topicWorkload) readPlain(ctx context.Context, sub *pubsub.Subscription[string], gap *bool) {
	for m := range sub.Messages(ctx) {
		if w.isMessage(m, gap) {
			w.plain.add(received{m.Value, *gap})
			w.newest[0].Store(&m.Value)
			*gap = false
		}
	}
}

// readNamed commits each message with an entry in the ledger, and starts over after any error.
func (w *topicWorkload) readNamed(ctx context.Context, a *actor, gap *bool) {
	sub, err := w.subscribeNamed(ctx, a)
	if err != nil {
		return
	}
	for m := range sub.Messages(ctx) {
		if !w.isMessage(m, gap) {
			continue
		}
		id := w.newID()
		w.named.add(namedReceived{received{m.Value, *gap}, id})
		w.newest[1].Store(&m.Value)
		err := sub.Commit(ctx, m, w.commits.op(id))
		w.commits.told(err, id)
		if err != nil {
			return
		}
		*gap = false
	}
}

func (w *topicWorkload) deleteMessage() {
	if stored := payloads(w.operator.tree(w.path)); len(stored) > 0 {
		victim := pick(w.random, stored[len(stored)-1], pick(w.random, stored...))
		w.removed = append(w.removed, w.operator.remove(victim.path)...)
	}
}

func (w *topicWorkload) purgeMessages() {
	w.removed = append(w.removed, w.operator.remove(w.path+pick(w.random, "/messages", "/messages", firstSegment))...)
}

func (w *topicWorkload) check() {
	all := slices.Concat(w.removed, w.operator.tree(w.path))
	slices.SortFunc(all, func(a, b node) int { return strings.Compare(a.path, b.path) }) // the order within a transaction
	var log []string
	for _, n := range payloads(all) {
		log = append(log, n.data)
	}
	w.publishes.verify(w.fixture, log)
	if w.gaps.Load() > 0 && len(w.removed) == 0 {
		w.fail(Reported, "a gap was reported, but nothing was removed")
	}
	w.checkStream("the subscriber", log, w.plain.all())

	var committed []received
	named := w.named.all()
	for _, e := range w.commits.read() {
		committed = append(committed, named[slices.IndexFunc(named, func(r namedReceived) bool { return r.commit == e.id })].received)
	}
	w.checkStream("the named subscriber", log, committed)
}

// checkStream checks that a subscriber got the log in order, and was told of all that it missed.
func (w *topicWorkload) checkStream(who string, log []string, got []received) {
	for _, r := range got {
		i := slices.Index(log, r.id)
		if i < 0 {
			w.fail(Order, "%s got %s again or out of order: %v", who, r.id, got)
			return
		}
		for _, missed := range log[:i] {
			if !slices.ContainsFunc(w.removed, func(n node) bool { return n.data == missed }) {
				w.fail(Intact, "%s missed %s, which is still there", who, missed)
			} else if !r.afterGap {
				w.fail(Reported, "%s missed %s, and heard of no gap before %s", who, missed, r.id)
			}
		}
		log = log[i+1:]
	}
}
