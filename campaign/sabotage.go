package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/zkrecipes/zkrecipes/campaign/internal/check"
	"github.com/zkrecipes/zkrecipes/internal/testing/overlay"
)

// sabotage is a defect that the checkers must catch. It exists only in the
// clients of one run: the compiler is given an edited copy of a source file.
type sabotage struct {
	name       string
	edits      []overlay.Edit
	clientArgs []string
	exposedBy  fault
	breaks     check.Rule
}

func (s sabotage) String() string { return s.name }

var sabotages = []sabotage{
	{
		name: "lease", // the last reply plus the timeout
		edits: []overlay.Edit{
			{File: "internal/client/session/lease.go", Old: "passedQuorum bool) {\n", New: "passedQuorum bool) {\nl.vouched = now\n"},
			{File: "internal/client/session/lease.go", Old: "l.vouched.Add(l.sixteenths(15))", New: "l.vouched.Add(l.timeout)"},
		},
		exposedBy: cutFollower,
		breaks:    check.Exclusion,
	},
	{
		name: "retry", // send a write again when its reply is lost
		edits: []overlay.Edit{
			{File: "internal/client/session/settle.go", Old: "w := fate.write\n", New: "w := fate.write\nif true {\nf.retry(w)\nreturn\n}\n"},
		},
		exposedBy: lostReplies,
		breaks:    check.ExactlyOnce,
	},
	{
		name:      "deletion", // take the predecessor's plain deletion for its signal
		edits:     []overlay.Edit{overlay.TrustDeletion},
		exposedBy: lostReplies,
		breaks:    check.Exclusion,
	},
	{
		name: "slot", // take a number without a look at older claims to it
		edits: []overlay.Edit{
			{File: "slot/acquire.go", Old: "return a.claim(ctx, number)", New: "return a.claim(ctx, number/2)"},
			{File: "slot/acquire.go", Old: "if now.holders[number].name != zpath.Base(created.Path) {", New: "if zpath.Base(created.Path) == \"\" {"},
		},
		exposedBy: lostReplies,
		breaks:    check.Exclusion,
	},
	{
		name: "partition", // start a part on the plan's word, without waiting for its last owner
		edits: []overlay.Edit{
			{File: "partition/workers.go", Old: "/lock\"\n", New: "/lock\"\n\"github.com/zkrecipes/zkrecipes/rwlock\"\n"},
			{File: "partition/workers.go", Old: "lock.New(conn, path, lock.WithData([]byte(w.name)))", New: "rwlock.New(conn, path, rwlock.WithData([]byte(w.name))).Reader()"},
		},
		exposedBy: lostReplies,
		breaks:    check.Guards,
	},
	{
		name: "cron", // record only some ticks when their function returns
		edits: []overlay.Edit{
			{File: "cron/runner.go", Old: "s.Last, s.Unfinished = run, Run{}", New: "s.Unfinished = Run{}\nif now.UnixMilli()%2 == 0 {\ns.Last = run\n}"},
		},
		exposedBy: lostReplies,
		breaks:    check.Ticks,
	},
	{name: "zklock", clientArgs: []string{"-stock-lock"}, exposedBy: expiry, breaks: check.Exclusion},
}

// buildClient compiles the client program into dir. The sabotage may be nil.
func buildClient(ctx context.Context, dir string, s *sabotage) (string, error) {
	program := filepath.Join(dir, "client")
	args := []string{"build", "-o", program}
	if s != nil && len(s.edits) > 0 {
		file, err := overlay.Write("..", dir, s.edits)
		if err != nil {
			return "", fmt.Errorf("sabotage %s: %w", s, err)
		}
		args = append(args, "-overlay", file)
	}
	if output, err := exec.CommandContext(ctx, "go", append(args, "./internal/client")...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the client, which works only in the campaign's directory: %w\n%s", err, output)
	}
	return program, nil
}
