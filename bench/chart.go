package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// lead is our rate as a multiple of the fastest peer's.
type lead struct {
	workload string
	peer     peer
	ratio    float64
}

// leads leaves out the bare requests, which are a limit and not a rival.
func (s section) leads() (leads []lead) {
	for _, name := range s.names() {
		least := lead{workload: name, ratio: math.Inf(1)}
		if s.Delay > 0 {
			least.workload += " +" + s.Delay.String()
		}
		for _, p := range allPeers {
			if ratio, ok := beats(1, p).ratio(s.outcomes, name); ok && p != ours && p != bare && ratio > 0 && ratio < least.ratio {
				least.peer, least.ratio = p, ratio
			}
		}
		if least.peer != "" {
			leads = append(leads, least)
		}
	}
	slices.SortFunc(leads, func(a, b lead) int { return cmp.Compare(b.ratio, a.ratio) })
	return leads
}

// chartedLeads returns the leads on the first section's servers, but for the sweep's.
func chartedLeads(sections []section) (leads []lead) {
	for _, s := range sections {
		if s.Servers == sections[0].Servers && s.Scale == sections[0].Scale {
			leads = append(leads, s.leads()...)
		}
	}
	return slices.DeleteFunc(leads, func(l lead) bool { return strings.HasPrefix(l.workload, string(sweep)) })
}

// chart draws the leads as SVG, with bars that start at a tie on a logarithmic axis.
func chart(leads []lead) string {
	const width, tie, decade, row, top = 860, 230, 210, 22, 56
	x := func(ratio float64) float64 { return tie + decade*math.Log10(ratio) }
	height := top + row*len(leads) + 10
	var out strings.Builder
	fmt.Fprintf(&out, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13">
<rect width="100%%" height="100%%" fill="white"/>
<text x="10" y="20" font-weight="bold">zkrecipes' rate as a multiple of the fastest peer's (logarithmic)</text>
`, width, height)
	for _, tick := range []float64{1, 2, 5, 10, 20, 50, 100} {
		fmt.Fprintf(&out, `<path d="M%.0[1]f %[2]dV%[3]d" stroke="#ddd"/><text x="%.0[1]f" y="44" text-anchor="middle">%[4]g×</text>`+"\n", x(tick), top-6, height-6, tick)
	}
	for i, l := range leads {
		y, from, to, colour := top+row*i, x(1), x(l.ratio), "#2b6cb0"
		if to < from {
			from, to, colour = to, from, "#c53030"
		}
		fmt.Fprintf(&out, `<text x="10" y="%[1]d">%[2]s</text><rect x="%.1[3]f" y="%[4]d" width="%.1[5]f" height="15" fill="%[6]s"/><text x="%.0[7]f" y="%[1]d">%[8]s %[9]s</text>`+"\n",
			y+12, l.workload, from, y, to-from, colour, to+6, formatRatio(l.ratio), l.peer)
	}
	return out.String() + "</svg>\n"
}
