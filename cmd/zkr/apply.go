package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/subtree"
)

func (a *app) applyCommand() *cobra.Command {
	var prune, text bool
	var dry dryRun
	command := a.command(spec{
		use: "apply DIR PATH", short: "Make a subtree match a directory of files, in one transaction", args: cobra.ExactArgs(2), pathAt: 1,
		long: "Each file is a node's data. The data of directories, ACLs, ephemeral nodes and\nnames that start with a dot are left alone.",
	}, func(ctx context.Context, path string, args []string) error {
		if info, err := os.Stat(args[0]); err != nil || !info.IsDir() {
			return usagef("%q is not a directory", args[0])
		}
		files := subtree.FromFiles(os.DirFS(args[0]))
		if text {
			files = asPlainText(files)
		}
		ops, err := subtree.Plan(ctx, a.client, path, files)
		if err != nil || len(ops) == 0 {
			return err
		}
		if ops[0].Kind == zkrecipes.OpDelete && !prune {
			return codedError{fmt.Errorf("nothing was changed: %s has no file for %s\n--prune deletes such nodes, and with --dry-run lists them", args[0], ops[0].Path), exitConflict}
		}
		return a.commit(ctx, dry, ops...)
	})
	command.Flags().BoolVar(&prune, "prune", false, "delete the nodes that have no file")
	command.Flags().BoolVar(&text, "text", false, "store every file as UTF-8 with Unix line ends, however it was saved")
	return dry.addFlag(command)
}

func asPlainText(files subtree.Source) subtree.Source {
	return func(yield func(subtree.Record, error) bool) {
		for file, err := range files {
			file.Data = plainText(file.Data)
			if bad := checkConfig(file.Data, false); bad != nil {
				err = usagef("%s: %w", file.Path[1:], bad)
			}
			if !yield(file, err) || err != nil {
				return
			}
		}
	}
}
