// Package check judges a history.
package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/zkrecipes/zkrecipes/campaign/internal/history"
)

// Rule is a promise of the library.
type Rule string

// The rules.
const (
	Exclusion    Rule = "exclusion"
	Tokens       Rule = "tokens"
	Guards       Rule = "guards"
	Deletions    Rule = "deletions"
	ExactlyOnce  Rule = "exactly once"
	IDs          Rule = "ids"
	Queue        Rule = "queue"
	PubSub       Rule = "pubsub"
	Transactions Rule = "transactions"
	Barriers     Rule = "barriers"
	Ticks        Rule = "ticks"
	Clients      Rule = "seen by a client"
)

// Violation is a broken rule.
type Violation struct {
	Rule   Rule
	Detail string
}

func (v Violation) String() string { return string(v.Rule) + ": " + v.Detail }

// Verdict is what the checkers found.
type Verdict struct {
	Violations []Violation
	// StalledOverlaps counts the overlaps in which a holder's process was not running.
	StalledOverlaps int
	// StalledWrites counts the refused writes of holders that woke to find a successor.
	StalledWrites int
	// DeletedHolds counts the holds whose nodes an operator deleted.
	DeletedHolds int
}

func (v *Verdict) report(rule Rule, format string, args ...any) {
	v.Violations = append(v.Violations, Violation{rule, fmt.Sprintf(format, args...)})
}

// All judges the history of a finished run, in which each process's events
// stand in the order of their recording.
func All(events []history.Event) (v Verdict) {
	stalls, deletions := stallsOf(events), deletionsOf(events)
	for _, checker := range []struct {
		check func([]history.Event)
		kinds []history.Kind
	}{
		{func(holds []history.Event) { v.holds(holds, stalls, deletions) }, []history.Kind{history.Hold}},
		{func(holds []history.Event) { v.deleted(holds, stalls, deletions) }, []history.Kind{history.Hold}},
		{func(events []history.Event) { v.guards(events, deletions) }, []history.Kind{history.Hold, history.Guarded, history.Woken, history.Late}},
		{v.increments, []history.Kind{history.Increment, history.Swap}},
		{v.ids, []history.Kind{history.ID, history.OrderedID, history.RisingID}},
		{v.queue, []history.Kind{history.Put, history.Take, history.Ack}},
		{v.topic, []history.Kind{history.Publish, history.Receive}},
		{v.transaction, []history.Kind{history.Vote, history.Commit, history.Abort}},
		{v.barrier, []history.Kind{history.Pass}},
		{v.ticks, []history.Kind{history.Tick, history.RepeatedTick}},
		{v.defects, []history.Kind{history.Defect}},
	} {
		byKey := map[string][]history.Event{}
		for _, e := range events {
			if slices.Contains(checker.kinds, e.Kind) {
				byKey[e.Key] = append(byKey[e.Key], e)
			}
		}
		for _, key := range slices.Sorted(maps.Keys(byKey)) {
			checker.check(byKey[key])
		}
	}
	return v
}

func (v *Verdict) defects(same []history.Event) {
	first := same[0]
	v.report(Clients, "%s (%d times, first by process %d at %.4fs)", first.Key, len(same), first.Process, first.End.Seconds())
}

func only(events []history.Event, keep func(history.Event) bool) (kept []history.Event) {
	for _, e := range events {
		if keep(e) {
			kept = append(kept, e)
		}
	}
	return kept
}

func sortedBy[K cmp.Ordered](events []history.Event, key func(history.Event) K) []history.Event {
	return slices.SortedStableFunc(slices.Values(events), func(a, b history.Event) int { return cmp.Compare(key(a), key(b)) })
}

func start(e history.Event) history.Time { return e.Start }

func value(e history.Event) int64 { return e.Value }

// outOfTime finds the events that are listed after one which began only when they had ended.
func outOfTime(ordered []history.Event, found func(listedFirst, endedFirst history.Event)) {
	var latest history.Event
	for _, e := range ordered {
		if e.End < latest.Start {
			found(latest, e)
		} else if e.Start > latest.Start {
			latest = e
		}
	}
}
