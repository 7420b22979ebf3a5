package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/group"
	"github.com/zkrecipes/zkrecipes/subtree"
)

// A live view reads a whole tree, so it rests at least this long between two readings.
const inspectRest = 500 * time.Millisecond

// finding is one recipe's state. Its view is a struct that embeds a heading.
type finding struct {
	view any
	text string
}

type heading struct {
	Path string `json:"path"`
	Kind string `json:"kind"`
}

// inspector recognises one kind of recipe.
type inspector struct {
	// suspects tells from the walk alone whether inspect is worth its reads.
	suspects func(dir subtree.Node, hasEphemerals bool) bool
	// inspect returns nil if the node is not of this kind after all.
	inspect func(*inspection, context.Context, subtree.Node) (*finding, error)
	// ownsTree says that what lies below is the recipe's own.
	ownsTree bool
}

func hasChild(name string) func(subtree.Node, bool) bool {
	return func(dir subtree.Node, _ bool) bool {
		_, found := slices.BinarySearch(dir.Children, name)
		return found
	}
}

func hasEphemerals(_ subtree.Node, has bool) bool { return has }

// The first to recognise a node describes it.
var inspectors = []inspector{
	{hasChild(subtree.IncompleteName), (*inspection).incomplete, true},
	{hasChild("items"), (*inspection).queue, true},
	{hasChild("messages"), (*inspection).topic, true},
	{hasChild("transactions"), (*inspection).transactions, true},
	{hasChild("state"), (*inspection).cron, false},
	{hasChild("plan"), (*inspection).partition, true},
	{hasChild("marks"), (*inspection).snowflake, true},
	{hasChild(historyName), (*inspection).config, false},
	{hasEphemerals, (*inspection).slots, false},
	{hasEphemerals, (*inspection).line, false},
	{hasLimit, (*inspection).idleSemaphore, false},
	{hasEphemerals, (*inspection).members, false},
	{mayBeNumber, (*inspection).number, false},
}

func (a *app) inspectCommand() *cobra.Command {
	var live bool
	var most limit
	command := a.command(spec{
		use: "inspect [PATH]", short: "Show the locks, elections, groups, queues and other recipes at and below a node",
		args: cobra.MaximumNArgs(1), path: reads, waitsIf: &live,
	}, func(ctx context.Context, root string, _ []string) error {
		if live {
			return a.inspectLive(ctx, root, most)
		}
		found, err := a.inspect(ctx, root)
		return cmp.Or(a.printFindings(found), err)
	})
	command.Flags().BoolVarP(&live, "watch", "w", false, "print it again after each change")
	return most.addFlag(command, 0)
}

func (a *app) printFindings(found []finding) (err error) {
	for _, f := range found {
		err = cmp.Or(err, a.result(f.view, f.text))
	}
	return err
}

func (a *app) inspectLive(ctx context.Context, root string, most limit) error {
	var shown string
	var printed limit
	watcher := zkrecipes.NewWatcher()
	defer watcher.Close()
	for reset := true; ; {
		if reset {
			if err := a.watchTree(ctx, root, watcher); err != nil {
				return err
			}
		}
		began := time.Now()
		found, err := a.inspect(ctx, root)
		if errors.Is(err, zkrecipes.ErrNoNode) { // as a lock's directory is, between holders
			found = []finding{{heading{root, "missing"}, oneLine(root) + ": " + missing}}
		} else if ignoring(err, zkrecipes.ErrNoAuth) != nil {
			return err
		}
		if state := fingerprint(found); state != shown {
			shown = state
			a.notef("%s", began.Format(time.RFC3339))
			if errors.Is(err, zkrecipes.ErrNoAuth) {
				a.notef("%v", err)
			}
			printed++
			if err := a.printFindings(found); err != nil || printed == most {
				return err
			}
		}
		select {
		case <-time.After(max(inspectRest, 4*time.Since(began))):
		case <-ctx.Done():
		}
		select {
		case <-watcher.Ready():
		case <-ctx.Done():
			return ctx.Err()
		}
		_, reset = watcher.Take()
	}
}

// fingerprint leaves out the text, whose ages change by themselves.
func fingerprint(found []finding) string {
	var state strings.Builder
	for _, f := range found {
		_ = json.NewEncoder(&state).Encode(f.view)
	}
	return state.String()
}

// The segments of a queue or topic hold most of its nodes, and its inspector counts them faster.
var segmentName = regexp.MustCompile(`/(items|dead|messages|items/priority_-?\d+)/\d{12}$|/items/delayed/\d+$`)

// inspect returns what it found also with an error, as some nodes may be unreadable.
func (a *app) inspect(ctx context.Context, root string) ([]finding, error) {
	var top subtree.Node
	var suspects []subtree.Node
	busy := map[string]bool{} // directories with ephemeral children
	var open []subtree.Node   // by depth
	closeFrom := func(depth int) {
		for ; len(open) > depth; open = open[:len(open)-1] {
			dir := open[len(open)-1]
			if slices.ContainsFunc(inspectors, func(kind inspector) bool { return kind.suspects(dir, busy[dir.Path]) }) {
				suspects = append(suspects, dir)
			}
		}
	}
	prune := func(node subtree.Node) bool { return subtree.IsSystem(node) || segmentName.MatchString(node.Path) }
	walkErr := a.walk(ctx, root, subtree.WalkOptions{Stat: true, Prune: prune}, func(node subtree.Node) error {
		closeFrom(node.Depth)
		open = append(open, node)
		if node.Depth == 0 {
			top = node
		} else if node.Stat.EphemeralOwner != 0 {
			busy[path.Dir(node.Path)] = true
		}
		return nil
	})
	if ignoring(walkErr, zkrecipes.ErrNoAuth) != nil {
		return nil, walkErr
	}
	closeFrom(0)
	slices.SortFunc(suspects, func(a, b subtree.Node) int { return subtree.Compare(a.Path, b.Path) })
	found, err := newInspection(ctx, a).describe(ctx, suspects, busy)
	err = cmp.Or(err, walkErr)
	if err != nil || len(found) > 0 {
		return found, err
	}
	view := struct {
		heading
		Stat statView `json:"stat"`
	}{heading{root, "node"}, viewStat(top.Stat)}
	return []finding{{view, fmt.Sprintf("%s: nobody holds or waits, here or below; %d children, %d bytes", oneLine(root), len(top.Children), top.Stat.DataLength)}}, nil
}

// describe inspects many suspects at once, so that their reads share round trips.
func (in *inspection) describe(ctx context.Context, suspects []subtree.Node, busy map[string]bool) (found []finding, err error) {
	type verdict struct {
		*finding
		ownsTree bool
		err      error
	}
	verdicts := make([]verdict, len(suspects))
	var work errgroup.Group
	work.SetLimit(64)
	for i, dir := range suspects {
		work.Go(func() error {
			v := &verdicts[i]
			for _, kind := range inspectors {
				if v.finding == nil && v.err == nil && kind.suspects(dir, busy[dir.Path]) {
					v.finding, v.err = kind.inspect(in, ctx, dir)
					v.ownsTree = kind.ownsTree
				}
			}
			return nil
		})
	}
	_ = work.Wait()
	owned := ""
	for i, v := range verdicts {
		if owned != "" && subtree.Within(suspects[i].Path, owned) {
			continue
		}
		err = cmp.Or(err, ignoring(v.err, zkrecipes.ErrNoNode))
		if v.finding == nil || ignoring(v.err, group.ErrIncomplete) != nil {
			continue
		}
		found = append(found, *v.finding)
		if v.ownsTree {
			owned = suspects[i].Path
		}
	}
	return found, err
}
