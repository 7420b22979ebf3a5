package simulation

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/queue"
)

// idCodec refuses what the operator types.
var idCodec = codec.New(
	func(id string) ([]byte, error) { return []byte(id), nil },
	func(data []byte) (string, error) {
		if !isID(string(data)) {
			return "", errors.New("not an id")
		}
		return string(data), nil
	})

func isID(data string) bool { return strings.HasPrefix(data, "#") }

// payloads returns the nodes that hold an item or a message, oldest first and without their headers.
func payloads(nodes []node) []node {
	for i, n := range nodes {
		nodes[i].data = n.data[strings.LastIndex(n.data, "\n")+1:]
	}
	return byAge(slices.DeleteFunc(nodes, func(n node) bool { return !isID(n.data) }))
}

func (s *fixture) newIDs(a *actor) []string {
	ids := make([]string, 1+a.below(2))
	for i := range ids {
		ids[i] = s.newID()
	}
	return ids
}

type delivery struct {
	id      string // of its acknowledgement
	item    string
	attempt int
	at      time.Duration
}

type queueWorkload struct {
	*fixture
	puts       writes
	acks       *ledger
	deliveries list[delivery]
	removed    []string // by the operator
	dead       []string
	// doubtful items may have ended without a trace: the operator overwrote them, or Consume acknowledged them.
	doubtful list[string]
}

func newQueueWorkload(s *fixture) *queueWorkload {
	return &queueWorkload{fixture: s, acks: newLedger(s)}
}

func (w *queueWorkload) open(a *actor) *queue.Queue[string] {
	return queue.New(a, w.path, idCodec, queue.WithMaxAttempts(4))
}

func startQueue(s *fixture) script {
	w := newQueueWorkload(s)
	for i, a := range s.newActors(3) {
		q := w.open(a)
		s.loop(a, func(ctx context.Context) {
			if a.oneIn(2) {
				ids := s.newIDs(a)
				w.puts.told(q.Put(ctx, ids...), ids...)
			}
		})
		if i == 2 && s.random.oneIn(2) {
			w.consume(s.actorOn(a.client), q)
		} else {
			w.take(s.actorOn(a.client), q)
		}
	}
	s.sharePathWithLock(s.actors[2])
	return w.script()
}

func (w *queueWorkload) script() script {
	return script{
		edits:  []func(){w.deleteClaim, w.deleteClaim, w.deleteClaim, w.deleteEphemeral, w.deleteItem, w.editItem, w.leaveNote, w.purgeQueue},
		settle: w.drain,
		check:  w.check,
	}
}

func (w *queueWorkload) consume(a *actor, q *queue.Queue[string]) {
	handle := func(ctx context.Context, item string) error {
		if !sleep(ctx, a.upTo(dwellTime)) || w.storm.Err() == nil && a.oneIn(4) {
			return errors.New("the job failed")
		}
		w.doubtful.add(item)
		return nil
	}
	w.serve(a, func(ctx context.Context) { _ = q.Consume(ctx, handle, queue.WithWorkers(2)) })
}

func (w *queueWorkload) take(a *actor, q *queue.Queue[string]) {
	w.serve(a, func(ctx context.Context) {
		for {
			d, err := q.Take(ctx)
			if err != nil {
				return
			}
			w.handle(a, d)
		}
	})
}

// handle acknowledges whatever has become of the claim, as a paused process would.
func (w *queueWorkload) handle(a *actor, d *queue.Delivery[string]) {
	id := w.newID()
	w.deliveries.add(delivery{id, d.Value, d.Attempt, w.now()})
	sleep(w.storm, a.upTo(dwellTime))
	ctx, cancel := context.WithTimeout(w.life, a.upTo(2*sessionTimeout))
	defer cancel()
	if w.storm.Err() != nil || !a.oneIn(5) {
		w.acks.told(d.Ack(ctx, w.acks.op(id)), id)
	}
	_ = d.Nack(ctx) // which goes on in the background if it fails
}

func (w *queueWorkload) deleteClaim() {
	w.deleteOneOf(slices.DeleteFunc(w.operator.ephemerals(w.path), func(n node) bool { return !strings.Contains(n.path, "/claim") }))
}

func (w *queueWorkload) items() []node { return payloads(w.operator.tree(w.path + "/items")) }

func (w *queueWorkload) editItem() {
	if items := w.items(); len(items) > 0 {
		item := pick(w.random, items...)
		w.doubtful.add(item.data)
		w.operator.put(item.path, "typed by hand")
	}
}

func (w *queueWorkload) deleteItem() {
	if items := w.items(); len(items) > 0 {
		w.noteRemoved(w.operator.remove(pick(w.random, items...).path))
	}
}

func (w *queueWorkload) purgeQueue() {
	if w.random.oneIn(4) {
		w.noteRemoved(w.operator.tree(w.path))
		w.purge()
		return
	}
	directories := slices.DeleteFunc(w.operator.tree(w.path+"/items"), func(n node) bool { return n.stat.NumChildren == 0 })
	if len(directories) > 0 {
		w.noteRemoved(w.operator.remove(pick(w.random, directories...).path))
	}
}

func (w *queueWorkload) noteRemoved(nodes []node) {
	for _, n := range payloads(nodes) {
		w.removed = append(w.removed, n.data)
	}
}

func (w *queueWorkload) drain(ctx context.Context) {
	q := w.open(w.actors[0])
	w.eventually(ctx, "put", func() error {
		id := w.newID()
		err := q.Put(ctx, id)
		w.puts.told(err, id)
		return err
	})
	w.eventually(ctx, "drain", func() error {
		left, err := q.Len(ctx)
		return errors.Join(err, same(left, 0), same(len(w.items()), 0))
	})
	w.eventually(ctx, "list the dead letters", func() error {
		w.dead = nil
		for letter, err := range q.DeadLetters(ctx) {
			if err != nil {
				return err
			}
			if letter.Err == nil {
				w.dead = append(w.dead, letter.Value)
			}
		}
		return nil
	})
}

// check finds each item acknowledged, dead or removed by the operator, and only one of those.
func (w *queueWorkload) check() {
	ended := slices.Concat(w.removed, w.dead)
	deliveries := w.deliveries.all()
	for _, ack := range w.acks.read() {
		acked := deliveries[slices.IndexFunc(deliveries, func(d delivery) bool { return d.id == ack.id })]
		ended = append(ended, acked.item)
		for _, later := range deliveries {
			if later.item == acked.item && later.attempt > acked.attempt {
				w.fail(Fencing, "attempt %d at %s was acknowledged at %v, though attempt %d had it from %v", acked.attempt, acked.item, ack.at, later.attempt, later.at)
			}
		}
	}
	for _, item := range w.doubtful.all() {
		if !slices.Contains(ended, item) {
			ended = append(ended, item)
		}
	}
	w.puts.verify(w.fixture, ended)
}
