package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/subtree"
)

const anyDepth = math.MaxInt

func toDepth(depth int) func(subtree.Node) bool {
	return func(node subtree.Node) bool { return node.Depth >= depth }
}

// walk visits root and all below it, also the nodes that it may not read, of
// which it knows only the path. It then fails for the first of those.
func (a *app) walk(ctx context.Context, root string, options subtree.WalkOptions, visit func(subtree.Node) error) error {
	progress := a.progress("read")
	defer progress.done()
	var denied error
	var unreadable int
	err := a.buffered(func() error {
		for node, err := range subtree.Walk(ctx, a.client, root, options) {
			if errors.Is(err, zkrecipes.ErrNoAuth) {
				unreadable++
				denied = cmp.Or(denied, err)
			} else if err != nil {
				return err
			}
			if err := visit(node); err != nil {
				return err
			}
			progress.add(1)
		}
		return nil
	})
	if err == nil && unreadable > 1 {
		return fmt.Errorf("%d nodes could not be read; the first: %w", unreadable, denied)
	}
	return cmp.Or(err, denied)
}

// buffered saves a write for each line of long output that goes to a file or a pipe.
func (o *output) buffered(print func() error) error {
	if !o.exact {
		return print()
	}
	direct := o.stdout
	buffer := bufio.NewWriterSize(direct, 64<<10)
	o.stdout = buffer
	err := print()
	o.stdout = direct
	return cmp.Or(err, buffer.Flush())
}

// dryRun is the --dry-run of a command that changes many nodes.
type dryRun bool

func (d *dryRun) addFlag(command *cobra.Command) *cobra.Command {
	command.Flags().BoolVar((*bool)(d), "dry-run", false, "check, print what would be done, and change nothing")
	return command
}

// changeMany gives change the functions to call as it checks a node and as it
// changes one. They count progress, or in a dry run print the node.
func (a *app) changeMany(dry dryRun, action, done string, change func(checked, each func(path string)) error) error {
	if dry {
		return a.buffered(func() error {
			return change(func(path string) { _ = a.action(action, path) }, nil)
		})
	}
	checking, changing := a.progress("checked"), a.progress(done)
	defer changing.done()
	return change(func(string) {
		checking.add(1)
		changing.shown = checking.shown
	}, func(string) { changing.add(1) })
}

func (o *output) action(action, path string) error {
	return o.result(map[string]string{"action": action, "path": path}, action+" "+oneLine(path))
}
