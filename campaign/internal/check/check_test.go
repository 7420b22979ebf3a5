package check

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/zkrecipes/zkrecipes/campaign/internal/history"
)

type event history.Event

// at makes an event with times in milliseconds.
func at(kind history.Kind, process int, start, end time.Duration, value int64) event {
	return event{Kind: kind, Key: "key", Process: process, Start: start * time.Millisecond, End: end * time.Millisecond, Value: value, Limit: 1}
}

func (e event) ending(outcome history.Outcome) event { e.Outcome = outcome; return e }
func (e event) limit(limit int) event                { e.Limit = limit; return e }
func (e event) shared() event                        { e.Shared = true; return e }
func (e event) order(order int64) event              { e.Order = order; return e }
func (e event) of(node string) event                 { e.Node = node; return e }

func hold(process int, start, end time.Duration, token int64) event {
	return at(history.Hold, process, start, end, token)
}

func stall(process int, start, end time.Duration) event {
	return at(history.Stall, process, start, end, 0)
}

func judge(events []event) Verdict {
	var converted []history.Event
	for _, e := range events {
		converted = append(converted, history.Event(e))
	}
	return All(converted)
}

// expect checks that the good histories break no rule, and the bad ones just this one.
func expect(t *testing.T, rule Rule, good, bad map[string][]event) {
	t.Helper()
	for name, events := range good {
		assert.Empty(t, judge(events).Violations, name)
	}
	for name, events := range bad {
		var broken []Rule
		for _, v := range judge(events).Violations {
			broken = append(broken, v.Rule)
		}
		assert.Equal(t, []Rule{rule}, slices.Compact(broken), name)
	}
}

func TestExclusion(t *testing.T) {
	expect(t, Exclusion, map[string][]event{
		"in turn":              {hold(0, 1, 2, 1), hold(1, 3, 4, 2)},
		"readers":              {hold(0, 1, 5, 1).shared(), hold(1, 2, 4, 2).shared()},
		"within the permits":   {hold(0, 1, 9, 2).limit(2), hold(1, 2, 4, 1).limit(2), hold(2, 5, 6, 3).limit(2)},
		"a paused holder":      {hold(0, 1, 3001, 1), stall(0, 100, 3000), hold(1, 2000, 4000, 2)},
		"paused twice":         {hold(0, 1, 3201, 1), stall(0, 100, 3000), stall(0, 3000, 3200), hold(1, 2000, 4000, 2)},
		"paused in the grant":  {hold(0, 3001, 3002, 1), stall(0, 100, 3000), hold(1, 2000, 4000, 2)},
		"paused, with permits": {hold(0, 1, 3001, 1).limit(2), stall(0, 100, 3000), hold(1, 2, 4000, 2).limit(2), hold(2, 2000, 4000, 3).limit(2)},
	}, map[string][]event{
		"two holders":               {hold(0, 1, 3, 1), hold(1, 2, 4, 2)},
		"a writer among readers":    {hold(0, 1, 5, 1).shared(), hold(1, 2, 4, 2)},
		"a reader under a writer":   {hold(0, 1, 5, 1), hold(1, 2, 4, 2).shared()},
		"past the permits":          {hold(0, 1, 9, 1).limit(2), hold(1, 2, 9, 2).limit(2), hold(2, 5, 6, 3).limit(2)},
		"another process stalled":   {hold(0, 1, 3001, 1), stall(2, 100, 3000), hold(1, 2000, 4000, 2)},
		"holding on after a pause":  {hold(0, 1, 3200, 1), stall(0, 100, 3000), hold(1, 2000, 4000, 2)},
		"an overlap before a stall": {hold(0, 1, 3001, 1), stall(0, 2500, 3000), hold(1, 2000, 4000, 2)},
	})
}

func TestOverlapsOfStalledHoldersAreCounted(t *testing.T) {
	assert.Equal(t, 1, judge([]event{hold(0, 1, 3001, 1), stall(0, 100, 3000), hold(1, 2000, 4000, 2)}).StalledOverlaps)
	assert.Zero(t, judge([]event{hold(0, 1, 3, 1), hold(1, 2, 4, 2)}).StalledOverlaps)
}

