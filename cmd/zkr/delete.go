package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/subtree"
)

func (a *app) deleteCommand() *cobra.Command {
	var recursive, force bool
	var dry dryRun
	var version *int32
	command := a.command(spec{
		use: "delete PATH", aliases: []string{"rm"}, short: "Delete a node",
		long: "With --recursive it checks first, and deletes nothing if a branch is protected\nor a live session has a node there.",
	}, func(ctx context.Context, path string, _ []string) (err error) {
		switch {
		case recursive && *version != zkrecipes.AnyVersion:
			return usagef("--version is for one node, not for --recursive")
		case recursive:
			err = a.deleteTree(ctx, path, force, dry)
		case bool(dry):
			err = a.commit(ctx, dry, zkrecipes.DeleteOp(path, *version))
		default:
			err = a.client.Delete(ctx, path, *version)
		}
		if force {
			return ignoring(err, zkrecipes.ErrNoNode)
		}
		return err
	})
	addRecursiveFlag(command, &recursive, "delete all below it too")
	command.Flags().BoolVarP(&force, "force", "f", false, "succeed if there is no such node, and delete the nodes of live sessions too")
	version = versionFlag(command, "the data")
	return dry.addFlag(command)
}

func (a *app) deleteTree(ctx context.Context, root string, force bool, dry dryRun) error {
	if a.inShell && root != "/" && subtree.Within(a.dir, root) {
		return usagef("the shell is in %s; cd out of it first", root)
	}
	err := a.changeMany(dry, "delete", "deleted", func(checked, each func(string)) error {
		_, err := subtree.Delete(ctx, a.client, root, subtree.DeleteOptions{DryRun: bool(dry), Ephemerals: force, Checked: checked, Each: each})
		return err
	})
	if errors.Is(err, subtree.ErrInUse) {
		return fmt.Errorf("%w\n\"zkr inspect\" shows who. --force deletes their nodes too, and ends what they hold", err)
	}
	return err
}
