package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/zkrecipes/zkrecipes/campaign/internal/check"
)

// sabotage is a defect that the checkers must catch. It exists only in the
// clients of one run: the compiler is given an edited copy of a source file.
type sabotage struct {
	name       string
	file       string            // in the library
	edits      map[string]string // each key occurs once in the file
	clientArgs []string
	exposedBy  fault
	breaks     check.Rule
}

func (s sabotage) String() string { return s.name }

var sabotages = []sabotage{
	{
		name: "lease", // the last reply plus the timeout
		file: "internal/client/session/lease.go",
		edits: map[string]string{
			"passedQuorum bool) {\n":          "passedQuorum bool) {\nl.vouched = now\n",
			"l.vouched.Add(l.sixteenths(15))": "l.vouched.Add(l.timeout)",
		},
		exposedBy: cutFollower,
		breaks:    check.Exclusion,
	},
	{
		name: "retry", // send a write again when its reply is lost
		file: "internal/client/session/settle.go",
		edits: map[string]string{
			"w := fate.write\n": "w := fate.write\nif true {\nf.retry(w)\nreturn\n}\n",
		},
		exposedBy: lostReplies,
		breaks:    check.ExactlyOnce,
	},
	{
		name: "deletion", // take the predecessor's plain deletion for its signal
		file: "internal/recipe/waitline/wait.go",
		edits: map[string]string{
			"if w.signalled(signal) {": "if w.signalled(signal) || !isSemaphore && w.line.verify(ctx, w.node, w.path) == nil {",
		},
		exposedBy: lostReplies,
		breaks:    check.Exclusion,
	},
	{
		name: "slot", // take a number without a look at older claims to it
		file: "slot/acquire.go",
		edits: map[string]string{
			"return a.claim(ctx, number)":                               "return a.claim(ctx, number/2)",
			"if now.holders[number].name != zpath.Base(created.Path) {": "if zpath.Base(created.Path) == \"\" {",
		},
		exposedBy: lostReplies,
		breaks:    check.Exclusion,
	},
	{
		name: "partition", // start a part on the plan's word, without waiting for its last owner
		file: "partition/workers.go",
		edits: map[string]string{
			"/lock\"\n": "/lock\"\n\"github.com/zkrecipes/zkrecipes/rwlock\"\n",
			"lock.New(conn, path, lock.WithData([]byte(w.name)))": "rwlock.New(conn, path, rwlock.WithData([]byte(w.name))).Reader()",
		},
		exposedBy: lostReplies,
		breaks:    check.Guards,
	},
	{
		name:      "cron", // record only some ticks when their function returns
		file:      "cron/runner.go",
		edits:     map[string]string{"s.Last, s.Unfinished = run, Run{}": "s.Unfinished = Run{}\nif now.UnixMilli()%2 == 0 {\ns.Last = run\n}"},
		exposedBy: lostReplies,
		breaks:    check.Ticks,
	},
	{name: "zklock", clientArgs: []string{"-stock-lock"}, exposedBy: expiry, breaks: check.Exclusion},
}

// edited returns the file's path and its text with the defect.
func (s sabotage) edited() (path string, source []byte, err error) {
	path, err = filepath.Abs(filepath.Join("..", s.file))
	if err != nil {
		return "", nil, err
	}
	source, err = os.ReadFile(path)
	if err != nil {
		return "", nil, err
	}
	for old, replacement := range s.edits {
		if n := bytes.Count(source, []byte(old)); n != 1 {
			return "", nil, fmt.Errorf("sabotage %s: %q occurs %d times in %s, not once", s, old, n, s.file)
		}
		source = bytes.Replace(source, []byte(old), []byte(replacement), 1)
	}
	return path, source, nil
}

// overlay writes what go build's flag of that name takes.
func (s sabotage) overlay(dir string) (string, error) {
	original, source, err := s.edited()
	if err != nil {
		return "", err
	}
	edited, overlay := filepath.Join(dir, filepath.Base(original)), filepath.Join(dir, "overlay.json")
	if err := os.WriteFile(edited, source, 0o600); err != nil {
		return "", err
	}
	text, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{original: edited}})
	if err != nil {
		return "", err
	}
	return overlay, os.WriteFile(overlay, text, 0o600)
}

// buildClient compiles the client program into dir. The sabotage may be nil.
func buildClient(ctx context.Context, dir string, s *sabotage) (string, error) {
	program := filepath.Join(dir, "client")
	args := []string{"build", "-o", program}
	if s != nil && s.file != "" {
		overlay, err := s.overlay(dir)
		if err != nil {
			return "", err
		}
		args = append(args, "-overlay", overlay)
	}
	if output, err := exec.CommandContext(ctx, "go", append(args, "./internal/client")...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the client, which works only in the campaign's directory: %w\n%s", err, output)
	}
	return program, nil
}
