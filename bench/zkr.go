package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/zkrecipes/zkrecipes/bench/internal/trial"
	"github.com/zkrecipes/zkrecipes/internal/testing/realzk"
)

func init() {
	register(&workload{
		name: "zkr-id", about: "processes that each print one new id, from start to exit",
		sides:   sides{ours: zkrIds, zkCli: zkCliIds},
		targets: []target{atLeast(10, zkCli, p50)},
	})
}

// buildZkr returns a scratch directory with the program in it.
func buildZkr(ctx context.Context, t *trial.Trial) (string, error) {
	dir, err := scratchDir(t)
	if err != nil {
		return "", err
	}
	build := exec.CommandContext(ctx, "go", "build", "-o", dir, ".")
	build.Dir = filepath.Join("..", "cmd", "zkr")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build zkr: %w\n%s", err, output)
	}
	return dir, nil
}

func zkrIds(ctx context.Context, t *trial.Trial) error {
	dir, err := buildZkr(ctx, t)
	if err != nil {
		return err
	}
	return printedIds(ctx, t, regexp.MustCompile(`^(\d+)\n$`), filepath.Join(dir, "zkr"), "--servers", t.Servers, "id", t.Path+"/ids")
}

func zkCliIds(ctx context.Context, t *trial.Trial) error {
	zkCli, err := realzk.ZkCli(ctx, "-server", t.Servers, "create", "-s", t.Path+"/id-")
	if err != nil {
		return err
	}
	return printedIds(ctx, t, regexp.MustCompile(`Created \S+/id-(\d+)`), zkCli.Path, zkCli.Args[1:]...)
}

// printedIds runs a program again and again, and checks that no id in its output comes twice.
func printedIds(ctx context.Context, t *trial.Trial, idPattern *regexp.Regexp, program string, args ...string) error {
	var ids trial.Distinct
	for t.HasTime() {
		var output []byte
		if err := t.Once(1, func() (err error) {
			output, err = exec.CommandContext(ctx, program, args...).CombinedOutput()
			return err
		}); err != nil {
			return fmt.Errorf("%s: %w\n%s", program, err, output)
		}
		match := idPattern.FindSubmatch(output)
		if match == nil {
			return fmt.Errorf("%s printed no id: %q", program, output)
		}
		id, err := strconv.ParseInt(string(match[1]), 10, 64)
		if err != nil {
			return err
		}
		ids.Add(id)
	}
	_, err := ids.Verify()
	return err
}
