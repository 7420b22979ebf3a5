package check

import (
	"testing"

	"github.com/zkrecipes/zkrecipes/campaign/internal/history"
)

func TestTicksRunInOrderAndOnceUnlessMarked(t *testing.T) {
	tick := func(second, token int64) event { return at(history.Tick, 0, 1, 1, second).order(token) }
	repeat := func(second, token int64) event { return at(history.RepeatedTick, 1, 1, 1, second).order(token) }
	expect(t, Ticks, map[string][]event{
		"in order":        {tick(7, 1), tick(8, 2)},
		"a repeat":        {tick(7, 1), repeat(7, 2), tick(8, 3)},
		"a paused runner": {repeat(7, 2), tick(8, 3), tick(7, 1)},
	}, map[string][]event{
		"twice":           {tick(7, 1), tick(7, 2)},
		"left out":        {tick(7, 1), tick(9, 2)},
		"repeated, later": {tick(7, 1), tick(8, 2), repeat(7, 3)},
	})
}
