package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/zkrecipes/zkrecipes/bench/internal/trial"
)

// setting is what figures must share to be compared.
type setting struct {
	Servers string
	Delay   time.Duration
	Scale   float64
}

func (s setting) String() string {
	text := s.Servers + ", on loopback"
	if s.Delay > 0 {
		text = fmt.Sprintf("%s, with %v added to each round trip", s.Servers, s.Delay)
	}
	if s.Scale != 1 {
		text += fmt.Sprintf(", at scale %g", s.Scale)
	}
	return text
}

// record is one round of one side, and one line of a results file.
type record struct {
	Run      time.Time // when the benchmark was started
	Setting  setting
	Workload string
	Peer     peer
	Result   trial.Result `json:",omitzero"`
	Error    string       `json:",omitzero"`
}

func appendRecord(path string, r record) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(r), file.Close())
}

func readRecords(path string) ([]record, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var records []record
	for lines := json.NewDecoder(file); ; {
		var r record
		err := lines.Decode(&r)
		if errors.Is(err, io.EOF) {
			return records, nil
		}
		if err != nil {
			return nil, fmt.Errorf("%s: record %d: %w", path, len(records)+1, err)
		}
		records = append(records, r)
	}
}

// section is the outcomes in one setting.
type section struct {
	setting
	outcomes
}

// sectionsOf keeps the last run of each workload in each setting, so that sides
// are compared only with those that they took turns with. One server comes
// before more, and a network before loopback.
func sectionsOf(records []record) []section {
	type key struct {
		setting
		workload string
	}
	lastRun := map[key]time.Time{}
	for _, r := range records {
		lastRun[key{r.Setting, r.Workload}] = r.Run
	}
	bySetting := map[setting]outcomes{}
	for _, r := range records {
		if r.Run.Equal(lastRun[key{r.Setting, r.Workload}]) {
			bySetting[r.Setting] = bySetting[r.Setting].with(r)
		}
	}
	var sections []section
	for s, all := range bySetting {
		slices.SortFunc(all, func(a, b *outcome) int {
			return cmp.Or(cmp.Compare(position(a.workload), position(b.workload)), cmp.Compare(a.workload, b.workload),
				cmp.Compare(slices.Index(allPeers, a.peer), slices.Index(allPeers, b.peer)))
		})
		sections = append(sections, section{s, all})
	}
	slices.SortFunc(sections, func(a, b section) int {
		return cmp.Or(cmp.Compare(b.Scale, a.Scale), cmp.Compare(a.Servers, b.Servers),
			cmp.Compare((a.Delay-network).Abs(), (b.Delay-network).Abs()), cmp.Compare(a.Delay, b.Delay))
	})
	return sections
}

// outcome is how one side did on one workload.
type outcome struct {
	workload string
	peer     peer
	rounds   []trial.Result
	err      error
}

type outcomes []*outcome

// find returns an empty outcome for a side that did not run.
func (all outcomes) find(workload string, p peer) *outcome {
	for _, o := range all {
		if o.workload == workload && o.peer == p {
			return o
		}
	}
	return new(outcome)
}

func (all outcomes) with(r record) outcomes {
	o := all.find(r.Workload, r.Peer)
	if o.workload == "" {
		o.workload, o.peer = r.Workload, r.Peer
		all = append(all, o)
	}
	if r.Error != "" {
		o.err = errors.New(r.Error)
	} else {
		o.rounds = append(o.rounds, r.Result)
	}
	return all
}

func (o *outcome) sorted(m metric) []float64 {
	var values []float64
	for _, round := range o.rounds {
		values = append(values, m.of(round))
	}
	slices.Sort(values)
	return values
}

// median has no value for a side that failed or did not run, nor for a cost that it did not note.
func (o *outcome) median(m metric) (float64, bool) {
	values := o.sorted(m)
	if o.err != nil || len(values) == 0 {
		return 0, false
	}
	value := (values[len(values)/2] + values[(len(values)-1)/2]) / 2
	return value, value > 0 || !m.lessIsBetter
}

func ourFailures(records []record) (err error) {
	for _, r := range records {
		if r.Peer == ours && r.Error != "" {
			err = errors.Join(err, fmt.Errorf("%s: %s", r.Workload, r.Error))
		}
	}
	return err
}
