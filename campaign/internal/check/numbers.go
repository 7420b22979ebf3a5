package check

import (
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/zkrecipes/zkrecipes/campaign/internal/history"
)

// number is a node's version, or a counter. A write of unknown outcome may apply
// at any later time, or never. Leaving each open to the end would make the search
// exponential, so it becomes a credit, which pays for one step nobody accounts for.
type number struct{ value, credit int64 }

func (n number) step(e history.Event) (legal bool, next number) {
	switch gap := e.Value - 1 - n.value; {
	case e.Outcome == history.Unknown:
		return true, number{n.value, n.credit + 1}
	case e.Outcome == history.Refused && gap != 0:
		return true, n
	case e.Outcome == history.Refused:
		return n.credit > 0, number{n.value + 1, n.credit - 1}
	case e.Outcome == history.ResultLost && e.Kind == history.Increment:
		return true, number{n.value + 1, n.credit}
	default:
		return 0 <= gap && gap <= n.credit, number{e.Value, n.credit - gap}
	}
}

var numberModel = porcupine.Model{
	Init: func() any { return number{} },
	Step: func(state, input, _ any) (bool, any) { return state.(number).step(input.(history.Event)) },
}

func (v *Verdict) increments(events []history.Event) {
	var operations []porcupine.Operation
	for _, e := range events {
		if e.Outcome == history.Unknown {
			e.End = e.Start
		}
		if e.Outcome != history.Failed {
			operations = append(operations, porcupine.Operation{Input: e, Call: int64(e.Start), Return: int64(e.End)})
		}
	}
	switch porcupine.CheckOperationsTimeout(numberModel, operations, time.Minute) {
	case porcupine.Illegal:
		v.report(ExactlyOnce, "the %d writes to %s are not linearizable", len(operations), events[0].Key)
	case porcupine.Unknown:
		v.report(ExactlyOnce, "no order for the %d writes to %s was found in a minute", len(operations), events[0].Key)
	}
}

func (v *Verdict) ids(events []history.Event) {
	drawn := sortedBy(only(events, func(e history.Event) bool { return e.Outcome == history.OK }), value)
	for i := 1; i < len(drawn); i++ {
		if drawn[i].Value == drawn[i-1].Value {
			v.report(IDs, "%v repeats %v", drawn[i], drawn[i-1])
		}
	}
	report := func(smaller, greater history.Event) { v.report(IDs, "%v follows %v", smaller, greater) }
	switch events[0].Kind {
	case history.OrderedID:
		outOfTime(drawn, report)
	case history.RisingID:
		for process := range history.Processes {
			outOfTime(only(drawn, func(e history.Event) bool { return e.Process == process }), report)
		}
	}
}
