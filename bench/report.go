package main

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// report lays out every section: its targets, which hold at scale 1 only, and its figures.
func report(sections []section, layout func(table) string) string {
	var out strings.Builder
	for _, s := range sections {
		fmt.Fprintf(&out, "## %v\n\n", s.setting)
		for _, t := range []table{s.verdicts(workloads), s.figures(), s.counts(), s.failures()} {
			if len(t) > 1 {
				fmt.Fprintln(&out, layout(t))
			}
		}
	}
	return out.String()
}

// figures has a row for each workload, and a column for each peer that ran.
func (all outcomes) figures() table {
	peers := slices.DeleteFunc(slices.Clone(allPeers), func(p peer) bool {
		return p == ours || !slices.ContainsFunc(all, func(o *outcome) bool { return o.peer == p })
	})
	t := table{{"Workload", "Ours, per second", "Range", "p50", "p99"}}
	for _, p := range peers {
		t[0] = append(t[0], string(p)+" (ours ÷ it)")
	}
	for _, name := range all.names() {
		own := all.find(name, ours)
		row := []string{name, own.rateCell(), "", own.latencyCell(p50), own.latencyCell(p99)}
		if rates := own.sorted(rate); len(rates) > 1 && own.err == nil {
			row[2] = formatNumber(rates[0]) + "–" + formatNumber(rates[len(rates)-1])
		}
		for _, p := range peers {
			cell := all.find(name, p).rateCell()
			if ratio, ok := beats(1, p).ratio(all, name); ok {
				cell += " (" + formatRatio(ratio) + ")"
			}
			row = append(row, cell)
		}
		t = append(t, row)
	}
	return t
}

func (all outcomes) names() (names []string) {
	for _, o := range all {
		names = append(names, o.workload)
	}
	return slices.Compact(names)
}

func (o *outcome) rateCell() string {
	if o.err != nil {
		return "failed"
	}
	if perSecond, ok := o.median(rate); ok {
		return formatNumber(perSecond)
	}
	return ""
}

func (o *outcome) latencyCell(m metric) string {
	millis, ok := o.median(m)
	if !ok {
		return ""
	}
	latency := millis * float64(time.Millisecond)
	threeDigits := math.Pow(10, math.Floor(math.Log10(latency))-2)
	return time.Duration(latency).Round(time.Duration(threeDigits)).String()
}

// counts has the figures that sides noted beside their rates.
func (all outcomes) counts() table {
	t := table{{"Workload", "Side", "Figure", "Value"}}
	for _, o := range all {
		if o.err != nil {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(o.rounds[0].Figures)) {
			value, _ := o.median(cost(name))
			t = append(t, []string{o.workload, string(o.peer), name, formatNumber(value)})
		}
	}
	return t
}

func (all outcomes) failures() table {
	t := table{{"Workload", "Side", "Failure"}}
	for _, o := range all {
		if o.err != nil {
			t = append(t, []string{o.workload, string(o.peer), fmt.Sprintf("%.100s", strings.Join(strings.Fields(o.err.Error()), " "))})
		}
	}
	return t
}

func (s section) verdicts(known []*workload) table {
	t := table{{"Workload", "Target", "Measured", "Verdict"}}
	for _, w := range known {
		if s.Scale != 1 || !slices.Contains(s.names(), w.name) {
			continue
		}
		for _, goal := range w.targets {
			if goal.delay == s.Delay {
				measured, verdict := goal.judge(s.outcomes, w.name)
				t = append(t, []string{w.name, goal.String(), measured, verdict})
			}
		}
	}
	return t
}

func describe(chosen []*workload) table {
	t := table{{"Workload", "Suite", "Delays", "Sides", "What is counted"}}
	for _, w := range chosen {
		present := slices.DeleteFunc(slices.Clone(allPeers), func(p peer) bool { return !w.has(p) })
		t = append(t, []string{w.name, string(w.suite), strings.Trim(fmt.Sprint(w.delays()), "[]"), joinPeers(present), w.about})
	}
	return t
}

func joinPeers(peers []peer) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(peers), "[]"), " ", ", ")
}

func formatNumber(n float64) string {
	if n < 100 {
		return fmt.Sprintf("%.3g", n)
	}
	return fmt.Sprintf("%.0f", n)
}

// formatRatio rounds down, so that a near miss never reads as the target.
func formatRatio(ratio float64) string { return fmt.Sprintf("%.2f×", math.Floor(ratio*100)/100) }

// table is a heading and rows.
type table [][]string

func (t table) text() string {
	var out strings.Builder
	columns := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range t {
		fmt.Fprintln(columns, strings.Join(row, "\t"))
	}
	_ = columns.Flush()
	return out.String()
}

func (t table) markdown() string {
	var out strings.Builder
	rule := slices.Repeat([]string{"---"}, len(t[0]))
	for _, row := range slices.Concat(t[:1], table{rule}, t[1:]) {
		fmt.Fprintf(&out, "| %s |\n", strings.Join(row, " | "))
	}
	return out.String()
}
