package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/zkrecipes/zkrecipes"
)

func versionFlag(command *cobra.Command, what string) *int32 {
	return command.Flags().Int32P("version", "v", zkrecipes.AnyVersion, "fail unless "+what+" has this version")
}

// createFlags say what kind of node to create.
type createFlags struct {
	parents, sequential, ephemeral, container bool
	ttl                                       time.Duration
}

func (f *createFlags) addTo(flags *pflag.FlagSet) {
	flags.BoolVarP(&f.parents, "parents", "p", false, "create missing parents too")
	flags.BoolVar(&f.sequential, "sequential", false, "append a rising number to the name")
	flags.BoolVarP(&f.ephemeral, "ephemeral", "e", false, "delete the node when the shell's session ends")
	flags.BoolVarP(&f.container, "container", "c", false, "let the server delete the node once its last child is gone")
	flags.DurationVar(&f.ttl, "ttl", 0, "let the server delete the node once it is childless and this long unchanged")
}

// pathUse lets /dir/ stand for children that have a number and no name.
func (f *createFlags) pathUse() pathUse {
	if f.sequential {
		return prefix
	}
	return changes
}

func (f *createFlags) options(inShell bool) ([]zkrecipes.CreateOption, error) {
	mode := zkrecipes.Persistent
	switch {
	case f.ephemeral && !inShell:
		return nil, usagef(`an ephemeral node would end with this command; use "zkr shell" or "zkr group join"`)
	case f.container && (f.ephemeral || f.sequential):
		return nil, usagef("a container cannot be ephemeral or sequential")
	case f.container:
		mode = zkrecipes.Container
	case f.ephemeral && f.sequential:
		mode = zkrecipes.EphemeralSequential
	case f.ephemeral:
		mode = zkrecipes.Ephemeral
	case f.sequential:
		mode = zkrecipes.PersistentSequential
	}
	options := []zkrecipes.CreateOption{zkrecipes.WithMode(mode)}
	if f.parents {
		options = append(options, zkrecipes.WithParents())
	}
	if f.ttl != 0 {
		options = append(options, zkrecipes.WithTTL(f.ttl))
	}
	return options, nil
}

func (a *app) createCommand() *cobra.Command {
	data := payload{optional: true}
	var kind createFlags
	var aclText string
	command := a.command(spec{use: "create PATH [DATA]", short: "Create a node and print its path", args: cobra.RangeArgs(1, 2), path: prefix},
		func(ctx context.Context, path string, args []string) error {
			path, err := a.parsePath(path, kind.pathUse())
			if err != nil {
				return err
			}
			options, err := kind.options(a.inShell)
			if err != nil {
				return err
			}
			body, err := data.read(ctx, a.stdin, args)
			if err != nil {
				return err
			}
			if aclText != "" {
				acl, err := zkrecipes.ParseACL(aclText)
				if err != nil {
					return err
				}
				options = append(options, zkrecipes.WithNodeACL(acl...))
			}
			created, err := a.client.Create(ctx, path, body, options...)
			if err != nil {
				return err
			}
			return a.printPath(created)
		})
	kind.addTo(command.Flags())
	if a.inShell { // elsewhere it is a flag of the connection
		command.Flags().StringVar(&aclText, "acl", "", "`scheme:id:perms` list for the node")
	}
	return data.addFlag(command)
}

func (a *app) setCommand() *cobra.Command {
	var data payload
	var version *int32
	command := a.command(spec{use: "set PATH [DATA]", short: "Replace a node's data", args: cobra.RangeArgs(1, 2)},
		func(ctx context.Context, path string, args []string) error {
			body, err := data.read(ctx, a.stdin, args)
			if err != nil {
				return err
			}
			stat, err := a.client.Set(ctx, path, body, *version)
			if err != nil {
				return err
			}
			return a.result(viewStat(stat), "")
		})
	version = versionFlag(command, "the data")
	return data.addFlag(command)
}
