package check

import (
	"slices"
	"time"

	"github.com/zkrecipes/zkrecipes/campaign/internal/history"
)

// clockStep is the precision of the servers' clocks.
const clockStep = time.Millisecond

func byValue(events []history.Event, kind history.Kind) map[int64][]history.Event {
	found := map[int64][]history.Event{}
	for _, e := range events {
		if e.Kind == kind {
			found[e.Value] = append(found[e.Value], e)
		}
	}
	return found
}

// arrivals checks that all that was acknowledged arrived, and nothing that was not sent.
func (v *Verdict) arrivals(rule Rule, sent, arrived map[int64][]history.Event) {
	for id, sends := range sent {
		if sends[0].Outcome.Applied() && arrived[id] == nil {
			v.report(rule, "%v never arrived", sends[0])
		}
	}
	for id, arrivals := range arrived {
		if sends := sent[id]; sends == nil || !sends[0].Outcome.Applied() && sends[0].Outcome != history.Unknown {
			v.report(rule, "%v was never sent: %v", arrivals[0], sends)
		}
	}
}

func (v *Verdict) queue(events []history.Event) {
	puts, takes, acks := byValue(events, history.Put), byValue(events, history.Take), byValue(events, history.Ack)
	v.arrivals(Queue, puts, takes)
	for id, deliveries := range takes {
		for _, put := range only(puts[id], func(put history.Event) bool { return put.Delay > 0 }) {
			for _, take := range only(deliveries, func(take history.Event) bool { return take.End+clockStep < put.Start+put.Delay }) {
				v.report(Queue, "%v came before the delay of %v on %v", take, put.Delay, put)
			}
		}
		copies := only(deliveries, func(take history.Event) bool { return take.Order != 0 })
		if slices.ContainsFunc(copies, func(take history.Event) bool { return take.Order != copies[0].Order }) {
			v.report(Queue, "an item was stored more than once: %v", copies)
		}
		done := only(acks[id], func(ack history.Event) bool { return ack.Outcome.Applied() })
		switch {
		case len(done) > 1:
			v.report(Queue, "an item was acknowledged more than once: %v", done)
		case len(done) == 0 && !slices.ContainsFunc(acks[id], func(ack history.Event) bool { return ack.Outcome == history.Unknown }):
			v.report(Queue, "%v left the queue without an acknowledgement", deliveries[0])
		case len(done) == 1:
			for _, take := range only(deliveries, func(take history.Event) bool { return take.Start > done[0].End }) {
				v.report(Queue, "%v follows %v", take, done[0])
			}
		}
	}
}

// topic expects one subscriber in each process that publishes.
func (v *Verdict) topic(events []history.Event) {
	published := byValue(events, history.Publish)
	streams := map[int][]history.Event{}
	for _, e := range events {
		if stream := streams[e.Process]; e.Kind == history.Receive {
			streams[e.Process] = append(stream, e)
		} else {
			streams[e.Process] = stream
		}
	}
	var longest []history.Event
	for _, stream := range streams {
		received := byValue(stream, history.Receive)
		v.arrivals(PubSub, published, received)
		for _, copies := range received {
			if len(copies) > 1 {
				v.report(PubSub, "a message was repeated: %v", copies)
			}
		}
		if len(stream) > len(longest) {
			longest = stream
		}
	}
	for _, stream := range streams {
		for i, e := range stream {
			if e.Value != longest[i].Value {
				v.report(PubSub, "message %d is both %v and %v", i, e, longest[i])
				break
			}
		}
	}
	var inOrder []history.Event
	for _, e := range longest {
		inOrder = append(inOrder, only(published[e.Value], func(e history.Event) bool { return e.Outcome.Applied() })...)
	}
	outOfTime(inOrder, func(first, second history.Event) { v.report(PubSub, "%v overtook %v", first, second) })
}
