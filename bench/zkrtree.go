package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes/bench/internal/trial"
	"github.com/zkrecipes/zkrecipes/internal/testing/realzk"
)

const (
	leavesPerBranch = 1000
	soughtLeaf      = "leaf-007" // one in each branch
)

var treeCommands = []string{"export", "import", "find", "du"}

func secondsOf(command string) metric { return cost("seconds of " + command) }

func init() {
	small := &workload{
		name: "zkr-tree", suite: trees, about: "runs of export, import, find and du on 100,000 nodes of 100 B",
		shape: trial.Shape{Size: 100_000}, grows: size, long: 15 * time.Minute,
		sides: sides{ours: zkrTree, zkShell: zkShellTree},
	}
	large := &workload{
		name: "zkr-tree-large", suite: trees, about: "the same on a million",
		shape: trial.Shape{Size: 1_000_000}, grows: size, long: 5 * time.Minute,
		sides: sides{ours: zkrTree},
	}
	for _, command := range treeCommands {
		small.targets = append(small.targets, atLeast(10, zkShell, secondsOf(command)))
		large.targets = append(large.targets, keepsUpIn(secondsOf(command), 1.0/12, small.name))
	}
	register(small, large)
}

func zkrTree(ctx context.Context, t *trial.Trial) error {
	dir, err := buildZkr(ctx, t)
	if err != nil {
		return err
	}
	zkr := func(args ...string) []string {
		return append([]string{filepath.Join(dir, "zkr"), "--servers", t.Servers}, args...)
	}
	source := t.Path + "/source"
	return timeTreeCommands(ctx, t, dir, func(bytes int) string { return fmt.Sprint(bytes, " B") }, map[string][]string{
		"export": zkr("export", source),
		"import": zkr("import", t.Path+"/copy", "--file", filepath.Join(dir, "export")),
		"find":   zkr("find", source, "--name", soughtLeaf),
		"du":     zkr("du", source, "--depth", "0"),
	})
}

func zkShellTree(ctx context.Context, t *trial.Trial) error {
	dir, err := scratchDir(t)
	if err != nil {
		return err
	}
	shell := func(words ...string) []string {
		return []string{"zk-shell", "--run-once", strings.Join(words, " "), t.Servers}
	}
	const fastest = "recursive=true overwrite=true asynchronous=true"
	source, file := t.Path+"/source", "json://"+strings.ReplaceAll(filepath.Join(dir, "tree.json"), "/", "!")+"/tree"
	return timeTreeCommands(ctx, t, dir, zkShellBytes, map[string][]string{
		"export": shell("cp", source, file, fastest),
		"import": shell("cp", file, t.Path+"/copy", fastest),
		"find":   shell("find", source, soughtLeaf),
		"du":     shell("du", source),
	})
}

// zkShellBytes writes a size of 1 KB to 1 GB as zk-shell does.
func zkShellBytes(bytes int) string {
	if bytes < 1<<20 {
		return fmt.Sprintf("%.1fKB", float64(bytes)/(1<<10))
	}
	return fmt.Sprintf("%.1fMB", float64(bytes)/(1<<20))
}

// timeTreeCommands runs each command once, with its output in a file of its name, and checks what they did.
func timeTreeCommands(ctx context.Context, t *trial.Trial, dir string, formatBytes func(int) string, commands map[string][]string) error {
	conn, err := realzk.DialStock(ctx, t.Servers)
	if err != nil {
		return err
	}
	defer conn.Close()
	branches := max(t.Size/leavesPerBranch, 1)
	if err := plantTree(ctx, conn, t.Path+"/source", branches); err != nil {
		return err
	}
	for _, name := range treeCommands {
		if err := timeCommand(ctx, t, name, commands[name], filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	for name, want := range map[string]struct {
		text  string
		times int
	}{
		"find": {soughtLeaf + "\n", branches},
		"du":   {formatBytes(branches * leavesPerBranch * len(trial.Payload(0))), 1},
	} {
		output, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		if bytes.Count(output, []byte(want.text)) != want.times {
			return fmt.Errorf("%s did not print %q %d times: %.200q", name, want.text, want.times, output)
		}
	}
	return checkTree(conn, t.Path+"/copy", branches)
}

func leafPath(root string, branch, leaf int) string {
	return fmt.Sprintf("%s/%d/leaf-%03d", root, branch, leaf)
}

func plantTree(ctx context.Context, conn *zk.Conn, root string, branches int) error {
	if _, err := conn.Create(root, nil, zk.FlagPersistent, trial.OpenACL); err != nil {
		return err
	}
	return trial.Each(ctx, branches, 4, func(_ context.Context, branch int) error {
		creates := []any{&zk.CreateRequest{Path: fmt.Sprint(root, "/", branch), Acl: trial.OpenACL}}
		for leaf := range leavesPerBranch {
			creates = append(creates, &zk.CreateRequest{Path: leafPath(root, branch, leaf), Data: trial.Payload(int64(leaf)), Acl: trial.OpenACL})
		}
		_, err := conn.Multi(creates...)
		return err
	})
}

// checkTree counts the leaves of every branch, and compares the data of one.
func checkTree(conn *zk.Conn, root string, branches int) error {
	if _, err := conn.Sync(root); err != nil {
		return err
	}
	for branch := range branches {
		leaf := branch % leavesPerBranch
		data, _, err := conn.Get(leafPath(root, branch, leaf))
		if err != nil {
			return fmt.Errorf("branch %d of the copy: %w", branch, err)
		}
		_, stat, err := conn.Exists(fmt.Sprint(root, "/", branch))
		if err != nil {
			return err
		}
		if stat.NumChildren != leavesPerBranch || !slices.Equal(data, trial.Payload(int64(leaf))) {
			return fmt.Errorf("branch %d of the copy differs", branch)
		}
	}
	return nil
}

func timeCommand(ctx context.Context, t *trial.Trial, name string, args []string, outputPath string) error {
	output, err := os.Create(outputPath)
	if err != nil {
		return err
	}
	defer output.Close()
	var complaints strings.Builder
	command := exec.CommandContext(ctx, args[0], args[1:]...)
	command.Stdout, command.Stderr = output, &complaints
	start := time.Now()
	if err := command.Start(); err != nil {
		return err
	}
	peak := make(chan int)
	running, exited := context.WithCancel(ctx)
	go func() { peak <- peakKilobytes(running, command.Process.Pid) }()
	err = command.Wait()
	took := time.Since(start)
	exited()
	t.Took(took)
	t.Note(secondsOf(name).name, took.Seconds())
	if kilobytes := <-peak; kilobytes > 0 {
		t.Note("peak MB of "+name, float64(kilobytes)/1024)
	}
	if err != nil {
		return fmt.Errorf("%s: %w: %s", name, err, &complaints)
	}
	return nil
}

// peakKilobytes follows a process's resident memory, on Linux, until ctx ends.
// The peak in its rusage will not do: that starts at its parent's.
func peakKilobytes(ctx context.Context, pid int) (peak int) {
	for ctx.Err() == nil {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		if _, rest, found := strings.Cut(string(status), "VmHWM:"); found {
			_, _ = fmt.Sscan(rest, &peak)
		}
		time.Sleep(10 * time.Millisecond)
	}
	return peak
}
