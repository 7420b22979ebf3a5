package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/spf13/cobra"

	"github.com/zkrecipes/zkrecipes"
)

// limit is the --count of a command that prints a stream.
type limit uint

func (l *limit) addFlag(command *cobra.Command, usual uint) *cobra.Command {
	command.Flags().UintVarP((*uint)(l), "count", "n", usual, "stop after this many; 0 is never")
	return command
}

// update is one value of a stream, ready to print.
type update struct {
	value   any
	text    string
	data    []byte // for a file or a command
	missing bool
	stale   bool
	err     error
}

// errSkipped is a handler's word for an update that does not count.
var errSkipped = errors.New("skipped")

func (a *app) print(u update) error { return a.record(u.value, []byte(u.text)) }

// follow handles a stream until it fails, reaches its limit or ctx ends.
func follow[T any](ctx context.Context, a *app, most limit, handle func(update) error, stream iter.Seq[T], describe func(T) update) error {
	var printed limit
	for item := range stream {
		switch u := describe(item); {
		case ctx.Err() != nil:
		case u.err != nil:
			return u.err
		case u.stale:
			a.notef("the connection is lost; reconnecting")
		default:
			err := handle(u)
			if errors.Is(err, errSkipped) {
				continue
			}
			printed++
			if err != nil || printed == most {
				return err
			}
		}
	}
	return ctx.Err()
}

func (a *app) watchCommand() *cobra.Command {
	var react reaction
	var children, recursive bool
	command := a.command(spec{
		use: "watch PATH [-- COMMAND...]", short: "Print a node's state, and then each change", args: pathAndMaybeCommand, path: reads, waits: true,
		long: "The node need not exist. Quick changes may be merged.\n\n" + reactionHelp,
	}, func(ctx context.Context, path string, argv []string) error {
		handle, err := react.handler(a, path, argv)
		switch {
		case err != nil:
			return err
		case children:
			return follow(ctx, a, react.most, handle, a.client.WatchChildren(ctx, path), describeChildren)
		case recursive:
			return follow(ctx, a, react.most, handle, a.treeEvents(ctx, path), func(u update) update { return u })
		}
		return follow(ctx, a, react.most, handle, a.client.WatchNode(ctx, path), describeNode)
	})
	command.Flags().BoolVarP(&children, "children", "c", false, "watch the names of the children")
	command.Flags().BoolVarP(&recursive, "recursive", "r", false, "print an event for each change at or below the node")
	command.MarkFlagsMutuallyExclusive("children", "recursive")
	react.addFlags(command).MarkFlagsMutuallyExclusive("output", "recursive")
	return command
}

const missing = "missing"

func describeNode(node zkrecipes.NodeState) update {
	view := struct {
		Exists bool `json:"exists"`
		content
		Stat *statView `json:"stat,omitempty"`
	}{Exists: node.Exists}
	text := missing
	if node.Exists {
		view.content, view.Stat = contentOf(node.Data), new(viewStat(node.Stat))
		text = fmt.Sprintf("version %d: %s", node.Stat.Version, oneLine(string(node.Data)))
	}
	return update{value: view, text: text, data: node.Data, missing: !node.Exists, stale: node.Stale, err: node.Err}
}

func describeChildren(dir zkrecipes.ChildrenState) update {
	view := struct {
		Exists   bool     `json:"exists"`
		Children []string `json:"children"`
	}{dir.Exists, append([]string{}, dir.Names...)}
	text := missing
	if dir.Exists {
		text = bracketed(dir.Names)
	}
	return update{value: view, text: text, data: []byte(lines(dir.Names)), missing: !dir.Exists, stale: dir.Stale, err: dir.Err}
}

var eventNames = map[zkrecipes.EventType]string{
	zkrecipes.NodeCreated: "created", zkrecipes.NodeDeleted: "deleted", zkrecipes.NodeDataChanged: "changed",
}

func treeEvent(name, path string) update {
	text := name + " " + oneLine(path)
	return update{value: map[string]string{"event": name, "path": path}, text: text, data: []byte(text + "\n")}
}

// watchTree also reads the root, as the server would keep silent about a node that we may not read.
func (a *app) watchTree(ctx context.Context, root string, watcher *zkrecipes.Watcher) error {
	results, err := a.client.Read(ctx, zkrecipes.TreeQuery(root, watcher), zkrecipes.DataQuery(root))
	for _, result := range results {
		err = cmp.Or(err, ignoring(result.Err, zkrecipes.ErrNoNode))
	}
	return err
}

// treeEvents says "watching" each time that it has set the watch: changes before that were missed.
func (a *app) treeEvents(ctx context.Context, root string) iter.Seq[update] {
	return func(yield func(update) bool) {
		watcher := zkrecipes.NewWatcher()
		defer watcher.Close()
		for reset := true; ; {
			if reset {
				start := treeEvent("watching", root)
				start.err = a.watchTree(ctx, root, watcher)
				if !yield(start) || start.err != nil {
					return
				}
			}
			select {
			case <-watcher.Ready():
			case <-ctx.Done():
				return
			}
			var events []zkrecipes.Event
			events, reset = watcher.Take()
			for _, event := range events {
				if name, known := eventNames[event.Type]; known && !yield(treeEvent(name, event.Path)) {
					return
				}
			}
		}
	}
}
