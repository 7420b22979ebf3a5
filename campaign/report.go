package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"text/tabwriter"

	"github.com/zkrecipes/zkrecipes/campaign/internal/check"
	"github.com/zkrecipes/zkrecipes/campaign/internal/history"
)

func printSummary(events []history.Event, verdict check.Verdict) {
	byKind, faults, workloads := map[history.Kind]int{}, map[string]int{}, map[string]map[history.Outcome]int{}
	operations, acknowledged, deleted := 0, 0, 0
	for _, e := range events {
		byKind[e.Kind]++
		if e.Kind == history.Fault {
			faults[e.Key]++
		}
		if e.Workload == "" {
			continue
		}
		if workloads[e.Workload] == nil {
			workloads[e.Workload] = map[history.Outcome]int{}
		}
		workloads[e.Workload][e.Outcome]++
		if e.Kind == history.Deletion && e.Outcome.Applied() {
			deleted++
		}
		operations++
		if e.Outcome.Applied() {
			acknowledged++
		}
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nWorkload\tDone\tResult lost\tRefused\tFailed\tUnknown")
	for _, name := range slices.Sorted(maps.Keys(workloads)) {
		n := workloads[name]
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%d\n", name, n[history.OK], n[history.ResultLost], n[history.Refused], n[history.Failed], n[history.Unknown])
	}
	fmt.Fprintln(table, "\nFault\tTimes")
	for _, name := range slices.Sorted(maps.Keys(faults)) {
		fmt.Fprintf(table, "%s\t%d\n", name, faults[name])
	}
	_ = table.Flush()
	fmt.Printf("\n%d faults, %d operations (%d done), %d violations.\n", byKind[history.Fault], operations, acknowledged, len(verdict.Violations))
	fmt.Printf("Clients were paused or stalled %d times. That explains %d overlaps, and %d stale guarded writes on waking were refused.\n",
		byKind[history.Stall], verdict.StalledOverlaps, verdict.StalledWrites)
	fmt.Printf("Operators deleted %d nodes, %d of them under a hold.\n", deleted, verdict.DeletedHolds)
}

func printViolations(violations []check.Violation) {
	const mostOfOneRule = 8
	printed := map[check.Rule]int{}
	for _, v := range violations {
		printed[v.Rule]++
		if printed[v.Rule] <= mostOfOneRule {
			fmt.Println("VIOLATION of", v)
		}
	}
}

func saveHistory(dir string, events []history.Event) error {
	file, err := os.Create(filepath.Join(dir, "history.jsonl"))
	if err != nil {
		return err
	}
	slices.SortStableFunc(events, func(a, b history.Event) int { return cmp.Compare(a.Start, b.Start) })
	out := bufio.NewWriter(file)
	encoder := json.NewEncoder(out)
	for i := 0; i < len(events) && err == nil; i++ {
		err = encoder.Encode(events[i])
	}
	return errors.Join(err, out.Flush(), file.Close())
}