func TestTokens(t *testing.T) {
	expect(t, Tokens, nil, map[string][]event{
		"going down":                {hold(0, 1, 2, 2), hold(1, 3, 4, 1)},
		"a paused holder's is high": {hold(0, 1, 3001, 2), stall(0, 100, 3000), hold(1, 2000, 4000, 1)},
		"a repeat, even in a stall": {hold(0, 3001, 3002, 1), stall(0, 100, 3000), hold(1, 2000, 2001, 1)},
	})
}

func TestGuards(t *testing.T) {
	expect(t, Guards, map[string][]event{
		"answered late": {at(history.Guarded, 0, 1, 9, 1).order(1), hold(1, 3, 4, 2), at(history.Guarded, 1, 3, 4, 2).order(2)},
		"refused":       {hold(1, 3, 4, 2), at(history.Guarded, 0, 5, 6, 1).ending(history.Refused), at(history.Late, 0, 7, 8, 1).ending(history.Refused)},
	}, map[string][]event{
		"applied after a pause":   {stall(0, 100, 3000), hold(1, 2000, 4000, 2), at(history.Guarded, 0, 3001, 3002, 1)},
		"sent after a pause":      {hold(1, 2000, 4000, 2), at(history.Woken, 0, 3001, 3002, 1).ending(history.Unknown)},
		"applied out of order":    {at(history.Guarded, 0, 1, 9, 1).order(2), at(history.Guarded, 1, 3, 4, 2).order(1)},
		"applied after its hold":  {at(history.Late, 0, 1, 2, 1)},
		"sent out after its hold": {at(history.Late, 0, 1, 2, 1).ending(history.Unknown)},
	})
}

func TestOnlyRefusalsOfOvertakenHoldersAreCounted(t *testing.T) {
	successor, write := hold(1, 2000, 4000, 2), at(history.Woken, 0, 3001, 3002, 1)
	assert.Equal(t, 1, judge([]event{successor, write.ending(history.Refused)}).StalledWrites)
	assert.Zero(t, judge([]event{successor, write.ending(history.Failed)}).StalledWrites)
	assert.Zero(t, judge([]event{write.ending(history.Refused)}).StalledWrites)
}

func TestExactlyOnce(t *testing.T) {
	raise := func(start, end time.Duration, to int64) event { return at(history.Increment, 0, start, end, to) }
	swap := func(start, end time.Duration, to int64) event { return at(history.Swap, 0, start, end, to) }
	unknown := raise(1, 2, 0).ending(history.Unknown)
	expect(t, ExactlyOnce, map[string][]event{
		"concurrent":            {raise(1, 4, 2), raise(2, 3, 1)},
		"unknown, applied late": {unknown, raise(3, 4, 1), raise(5, 6, 3)},
		"unknown, not applied":  {unknown, raise(3, 4, 1), raise(5, 6, 2)},
		"a lost result":         {raise(1, 2, 0).ending(history.ResultLost), raise(3, 4, 2)},
		"a swap that lost":      {swap(1, 4, 1).ending(history.Refused), raise(2, 3, 1)},
		"lost to an unknown":    {unknown, swap(3, 4, 1).ending(history.Refused), raise(5, 6, 2)},
		"many unknowns":         append(slices.Repeat([]event{unknown}, 100), raise(3, 4, 51)),
	}, map[string][]event{
		"applied twice":             {raise(1, 2, 1), raise(3, 4, 3)},
		"lost":                      {raise(1, 2, 1), raise(3, 4, 1)},
		"failed, but applied":       {raise(1, 2, 0).ending(history.Failed), raise(3, 4, 2)},
		"unknown, applied twice":    {unknown, raise(3, 4, 3)},
		"applied before its call":   {raise(1, 2, 2), raise(3, 4, 0).ending(history.Unknown)},
		"a swap that met its own":   {swap(1, 2, 1).ending(history.Refused)},
		"against the order of time": {raise(1, 2, 2), raise(3, 4, 1)},
	})
}

func TestIDs(t *testing.T) {
	expect(t, IDs, map[string][]event{
		"blocks":     {at(history.ID, 0, 1, 2, 9), at(history.ID, 1, 3, 4, 1)},
		"concurrent": {at(history.OrderedID, 0, 1, 3, 9), at(history.OrderedID, 1, 2, 4, 1)},
	}, map[string][]event{
		"a repeat":   {at(history.ID, 0, 1, 2, 9), at(history.ID, 1, 3, 4, 9)},
		"going down": {at(history.OrderedID, 0, 1, 2, 9), at(history.OrderedID, 1, 3, 4, 1)},
	})
}

