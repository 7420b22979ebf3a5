package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
)

const (
	itemsPerBatch = 500
	bytesPerBatch = 256 << 10
)

type sender func(ctx context.Context, items ...[]byte) error

// sendCommand returns a command that sends its arguments, a file, or a file's lines.
func (a *app) sendCommand(s spec, open func(path string) sender) *cobra.Command {
	var source payload
	var byLine bool
	s.args = cobra.MinimumNArgs(1)
	command := a.command(s, func(ctx context.Context, path string, args []string) error {
		switch send := open(path); {
		case byLine && len(args) > 0:
			return usagef("--lines reads standard input or --file, not arguments")
		case byLine:
			source.file = cmp.Or(source.file, "-")
			file, err := source.open(a.stdin)
			if err != nil {
				return err
			}
			defer file.Close()
			return sendLines(ctx, lineScanner(file), send)
		case len(args) > 0 && source.file == "":
			items := make([][]byte, len(args))
			for i, arg := range args {
				items[i] = []byte(arg)
			}
			return send(ctx, items...)
		default:
			item, err := source.read(ctx, a.stdin, args)
			if err != nil {
				return err
			}
			return send(ctx, item)
		}
	})
	command.Flags().BoolVarP(&byLine, "lines", "l", false, "send each line of standard input or --file that is not empty")
	return source.addFlag(command)
}

// sendLines sends what has arrived without waiting for more, so it suits both a file and a live pipe.
func sendLines(ctx context.Context, scanner *bufio.Scanner, send sender) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	arrived := make(chan []byte, itemsPerBatch)
	go func() {
		defer close(arrived)
		for ctx.Err() == nil && scanner.Scan() {
			if len(scanner.Bytes()) > 0 {
				select {
				case arrived <- bytes.Clone(scanner.Bytes()):
				case <-ctx.Done():
				}
			}
		}
	}()
	var batch [][]byte
	var sent, size int
	flush := func() (err error) {
		if len(batch) > 0 {
			err = send(ctx, batch...)
			if err == nil {
				sent, batch, size = sent+len(batch), nil, 0
			}
		}
		return err
	}
	for {
		var err error
		select {
		case <-ctx.Done():
			err = ctx.Err()
		case line, more := <-arrived:
			if !more {
				err = errors.Join(scanner.Err(), ctx.Err())
				if err == nil {
					return nil
				}
				break
			}
			if size+len(line) > bytesPerBatch || len(batch) == itemsPerBatch {
				err = flush()
			}
			batch, size = append(batch, line), size+len(line)
			if err == nil && len(arrived) == 0 {
				err = flush()
			}
		}
		if err != nil {
			return fmt.Errorf("after %d lines were sent: %w", sent, err)
		}
	}
}
