package check

import (
	"slices"
	"sort"

	"github.com/zkrecipes/zkrecipes/campaign/internal/history"
)

// stalls lists, by process and in order, when its heartbeat stopped.
type stalls map[int][]history.Event

func stallsOf(events []history.Event) stalls {
	all := stalls{}
	for _, e := range events {
		if e.Kind == history.Stall {
			all[e.Process] = append(all[e.Process], e)
		}
	}
	return all
}

// live cuts a hold short if its last sighting fell into a stall of its process,
// or into the moment after one, when overdue timers fire in any order. The
// hold then counts until that stall began, which may leave nothing of it.
func (s stalls) live(hold history.Event) (_ history.Event, remains bool) {
	own := s[hold.Process]
	begun := sort.Search(len(own), func(i int) bool { return own[i].Start >= hold.End })
	for _, stall := range slices.Backward(own[:begun]) {
		if hold.End > stall.End+history.MinStall {
			break
		}
		hold.End = stall.Start
	}
	return hold, hold.Start <= hold.End
}

func (v *Verdict) holds(holds []history.Event, stalls stalls, deletions deletions) {
	holds = sortedBy(holds, start)
	var live []history.Event
	for _, hold := range holds {
		if hold, remains := stalls.live(hold); remains {
			live = append(live, hold)
		}
	}
	live = deletions.undisturbed(live)
	overlaps(deletions.undisturbed(holds), func(history.Event, []history.Event) { v.StalledOverlaps++ })
	overlaps(live, func(hold history.Event, others []history.Event) {
		v.StalledOverlaps--
		v.report(Exclusion, "%v overlaps %v", hold, others)
	})

	var last history.Event
	for _, hold := range only(live, hasFencingToken) {
		if hold.Value <= last.Value {
			v.report(Tokens, "%v follows %v", hold, last)
		}
		last = hold
	}
	owners := map[int64]history.Event{}
	for _, hold := range only(holds, hasFencingToken) {
		if owner, taken := owners[hold.Value]; taken {
			v.report(Tokens, "%v has the token of %v", hold, owner)
		}
		owners[hold.Value] = hold
	}
}

func hasFencingToken(e history.Event) bool {
	return e.Kind == history.Hold && e.Limit == 1 && !e.Shared && e.Value != 0
}

// overlaps takes holds in the order of their starts.
func overlaps(holds []history.Event, found func(hold history.Event, others []history.Event)) {
	var open []history.Event
	for _, hold := range holds {
		open = slices.DeleteFunc(open, func(other history.Event) bool { return other.End <= hold.Start })
		if rivals := only(open, func(other history.Event) bool { return !hold.Shared || !other.Shared }); len(rivals) >= hold.Limit {
			found(hold, rivals)
		}
		open = append(open, hold)
	}
}

// guards makes no allowance for stalls: they are what guards are for.
func (v *Verdict) guards(events []history.Event, deletions deletions) {
	var successor history.Event
	var applied []history.Event
	for _, e := range sortedBy(events, start) {
		if e.Kind == history.Hold {
			if hasFencingToken(e) && e.Value > successor.Value {
				successor = e
			}
			continue
		}
		// An unknown outcome means that the write was sent.
		sent, stale := e.Outcome != history.Refused && e.Outcome != history.Failed, e.Value < successor.Value
		switch {
		case sent && e.Kind == history.Late:
			v.report(Guards, "%v was not refused, though its hold had ended", e)
		case e.Outcome == history.Unknown && len(deletions[e.Node]) > 0:
			// Its holder could not know yet, and only the server could refuse it.
		case sent && stale:
			v.report(Guards, "%v was not refused, though it follows %v", e, successor)
		case e.Outcome.Applied():
			applied = append(applied, e)
		case stale && e.Kind == history.Woken && e.Outcome == history.Refused:
			v.StalledWrites++
		}
	}

	// Writes of one transaction share a zxid, so their order is not known.
	applied = sortedBy(sortedBy(applied, value), func(e history.Event) int64 { return e.Order })
	for i := 1; i < len(applied); i++ {
		if applied[i].Value < applied[i-1].Value {
			v.report(Guards, "the server applied %v after %v", applied[i], applied[i-1])
		}
	}
}