func TestQueue(t *testing.T) {
	put, take, ack := at(history.Put, 0, 1, 2, 7), at(history.Take, 1, 3, 4, 7), at(history.Ack, 1, 5, 6, 7)
	takeAgain, ackAgain := at(history.Take, 2, 7, 8, 7), at(history.Ack, 2, 9, 10, 7)
	expect(t, Queue, map[string][]event{
		"delivered":            {put, take, ack},
		"after a lost claim":   {put, take, ack.ending(history.Refused), takeAgain, ackAgain},
		"an unknown put lands": {put.ending(history.Unknown), take, ack},
		"or does not":          {put.ending(history.Unknown)},
	}, map[string][]event{
		"lost":                 {put},
		"lost with its claim":  {put, take, ack.ending(history.Refused)},
		"stored twice":         {put, take, ack, at(history.Take, 2, 3, 4, 7), ackAgain},
		"under two ids":        {put, take.order(1), ack.ending(history.Unknown), takeAgain.order(2), ackAgain},
		"back after its ack":   {put, take, ack, takeAgain},
		"a failed put is kept": {put.ending(history.Failed), take, ack},
	})
}

func TestPubSub(t *testing.T) {
	inTurn := []event{at(history.Publish, 0, 1, 2, 1), at(history.Publish, 1, 3, 4, 2)}
	together := []event{at(history.Publish, 0, 1, 4, 1), at(history.Publish, 1, 2, 3, 2)}
	received := func(events []event, streams ...[]int64) []event {
		for process, stream := range streams {
			for _, message := range stream {
				events = append(slices.Clip(events), at(history.Receive, process, 9, 9, message))
			}
		}
		return events
	}
	expect(t, PubSub, map[string][]event{
		"in order":   received(inTurn, []int64{1, 2}, []int64{1, 2}),
		"concurrent": received(together, []int64{2, 1}, []int64{2, 1}),
	}, map[string][]event{
		"a gap":      received(inTurn, []int64{1, 2}, []int64{2}),
		"deaf":       received(inTurn, []int64{1, 2}),
		"a repeat":   received(inTurn, []int64{1, 2, 2}, []int64{1, 2, 2}),
		"two orders": received(together, []int64{1, 2}, []int64{2, 1}),
		"overtaken":  received(inTurn, []int64{2, 1}, []int64{2, 1}),
	})
}

func TestTransactions(t *testing.T) {
	did := func(kind history.Kind, process int, value int64) event { return at(kind, process, 1, 1, value) }
	all := func(kind history.Kind, value int64) []event {
		return []event{did(kind, 0, value), did(kind, 1, value), did(kind, 2, value)}
	}
	yes, commits, aborts := all(history.Vote, history.Yes), all(history.Commit, 0), all(history.Abort, 0)
	toldAborted := did(history.Abort, 0, history.Coordinator)
	expect(t, Transactions, map[string][]event{
		"committed":            slices.Concat(yes, commits, commits),
		"aborted":              slices.Concat(yes[:1], aborts[:1], []event{toldAborted}),
		"the coordinator left": slices.Concat(yes, commits, []event{toldAborted.ending(history.Unknown)}),
	}, map[string][]event{
		"split":                 slices.Concat(yes, commits[:2], aborts[2:]),
		"a misled coordinator":  slices.Concat(yes, commits, []event{toldAborted.ending(history.Refused)}),
		"committed over a no":   slices.Concat(yes[:2], []event{did(history.Vote, 2, 0)}, commits),
		"a voter never learned": slices.Concat(yes, commits[1:], []event{did(history.Commit, 0, history.Coordinator)}),
		"prepared twice":        slices.Concat(yes, yes[:1], commits),
	})
}

func TestBarriers(t *testing.T) {
	pass := func(process int, start, end time.Duration) event {
		return at(history.Pass, process, start, end, 0).limit(2)
	}
	expect(t, Barriers, map[string][]event{
		"two rounds": {pass(0, 1, 4), pass(1, 2, 3), pass(1, 4, 7), pass(0, 6, 8)},
	}, map[string][]event{
		"too early":         {pass(0, 1, 2), pass(1, 3, 4).ending(history.Failed)},
		"alone in the next": {pass(0, 1, 4), pass(1, 2, 3), pass(0, 5, 6)},
	})
}

