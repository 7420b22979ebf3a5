package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/subtree"
)

func (a *app) lsCommand() *cobra.Command {
	var recursive, long bool
	command := a.command(spec{use: "ls [PATH]", short: "List a node's children", args: cobra.MaximumNArgs(1), path: reads},
		func(ctx context.Context, dir string, _ []string) error {
			switch {
			case long:
				return a.listLong(ctx, dir, recursive)
			case recursive:
				return a.printTree(ctx, dir, anyDepth, func(node subtree.Node) string { return node.Path })
			}
			names, err := a.client.Children(ctx, dir)
			if err != nil {
				return err
			}
			return a.result(append([]string{}, names...), lines(names))
		})
	command.Flags().BoolVarP(&long, "long", "l", false, "show kind, version, children, bytes and time of change")
	addRecursiveFlag(command, &recursive, "list the full paths of the node and all below it")
	return command
}

func addRecursiveFlag(command *cobra.Command, recursive *bool, usage string) {
	command.Flags().BoolVarP(recursive, "recursive", "r", false, usage)
	command.Flags().BoolVarP(recursive, "R", "R", false, "as in zkCli and ls")
	command.Flags().Lookup("R").Hidden = true
}

func (a *app) listLong(ctx context.Context, dir string, recursive bool) error {
	options := subtree.WalkOptions{Stat: true}
	if !recursive {
		options.Prune = toDepth(1)
	}
	return a.walk(ctx, dir, options, func(node subtree.Node) error {
		switch {
		case recursive:
			return a.printLong(node, node.Path)
		case node.Depth > 0:
			return a.printLong(node, path.Base(node.Path))
		}
		return nil
	})
}

// printLong has columns of fixed width, so that a long listing can stream.
func (a *app) printLong(node subtree.Node, name string) error {
	stat, kind := node.Stat, "persistent"
	if stat.EphemeralOwner != 0 {
		kind = "ephemeral"
	}
	view := struct {
		Path string    `json:"path"`
		Stat *statView `json:"stat,omitempty"`
	}{Path: node.Path}
	if stat == (zkrecipes.Stat{}) && !subtree.Within(node.Path, "/zookeeper") && node.Path != "/" {
		return a.result(view, fmt.Sprintf("%-62s %s", "unreadable", oneLine(name)))
	}
	view.Stat = new(viewStat(stat))
	return a.result(view, fmt.Sprintf("%-10s %7s %7d children %7d B %s %s", kind, fmt.Sprint("v", stat.Version),
		stat.NumChildren, stat.DataLength, view.Stat.Modified.Format(time.RFC3339), oneLine(name)))
}

func (a *app) treeCommand() *cobra.Command {
	var depth uint16
	command := a.command(spec{use: "tree [PATH]", short: "Show a node and all below it", args: cobra.MaximumNArgs(1), path: reads},
		func(ctx context.Context, root string, _ []string) error {
			return a.printTree(ctx, root, cmp.Or(int(depth), anyDepth), func(node subtree.Node) string {
				if node.Depth == 0 {
					return node.Path
				}
				return strings.Repeat("  ", node.Depth) + path.Base(node.Path)
			})
		})
	command.Flags().Uint16VarP(&depth, "depth", "d", 0, "show this many `levels` only")
	return command
}

func (a *app) printTree(ctx context.Context, root string, depth int, render func(subtree.Node) string) error {
	var paths []string // JSON has them in one list
	err := a.walk(ctx, root, subtree.WalkOptions{Prune: toDepth(depth)}, func(node subtree.Node) error {
		if a.json {
			paths = append(paths, node.Path)
			return nil
		}
		return a.result(nil, oneLine(render(node)))
	})
	if a.json && ignoring(err, zkrecipes.ErrNoAuth) == nil {
		return errors.Join(a.result(paths, ""), err)
	}
	return err
}
