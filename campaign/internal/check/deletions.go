package check

import "github.com/zkrecipes/zkrecipes/campaign/internal/history"

// deletions lists, by node, the operators' deletes that were or may have been applied.
type deletions map[string][]history.Event

func deletionsOf(events []history.Event) deletions {
	all := deletions{}
	for _, e := range events {
		if e.Kind == history.Deletion && (e.Outcome.Applied() || e.Outcome == history.Unknown) {
			all[e.Node] = append(all[e.Node], e)
		}
	}
	return all
}

// undisturbed cuts each hold off where an operator began to delete its node,
// which may leave nothing of it. From then on the library promises no exclusion.
func (d deletions) undisturbed(holds []history.Event) (cut []history.Event) {
	for _, hold := range holds {
		for _, deletion := range d[hold.Node] {
			hold.End = min(hold.End, deletion.Start)
		}
		if hold.Start <= hold.End {
			cut = append(cut, hold)
		}
	}
	return cut
}

// deleted checks what the library does promise to those whose nodes are deleted.
func (v *Verdict) deleted(holds []history.Event, stalls stalls, deletions deletions) {
	for _, hold := range holds {
		live, _ := stalls.live(hold)
		for _, deletion := range deletions[hold.Node] {
			switch {
			case !deletion.Outcome.Applied():
			case deletion.Value == history.Waiting:
				v.report(Deletions, "%v was granted, though it still had to wait at %v", hold, deletion)
			case live.End > max(hold.Start, deletion.End)+history.SessionTimeout:
				v.report(Deletions, "%v went on for more than a session timeout after %v", hold, deletion)
			default:
				v.DeletedHolds++
			}
		}
	}
}