func TestAClientsDefectFailsTheRun(t *testing.T) {
	expect(t, Clients, nil, map[string][]event{"any": {at(history.Defect, 0, 1, 1, 0)}})
}

func TestDeletionsExcuseOnlyWhatFollowsThem(t *testing.T) {
	victim, successor := hold(0, 1, 9, 1).of("a"), hold(1, 5, 12, 2).of("b")
	deletion := at(history.Deletion, 2, 4, 6, 0).of("a")
	expect(t, Exclusion, map[string][]event{
		"deleted":               {victim, deletion, successor},
		"perhaps deleted":       {victim, deletion.ending(history.Unknown), successor},
		"deleted in the grant":  {hold(0, 7, 9, 1).of("a"), deletion, successor},
		"a downgrade":           {victim, hold(0, 9, 12, 1).of("r").shared(), hold(1, 10, 11, 2).shared()},
		"holds without a token": {hold(0, 1, 2, 5), hold(1, 3, 4, 0), hold(1, 5, 6, 0)},
	}, map[string][]event{
		"the delete was refused":  {victim, deletion.ending(history.Refused), successor},
		"the delete failed":       {victim, deletion.ending(history.Failed), successor},
		"another node":            {victim, deletion.of("c"), successor},
		"before the delete":       {victim, deletion, hold(1, 3, 12, 2)},
		"two successors":          {victim, deletion, successor, hold(2, 6, 7, 3)},
		"a writer in a downgrade": {victim, hold(0, 9, 14, 1).of("r").shared(), hold(1, 10, 11, 2)},
	})

	write := at(history.Guarded, 0, 7, 8, 1).of("a")
	expect(t, Guards, map[string][]event{
		"sent in good faith": {deletion, successor, write.ending(history.Unknown)},
	}, map[string][]event{
		"applied":            {deletion, successor, write},
		"sent when it knew":  {deletion, at(history.Late, 0, 7, 8, 1).of("a").ending(history.Unknown)},
		"sent with its node": {deletion.of("c"), successor, write.ending(history.Unknown)},
	})
}

func TestTheDeletedAreNotGrantedAndLetGo(t *testing.T) {
	ofHolder, ofWaiter := at(history.Deletion, 2, 4, 6, 0).of("a"), at(history.Deletion, 2, 4, 6, history.Waiting).of("a")
	expect(t, Deletions, map[string][]event{
		"it lets go":          {ofHolder, hold(0, 1, 2000, 1).of("a")},
		"it was paused":       {ofHolder, hold(0, 1, 3001, 1).of("a"), stall(0, 100, 3000)},
		"it joins again":      {ofWaiter, hold(0, 8, 9, 1).of("b")},
		"perhaps not deleted": {ofWaiter.ending(history.Unknown), hold(0, 8, 3000, 1).of("a")},
	}, map[string][]event{
		"it holds on":         {ofHolder, hold(0, 1, 2100, 1).of("a")},
		"a waiter is granted": {ofWaiter, hold(0, 8, 9, 1).of("a")},
	})
}

func TestRisingIDsAreDistinctAndRiseInEachProcess(t *testing.T) {
	id := func(process int, start time.Duration, value int64) event {
		return at(history.RisingID, process, start, start+1, value)
	}
	expect(t, IDs, map[string][]event{
		"a process that is behind": {id(0, 1, 8), id(1, 3, 7), id(0, 5, 9)},
		"calls at the same time":   {id(0, 1, 8), id(0, 1, 7)},
	}, map[string][]event{
		"in two processes": {id(0, 1, 7), id(1, 3, 7)},
		"falling":          {id(2, 1, 8), id(2, 3, 7)},
	})
}

func TestADelayedItemIsNotTakenEarly(t *testing.T) {
	put := at(history.Put, 0, 10, 12, 7)
	put.Delay = 100 * time.Millisecond
	takenAt := func(end time.Duration) []event {
		return []event{put, at(history.Take, 1, 0, end, 7), at(history.Ack, 1, 200, 201, 7)}
	}
	expect(t, Queue, map[string][]event{"on time": takenAt(110)}, map[string][]event{"early": takenAt(108), "never": {put}})
}
