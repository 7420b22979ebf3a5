package check

import "github.com/zkrecipes/zkrecipes/campaign/internal/history"

// ticks takes the runs of a job that owes every second one. It orders them by
// token, since a paused runner may begin after its successor.
func (v *Verdict) ticks(runs []history.Event) {
	runs = sortedBy(runs, func(e history.Event) int64 { return e.Order })
	for i := 1; i < len(runs); i++ {
		last, run := runs[i-1], runs[i]
		switch {
		case run.Value < last.Value:
			v.report(Ticks, "%v goes back behind %v", run, last)
		case run.Value > last.Value+1:
			v.report(Ticks, "%v leaves out ticks after %v", run, last)
		case run.Value == last.Value && run.Kind != history.RepeatedTick:
			v.report(Ticks, "%v is not marked as a repeat of %v", run, last)
		}
	}
}
