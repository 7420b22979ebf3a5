package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/subtree"
)

func (a *app) exportCommand() *cobra.Command {
	var noACLs bool
	command := a.command(spec{
		use: "export PATH", short: "Write a node and all below it to standard output", path: reads,
		long: "Data, ACLs and counters are kept. Ephemeral nodes and /zookeeper are left out.",
	}, func(ctx context.Context, path string, _ []string) error {
		progress := a.progress("exported")
		defer progress.done()
		done, err := subtree.Export(ctx, a.client, path, a.stdout, subtree.ExportOptions{NoACLs: noACLs, Each: func(string) { progress.add(1) }})
		if err == nil {
			a.noteChanges(done)
		}
		return err
	})
	command.Flags().BoolVar(&noACLs, "no-acls", false, "leave the ACLs out")
	return command
}

func (a *app) noteChanges(done subtree.Exported) {
	if done.Changed > 0 {
		a.notef("%d of the %d nodes changed while they were read, so the result may mix older and newer states", done.Changed, done.Nodes)
	}
}

// restoreFlags are those that import and copy share.
type restoreFlags struct {
	subtree.ImportOptions
	dry dryRun
}

const restoreHelp = `The target must be missing or empty. All is checked before anything is written.
Versions and sequence numbers are carried over, so that ids and positions go on
from where they were.`

func (f *restoreFlags) addFlags(command *cobra.Command) *cobra.Command {
	flags := command.Flags()
	flags.BoolVar(&f.NoACLs, "no-acls", false, "give every node the default ACL, or that of --acl")
	flags.Uint32Var(&f.MaxReplay, "max-replay", subtree.DefaultMaxReplay, "the most writes to spend on raising one counter")
	flags.BoolVar(&f.ResetCounters, "reset-counters", false, "let a counter that needs more start over")
	flags.BoolVar(&f.ResetTokens, "reset-tokens", false, "accept that fencing tokens start lower on this ensemble")
	return f.dry.addFlag(command)
}

func (a *app) restore(f restoreFlags, write func(subtree.ImportOptions) (subtree.Imported, error)) error {
	var done subtree.Imported
	err := a.changeMany(f.dry, "create", "imported", func(checked, each func(string)) (err error) {
		f.DryRun, f.Checked, f.Each = bool(f.dry), checked, each
		done, err = write(f.ImportOptions)
		return err
	})
	switch {
	case errors.Is(err, subtree.ErrTokens):
		return fmt.Errorf("%w\nIf no other system remembers the tokens of the old locks and elections, add --reset-tokens", err)
	case errors.Is(err, subtree.ErrCounter):
		return fmt.Errorf("%w\nRaise --max-replay, or add --reset-counters if nothing is drawn from it", err)
	case err != nil:
		return err
	}
	if done.Reset > 0 {
		a.notef("%d counters start over", done.Reset)
	}
	if done.Revisions > 0 {
		a.notef("%d values in the histories of configs are left out, as they would pass for newer than later ones", done.Revisions)
	}
	a.notef("%d nodes as of %s; any id, position or tick that the source gave out since will be given out again", done.Nodes, done.Time.Format(time.RFC3339))
	return nil
}

func (a *app) importCommand() *cobra.Command {
	var f restoreFlags
	var source payload
	command := a.command(spec{use: "import PATH", short: "Create the nodes of an export", long: restoreHelp},
		func(ctx context.Context, path string, _ []string) error {
			return source.stream(ctx, a.stdin, func(file io.Reader) error {
				return a.restore(f, func(options subtree.ImportOptions) (subtree.Imported, error) {
					return subtree.Import(ctx, a.client, path, file, options)
				})
			})
		})
	return source.addFlag(f.addFlags(command))
}

func (a *app) copyCommand() *cobra.Command {
	var f restoreFlags
	var other otherEnsemble
	command := a.command(spec{
		use: "copy PATH TARGET", aliases: []string{"cp"}, short: "Copy a node and all below it, also to another ensemble", long: restoreHelp, args: cobra.ExactArgs(2),
	}, func(ctx context.Context, source string, args []string) error {
		target, err := a.parsePath(args[0], changes)
		if err != nil {
			return err
		}
		return other.use(a, func(to *zkrecipes.Client) error {
			return a.restore(f, func(options subtree.ImportOptions) (subtree.Imported, error) {
				progress := a.progress("read")
				reading := subtree.ExportOptions{NoACLs: f.NoACLs, Each: func(string) { progress.add(1) }}
				exported, imported, err := subtree.Copy(ctx, a.client, source, to, target, reading, options)
				a.noteChanges(exported)
				return imported, err
			})
		})
	})
	return other.addFlag(f.addFlags(command))
}

// otherEnsemble is the --to of a command that has two subtrees.
type otherEnsemble struct {
	servers string
	command *cobra.Command
}

func (o *otherEnsemble) addFlag(command *cobra.Command) *cobra.Command {
	command.Flags().StringVar(&o.servers, "to", "", "`host:port` list of the second path's ensemble, which gets the same credentials")
	o.command = command
	return command
}

func (o *otherEnsemble) use(a *app, work func(*zkrecipes.Client) error) error {
	if !o.command.Flags().Changed("to") {
		return work(a.client)
	}
	second := a.server
	second.servers = o.servers
	client, err := second.open(false)
	if err != nil {
		return fmt.Errorf("--to: %w", err)
	}
	return cmp.Or(work(client), client.Close())
}
