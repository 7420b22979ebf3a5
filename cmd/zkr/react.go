package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"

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
func (r *reaction) handler(a *app, path string, argv []string) (handle func(update) error, err error) {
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
			if err := replaceFile(r.output, u.data); err != nil {
				return fmt.Errorf("--output: %w", err)
			}
		}
		if job == nil {
			return nil
		}
		job.stdin = bytes.NewReader(u.data)
		err := job.runFree()
		if status, failed := errors.AsType[commandExit](err); failed && r.most != 1 {
			a.notef("%s: %v; still watching", argv[0], status)
			return nil
		}
		return err
	}, err
}

// replaceFile keeps a file's permissions. A new one is private, as the node may be.
func replaceFile(name string, data []byte) error {
	if target, err := filepath.EvalSymlinks(name); err == nil {
		name = target
	}
	// The rename would put a file in the place of a device or a link.
	if info, err := os.Lstat(name); err == nil && !info.Mode().IsRegular() {
		return usagef("%s is not a regular file", name)
	}
	return maybe.WriteFile(name, data, 0o600)
}
