package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/google/renameio/v2/maybe"
	"github.com/spf13/cobra"
)

const reactionHelp = `With --output or a COMMAND, nothing is printed. COMMAND runs at the start and after
each change, one run at a time and after the file is written. It gets the value
on standard input and the path in $ZKR_PATH. While the node is missing, the file
keeps the last value and COMMAND does not run.`

// reaction is what a watch does with each value, in place of printing it.
type reaction struct {
	most   limit
	output string
}

func (r *reaction) addFlags(command *cobra.Command) *cobra.Command {
	command.Flags().StringVarP(&r.output, "output", "o", "", "keep the value in this `file`, which is replaced atomically")
	return r.most.addFlag(command, 0)
}

// handler returns the function that takes each update.
func (r *reaction) handler(ctx context.Context, a *app, path string, argv []string) (handle func(update) error, err error) {
	if r.output == "" && len(argv) == 0 {
		return a.print, nil
	}
	var job *job
	if len(argv) > 0 {
		job, err = a.newJob(path, argv)
	}
	return func(u update) error {
		if u.missing {
			a.notef("%s does not exist; waiting for it", path)
			return errSkipped
		}
		if r.output != "" {
			// An existing file keeps its permissions. A new one is private, as the node may be.
			if err := maybe.WriteFile(r.output, u.data, 0o600); err != nil {
				return fmt.Errorf("--output: %w", err)
			}
		}
		if job == nil {
			return nil
		}
		job.stdin = bytes.NewReader(u.data)
		err := job.run(ctx, context.Background())
		if status, failed := errors.AsType[commandExit](err); failed && r.most != 1 {
			a.notef("%s: %v; still watching", argv[0], status)
			return nil
		}
		return err
	}, err
}
