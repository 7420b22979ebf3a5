package main

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zkrecipes/zkrecipes/counter"
	"github.com/zkrecipes/zkrecipes/idgen"
)

const largestIDBlock = 100_000

func (a *app) idCommand() *cobra.Command {
	var count uint32
	var versioned, sequential, snowflake bool
	command := a.command(spec{use: "id PATH", short: "Print an id that nobody else gets", long: "Gaps are normal. Use one kind of generator for a path."},
		func(ctx context.Context, path string, _ []string) error {
			if count == 0 {
				return usagef("--count must be at least 1")
			}
			var ids interface {
				Next(context.Context) (int64, error)
			}
			switch {
			case versioned:
				ids = idgen.NewVersioned(a.client, path)
			case sequential:
				ids = idgen.NewSequential(a.client, path)
			case snowflake:
				generator, err := idgen.OpenSnowflake(ctx, a.client, path)
				if err != nil {
					return err
				}
				defer generator.Close()
				ids = generator
			default:
				ids = idgen.New(a.client, path, idgen.WithBlockSize(int(min(count, largestIDBlock))))
			}
			for range count {
				id, err := ids.Next(ctx)
				if err := a.number("id", id, errors.Join(err, ctx.Err())); err != nil {
					return err
				}
			}
			return nil
		})
	command.Flags().Uint32VarP(&count, "count", "n", 1, "how many to print")
	command.Flags().BoolVar(&versioned, "versioned", false, "draw from the node's data version")
	command.Flags().BoolVar(&sequential, "sequential", false, "draw from the numbers of sequential children")
	command.Flags().BoolVar(&snowflake, "snowflake", false, "make ids of 63 bits that are roughly ordered by time")
	command.MarkFlagsMutuallyExclusive("versioned", "sequential", "snowflake")
	return command
}

// number prints n, unless there is an error to return.
func (a *app) number(name string, n int64, err error) error {
	if err != nil {
		return err
	}
	return a.result(map[string]int64{name: n}, strconv.FormatInt(n, 10))
}

func (a *app) counterCommand() *cobra.Command {
	get := a.command(spec{use: "get PATH", short: "Print the value", path: reads},
		a.existing(func(ctx context.Context, path string, _ []string) error {
			value, err := counter.New(a.client, path).Get(ctx)
			return a.number("value", value, err)
		}))
	add := a.command(spec{use: "add PATH [DELTA]", short: "Add DELTA, or 1, and print the sum", args: cobra.RangeArgs(1, 2)},
		func(ctx context.Context, path string, args []string) error {
			delta, err := parseInteger(append(args, "1")[0])
			if err != nil {
				return err
			}
			value, err := counter.New(a.client, path).Add(ctx, delta)
			return a.number("value", value, err)
		})
	swap := a.command(spec{use: "cas PATH EXPECTED VALUE", short: "Store VALUE if the counter equals EXPECTED", args: cobra.ExactArgs(3)},
		func(ctx context.Context, path string, args []string) error {
			expected, badExpected := parseInteger(args[0])
			value, badValue := parseInteger(args[1])
			if err := errors.Join(badExpected, badValue); err != nil {
				return err
			}
			swapped, err := counter.New(a.client, path).CompareAndSet(ctx, expected, value)
			if err == nil && !swapped {
				err = codedError{errors.New("the counter has another value"), exitConflict}
			}
			return a.number("value", value, err)
		})
	return family("counter", "Read and change a shared counter", get, add, swap)
}

func parseInteger(text string) (int64, error) {
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil {
		return 0, usagef("%q is not a whole number of 64 bits", strings.TrimSpace(text))
	}
	return n, nil
}

var negativeNumber = regexp.MustCompile(`^-\d+$`)

// sparingNegatives keeps "counter add /c -1" from being read as a flag.
func sparingNegatives(root *cobra.Command, args []string) []string {
	if command, _, err := root.Find(args); err != nil || !command.HasParent() || command.Parent().Name() != "counter" {
		return args
	}
	args = slices.Clone(args)
	for i, arg := range args {
		args[i] = negativeNumber.ReplaceAllString(arg, " $0")
	}
	return args
}
