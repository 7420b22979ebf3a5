package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/subtree"
)

type findFlags struct {
	name            string
	ephemeral, long bool
	larger          int32
	older, newer    time.Duration
	depth           uint16
}

func (f findFlags) needStat() bool {
	return f.ephemeral || f.larger >= 0 || f.older != 0 || f.newer != 0
}

func (f findFlags) match(node subtree.Node) bool {
	named, _ := path.Match(f.name, path.Base(node.Path))
	if !named && f.name != "*" { // no pattern matches the root's slash
		return false
	}
	age := time.Since(time.UnixMilli(node.Stat.Mtime))
	return !f.needStat() || node.Stat != zkrecipes.Stat{} &&
		(!f.ephemeral || node.Stat.EphemeralOwner != 0) && node.Stat.DataLength > f.larger &&
		(f.older == 0 || age > f.older) && (f.newer == 0 || age < f.newer)
}

func (a *app) findCommand() *cobra.Command {
	var f findFlags
	command := a.command(spec{use: "find [PATH]", short: "Print the nodes that meet all the conditions", args: cobra.MaximumNArgs(1), path: reads},
		func(ctx context.Context, root string, _ []string) error {
			if _, err := path.Match(f.name, ""); err != nil || f.name == "" || strings.Contains(f.name, "/") {
				return usagef("--name takes a pattern for the last name of a path, such as 'lock-*'")
			}
			options := subtree.WalkOptions{Stat: f.long || f.needStat(), Prune: toDepth(cmp.Or(int(f.depth), anyDepth))}
			return a.walk(ctx, root, options, func(node subtree.Node) error {
				switch {
				case !f.match(node):
					return nil
				case f.long:
					return a.printLong(node, node.Path)
				}
				return a.printPath(node.Path)
			})
		})
	flags := command.Flags()
	flags.StringVar(&f.name, "name", "*", "its last name matches this `glob`")
	flags.BoolVar(&f.ephemeral, "ephemeral", false, "it belongs to a session")
	flags.Int32Var(&f.larger, "larger", -1, "it has more than this many `bytes`")
	flags.DurationVar(&f.older, "older", 0, "its data has not changed for this long")
	flags.DurationVar(&f.newer, "newer", 0, "its data has changed within this time")
	flags.Uint16VarP(&f.depth, "depth", "d", 0, "search this many `levels` only")
	flags.BoolVarP(&f.long, "long", "l", false, `print as "ls -l" does`)
	return command
}

func (a *app) printPath(path string) error {
	return a.result(map[string]string{"path": path}, oneLine(path))
}

func (a *app) grepCommand() *cobra.Command {
	var ignoreCase, fixed, pathsOnly bool
	command := a.command(spec{
		use: "grep PATTERN [PATH]", short: "Print the lines of data that match, at and below a node", args: cobra.RangeArgs(1, 2), path: reads, pathAt: 1,
		long: "PATTERN is a regular expression. The exit code is 1 if nothing matches.",
	}, func(ctx context.Context, root string, args []string) error {
		expression := args[0]
		if fixed {
			expression = regexp.QuoteMeta(expression)
		}
		if ignoreCase {
			expression = "(?i)" + expression
		}
		pattern, err := regexp.Compile(expression)
		if err != nil {
			return usagef("%w", err)
		}
		var outcome error = commandExit(exitFailed)
		err = a.walk(ctx, root, subtree.WalkOptions{Data: true}, func(node subtree.Node) error {
			number := 0
			for line := range bytes.Lines(searchable(node.Data)) {
				number++
				line = bytes.TrimRight(line, "\r\n")
				if !pattern.Match(line) {
					continue
				}
				outcome = nil
				if pathsOnly {
					return a.printPath(node.Path)
				}
				view := struct {
					Path string `json:"path"`
					Line int    `json:"line"`
					content
				}{node.Path, number, contentOf(line)}
				if err := a.result(view, oneLine(node.Path)+":"+escape(string(line), "\t")); err != nil {
					return err
				}
			}
			return nil
		})
		return cmp.Or(err, outcome)
	})
	command.Flags().BoolVarP(&ignoreCase, "ignore-case", "i", false, "match either case")
	command.Flags().BoolVarP(&fixed, "fixed-strings", "F", false, "take PATTERN as plain text")
	command.Flags().BoolVarP(&pathsOnly, "paths", "l", false, "print only the paths")
	addRecursiveFlag(command, new(bool), "it always is")
	command.Flags().Lookup("recursive").Hidden = true
	return command
}

// searchable decodes data that was stored from a file with a byte-order mark.
func searchable(data []byte) []byte {
	if len(data) < 2 || data[0] < 0xef {
		return data
	}
	return plainText(data)
}

type usage struct {
	Path  string `json:"path"`
	Nodes int64  `json:"nodes"`
	Bytes int64  `json:"bytes"`
}

func (a *app) duCommand() *cobra.Command {
	var depth uint16
	command := a.command(spec{use: "du [PATH]", short: "Count the bytes and nodes below each child, and in all", args: cobra.MaximumNArgs(1), path: reads},
		func(ctx context.Context, root string, _ []string) error {
			var open []usage // by depth
			closeFrom := func(depth int) (err error) {
				for ; len(open) > depth && err == nil; open = open[:len(open)-1] {
					u := open[len(open)-1]
					err = a.result(u, fmt.Sprintf("%12d B %9d nodes  %s", u.Bytes, u.Nodes, oneLine(u.Path)))
				}
				return err
			}
			err := a.walk(ctx, root, subtree.WalkOptions{Stat: true}, func(node subtree.Node) error {
				err := closeFrom(node.Depth)
				if node.Depth <= int(depth) {
					open = append(open, usage{Path: node.Path})
				}
				for i := range open {
					open[i].Nodes++
					open[i].Bytes += int64(node.Stat.DataLength)
				}
				return err
			})
			if ignoring(err, zkrecipes.ErrNoAuth) != nil {
				return err
			}
			return cmp.Or(closeFrom(0), err)
		})
	command.Flags().Uint16VarP(&depth, "depth", "d", 1, "show this many `levels`; 0 is the total alone")
	return command
}
