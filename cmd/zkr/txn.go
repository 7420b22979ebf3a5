package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/subtree"
)

const txnHelp = `The script comes from standard input or --file, and is quoted as in "zkr shell":
  create PATH [DATA] [--file F] [--parents] [--sequential] [--container]
  set PATH [DATA] [--file F] [--version N]
  delete PATH [--version N]
  check PATH [--version N]`

func (a *app) txnCommand() *cobra.Command {
	var script payload
	var dry dryRun
	command := a.command(spec{use: "txn", short: "Run a script's operations as one transaction", long: txnHelp, args: cobra.NoArgs},
		func(ctx context.Context, _ string, _ []string) error {
			var ops []zkrecipes.Op
			var numbers []int // of each operation's line
			err := script.stream(ctx, a.stdin, func(file io.Reader) error {
				lines, size := lineScanner(file), 0
				for number := 1; lines.Scan(); number++ {
					op, err := a.parseOp(ctx, lines.Text())
					if err != nil {
						return usagef("nothing was changed: line %d: %w", number, err)
					}
					if op.Kind != 0 {
						ops, numbers = append(ops, op), append(numbers, number)
					}
					size += len(op.Path) + len(op.Data)
					if size > maxInput {
						return usagef("nothing was changed: by line %d the transaction is larger than 1 MiB", number)
					}
				}
				return lines.Err()
			})
			if err != nil {
				return err
			}
			err = a.commit(ctx, dry, ops...)
			if failure, ok := errors.AsType[*zkrecipes.Error](err); ok && failure.Index >= 0 {
				return fmt.Errorf("line %d: %w", numbers[failure.Index], err)
			}
			return err
		})
	return script.addFlag(dry.addFlag(command))
}

// parseOp returns an operation of no kind for an empty line or a comment.
func (a *app) parseOp(ctx context.Context, line string) (op zkrecipes.Op, err error) {
	words, err := splitLine(line)
	if err != nil || len(words) == 0 {
		return op, err
	}
	verb := strings.ToLower(words[0])
	flags := pflag.NewFlagSet(verb, pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	data, version := payload{optional: verb == "create"}, int32(zkrecipes.AnyVersion)
	var kind createFlags
	most := 1 // arguments
	if verb == "create" || verb == "set" {
		flags.StringVarP(&data.file, "file", "f", "", "")
		most = 2
	}
	switch verb {
	case "create":
		kind.addTo(flags)
	case "set", "delete", "check":
		flags.Int32VarP(&version, "version", "v", zkrecipes.AnyVersion, "")
	default:
		return op, fmt.Errorf("%q is none of create, set, delete and check", words[0])
	}
	if err := flags.Parse(words[1:]); err != nil {
		return op, err
	}
	if flags.NArg() < 1 || flags.NArg() > most {
		return op, fmt.Errorf("%s has %d arguments; give one path, and quote data that has spaces", verb, flags.NArg())
	}
	path, err := a.parsePath(flags.Arg(0), kind.pathUse())
	var body []byte
	if err == nil && most == 2 {
		body, err = data.read(ctx, nil, flags.Args()[1:])
	}
	switch {
	case err != nil:
		return op, err
	case verb == "create":
		options, err := kind.options(a.inShell)
		return zkrecipes.CreateOp(path, body, options...), err
	case verb == "set":
		return zkrecipes.SetOp(path, body, version), nil
	case verb == "delete":
		return zkrecipes.DeleteOp(path, version), nil
	}
	return zkrecipes.CheckOp(path, version), nil
}

// commit applies a transaction, or in a dry run has the server judge it, and prints its operations.
func (a *app) commit(ctx context.Context, dry dryRun, ops ...zkrecipes.Op) (err error) {
	var results []zkrecipes.Result
	switch {
	case len(ops) == 0:
		return usagef("there are no operations")
	case bool(dry):
		err = subtree.Rehearse(ctx, a.client, ops...)
	default:
		results, err = a.client.Transact(ctx, ops...)
	}
	switch {
	case errors.Is(err, zkrecipes.ErrUnknownOutcome), errors.Is(err, zkrecipes.ErrResultLost):
		return err
	case errors.Is(err, zkrecipes.ErrTooLarge):
		return usagef("nothing was changed: the changes do not fit in one transaction: %w", err)
	case err != nil:
		return fmt.Errorf("nothing was changed: %w", err)
	}
	for i, op := range ops {
		if results != nil && op.Mode.IsSequential() {
			op.Path, err = results[i].Path, cmp.Or(err, results[i].Err)
		}
		err = cmp.Or(err, a.action(op.Kind.String(), op.Path))
	}
	return err
}
