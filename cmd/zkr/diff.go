package main

import (
	"cmp"
	"context"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"
	"github.com/spf13/cobra"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/subtree"
)

func (a *app) diffCommand() *cobra.Command {
	var other otherEnsemble
	var export payload
	var noACLs, patch bool
	command := a.command(spec{
		use: "diff PATH [OTHER]", short: "Compare a subtree with another, or with an export", args: cobra.RangeArgs(1, 2), path: reads,
		long: "It prints - for a node that only PATH has, + for one that only the other has, and\n~ for one whose data or ACL differ. The exit code is 1 if anything differs.",
	}, func(ctx context.Context, path string, args []string) error {
		first := subtree.FromNodes(ctx, a.client, path, !noACLs)
		switch elsewhere := other.command.Flags().Changed("to"); {
		case export.file != "" && (len(args) > 0 || elsewhere), export.file == "" && len(args) == 0 && !elsewhere:
			return usagef("give either an export with --file, or another path, ensemble (--to) or both")
		case export.file != "":
			return export.stream(ctx, a.stdin, func(file io.Reader) error { return a.printDiff(first, subtree.FromExport(file), patch) })
		}
		second, err := a.parsePath(append(args, path)[0], reads)
		if err != nil {
			return err
		}
		return other.use(a, func(client *zkrecipes.Client) error {
			return a.printDiff(first, subtree.FromNodes(ctx, client, second, !noACLs), patch)
		})
	})
	command.Flags().StringVarP(&export.file, "file", "f", "", "compare with this export `file`; - is standard input")
	command.Flags().BoolVar(&noACLs, "no-acls", false, "do not compare ACLs")
	command.Flags().BoolVarP(&patch, "unified", "u", false, "show how text and ACLs differ")
	return other.addFlag(command)
}

func (a *app) printDiff(older, newer subtree.Source, patch bool) error {
	progress := a.progress("compared")
	defer progress.done()
	counted := func(yield func(subtree.Record, error) bool) {
		for record, err := range older {
			progress.add(1)
			if !yield(record, err) {
				return
			}
		}
	}
	var outcome error
	err := a.buffered(func() error {
		for d, err := range subtree.Diff(counted, newer) {
			if err == nil {
				err = a.result(viewDifference(d, patch))
			}
			if err != nil {
				return err
			}
			outcome = commandExit(exitFailed)
		}
		return nil
	})
	return cmp.Or(err, outcome)
}

type differenceView struct {
	Path    string   `json:"path"`
	Change  string   `json:"change"`
	Differs []string `json:"differs,omitempty"`
	Patch   string   `json:"patch,omitempty"`
}

func viewDifference(d subtree.Difference, patch bool) (differenceView, string) {
	switch {
	case d.New == nil:
		return differenceView{Path: d.Path, Change: "removed"}, "- " + oneLine(d.Path)
	case d.Old == nil:
		return differenceView{Path: d.Path, Change: "added"}, "+ " + oneLine(d.Path)
	}
	view := differenceView{Path: d.Path, Change: "changed"}
	if d.Data {
		view.Differs = append(view.Differs, "data")
	}
	if d.Data && patch && utf8.Valid(d.Old.Data) && utf8.Valid(d.New.Data) {
		view.Patch = udiff.Unified("data", "data", string(d.Old.Data), string(d.New.Data))
	}
	if d.ACL {
		view.Differs = append(view.Differs, "ACL")
	}
	if d.ACL && patch {
		view.Patch += udiff.Unified("ACL", "ACL", zkrecipes.FormatACL(d.Old.ACL...)+"\n", zkrecipes.FormatACL(d.New.ACL...)+"\n")
	}
	return view, "~ " + oneLine(d.Path) + " (" + strings.Join(view.Differs, ", ") + ")\n" + view.Patch
}
