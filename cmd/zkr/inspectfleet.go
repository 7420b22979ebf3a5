package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/cron"
	"github.com/zkrecipes/zkrecipes/lock"
	"github.com/zkrecipes/zkrecipes/partition"
	"github.com/zkrecipes/zkrecipes/slot"
	"github.com/zkrecipes/zkrecipes/subtree"
)

func (in *inspection) cron(ctx context.Context, dir subtree.Node) (*finding, error) {
	state, err := cron.Read(ctx, in.client, dir.Path)
	if err != nil {
		return nil, ignoring(err, cron.ErrMismatch) // anybody may name a node "state"
	}
	view := struct {
		heading
		Schedule   string       `json:"schedule"`
		CatchUp    cron.CatchUp `json:"catchUp"`
		Last       cron.Run     `json:"last,omitzero"`
		Unfinished cron.Run     `json:"unfinished,omitzero"`
		Next       time.Time    `json:"next"`
	}{heading{dir.Path, "cron"}, state.Schedule, state.CatchUp, state.Last, state.Unfinished, state.Next}
	listing := newTable("TICK", "ATTEMPT", "STARTED", "OUTCOME")
	add := func(run cron.Run, outcome string) {
		if !run.Tick.IsZero() {
			listing.add(run.Tick.Format(time.RFC3339), fmt.Sprint(run.Attempt), since(run.Started), outcome)
		}
	}
	add(state.Last, cell([]byte(cmp.Or(state.Last.Error, "done"))))
	add(state.Unfinished, "unfinished")
	summary := fmt.Sprintf("cron %q, next tick %s", state.Schedule, state.Next.Format(time.RFC3339))
	return describeAs(view.heading, view, summary, listing.String()), nil
}

type partitionMemberView struct {
	Name      string    `json:"name"`
	Processes int       `json:"processes"`
	Until     time.Time `json:"reservedUntil,omitzero"`
	Holds     []int     `json:"holds"`
	Awaits    []int     `json:"awaits"`
}

func (in *inspection) partition(ctx context.Context, dir subtree.Node) (*finding, error) {
	state, err := partition.Read(ctx, in.client, dir.Path)
	if err != nil {
		return nil, ignoring(err, partition.ErrMismatch)
	}
	holds, awaits, unowned := map[string][]int{}, map[string][]int{}, 0
	for _, part := range state.Parts {
		holds[part.Owner] = append(holds[part.Owner], part.Index)
		if part.Owner != part.Assigned {
			awaits[part.Assigned] = append(awaits[part.Assigned], part.Index)
		}
		if part.Owner == "" {
			unowned++
		}
	}
	view := struct {
		heading
		Parts   int                   `json:"parts"`
		Unowned int                   `json:"unowned"`
		Members []partitionMemberView `json:"members"`
	}{heading{dir.Path, "partition"}, len(state.Parts), unowned, []partitionMemberView{}}
	listing := newTable("MEMBER", "PROCESSES", "HOLDS", "AWAITS")
	for _, m := range state.Members {
		row := partitionMemberView{m.Name, m.Processes, m.Until, append([]int{}, holds[m.Name]...), append([]int{}, awaits[m.Name]...)}
		view.Members = append(view.Members, row)
		listing.add(m.Name, fmt.Sprint(m.Processes), cell(fmt.Append(nil, row.Holds)), cell(fmt.Append(nil, row.Awaits)))
	}
	return describeAs(view.heading, view, fmt.Sprintf("partition: %d parts, %d without an owner", view.Parts, unowned), listing.String()), nil
}

type slotView struct {
	Number  int       `json:"number"`
	Since   time.Time `json:"since"`
	Session hex       `json:"session"`
	Address string    `json:"address,omitempty"`
	Node    string    `json:"node"`
	Asked   bool      `json:"askedToLetGo,omitempty"`
	content
}

func (in *inspection) slotHolders(ctx context.Context, dir subtree.Node) (views []slotView, text string, err error) {
	size := numberIn(dir.Children, slotName)
	if size == 0 {
		return []slotView{}, "", nil
	}
	holders, err := slot.New(in.client, dir.Path, size).Holders(ctx)
	listing := newTable("SLOT", "SINCE", "NODE", "SESSION", "ADDRESS", "ID")
	for _, number := range slices.Sorted(maps.Keys(holders)) {
		c := holders[number]
		row := slotView{number, c.Since, hex(c.Session), in.addresses()[c.Session], c.Node, c.Revoked, contentOf(c.Data)}
		views = append(views, row)
		listing.add(fmt.Sprint(number), since(c.Since), c.Node, row.Session.String(), cmp.Or(row.Address, "-"), holderID(c))
	}
	return views, listing.String(), err
}

func (in *inspection) slots(ctx context.Context, dir subtree.Node) (*finding, error) {
	holders, listing, err := in.slotHolders(ctx, dir)
	if len(holders) == 0 {
		return nil, err
	}
	waiters, err := lock.New(in.client, dir.Path).Contenders(ctx)
	view := struct {
		heading
		Size    int        `json:"size"`
		Holders []slotView `json:"holders"`
		Waiting int        `json:"waiting"`
	}{heading{dir.Path, "slots"}, numberIn(dir.Children, slotName), holders, len(waiters)}
	return describeAs(view.heading, view, fmt.Sprintf("slots: %d of %d taken, %d waiting", len(holders), view.Size, view.Waiting), listing), err
}

func (in *inspection) snowflake(ctx context.Context, dir subtree.Node) (*finding, error) {
	format, _, err := in.client.Get(ctx, path.Join(dir.Path, "marks"))
	if !strings.HasPrefix(string(format), "snowflake ") {
		return nil, err
	}
	holders, listing, err := in.slotHolders(ctx, dir)
	view := struct {
		heading
		Generators []slotView `json:"generators"`
	}{heading{dir.Path, "snowflake"}, holders}
	return describeAs(view.heading, view, fmt.Sprintf("snowflake ids: %d generators", len(holders)), listing), err
}

func hasLimit(dir subtree.Node, _ bool) bool { return numberIn(dir.Children, limitName) > 0 }

func (*inspection) idleSemaphore(_ context.Context, dir subtree.Node) (*finding, error) {
	view := struct {
		heading
		Contenders []contenderView `json:"contenders"`
		Limit      int             `json:"limit"`
	}{heading{dir.Path, "line"}, []contenderView{}, numberIn(dir.Children, limitName)}
	return describeAs(view.heading, view, fmt.Sprint("0 holding, 0 waiting, limit set to ", view.Limit), ""), nil
}

func (in *inspection) config(ctx context.Context, node subtree.Node) (*finding, error) {
	results, err := in.client.Read(ctx, zkrecipes.StatQuery(path.Join(node.Path, historyName)))
	if err != nil {
		return nil, err
	}
	view := struct {
		heading
		Version   int32     `json:"version"`
		Changed   time.Time `json:"changed"`
		Revisions int32     `json:"revisions"`
	}{heading{node.Path, "config"}, node.Stat.Version, time.UnixMilli(node.Stat.Mtime), results[0].Stat.NumChildren}
	return describeAs(view.heading, view, fmt.Sprintf("config: %d revisions, changed %s", view.Revisions, since(view.Changed)), ""), results[0].Err
}
