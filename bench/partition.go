package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/bench/internal/trial"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/realzk"
	"github.com/zkrecipes/zkrecipes/partition"
)

// shortestSession is the least that a default server grants.
const shortestSession = 4 * time.Second

func unowned(event string) metric { return cost("part-seconds without an owner after a " + event) }

func moved(event string) metric { return cost("parts moved by a " + event) }

func init() {
	register(&workload{
		name: "partition-1000", suite: fleet, about: "joins and leaves, until settled: 1,000 parts on 50 members; then a crash, with a session of 4 s",
		shape: trial.Shape{Sessions: 50, Size: 1000}, grows: sessions | size, long: 2 * time.Minute,
		sides: sides{ours: changeMembers(ourMember), kazoo: changeMembers(kazooMember)},
		targets: []target{
			atLeast(10, kazoo, unowned("join")).at(network), atLeast(10, kazoo, unowned("leave")).at(network),
			reaches(20, moved("join")).at(network),
		},
	})
}

// member is connected, and has not joined yet.
type member struct{ join, leave, crash func() }

// memberSpec says how to start a member, which reports its parts to ownership and its end to fail.
type memberSpec struct {
	name      string
	servers   string
	session   time.Duration
	ownership *trial.Ownership
	fail      func(error)
	running   *sync.WaitGroup
}

// changeMembers has one more member join and leave a settled fleet, and another crash.
func changeMembers(start func(context.Context, *trial.Trial, memberSpec) (member, error)) trial.Side {
	return func(ctx context.Context, t *trial.Trial) error {
		var running sync.WaitGroup
		defer running.Wait()
		ctx, fail := context.WithCancelCause(ctx)
		defer fail(nil)
		ownership := &trial.Ownership{Parts: t.Size}
		members := make([]member, t.Sessions+2)
		leaver, victim := &members[t.Sessions], &members[t.Sessions+1]
		victimName := fmt.Sprint(t.Sessions + 1)
		if err := trial.Each(ctx, len(members), 4, func(_ context.Context, i int) (err error) {
			spec := memberSpec{fmt.Sprint(i), t.Servers, realzk.StockSessionTimeout, ownership, fail, &running}
			if spec.name == victimName {
				spec.session = shortestSession
			}
			members[i], err = start(ctx, t, spec)
			return err
		}); err != nil {
			return err
		}
		for _, step := range []struct {
			event  string // none for a step that only prepares
			change func()
			owners int
		}{
			{"", func() {
				for _, m := range members[:t.Sessions] {
					m.join()
				}
			}, t.Sessions},
			{"join", leaver.join, t.Sessions + 1},
			{"leave", leaver.leave, t.Sessions},
			{"", victim.join, t.Sessions + 1},
			{"crash", func() {
				ownership.Crashed(time.Now(), victimName)
				victim.crash()
			}, t.Sessions},
		} {
			began := time.Now()
			step.change()
			account, err := awaitSettled(ctx, ownership, began, step.owners)
			if err != nil {
				return err
			}
			if step.event != "" {
				t.Note(unowned(step.event).name, account.Unowned.Seconds())
				t.Note(moved(step.event).name, float64(account.Moves))
			}
			if step.event == "join" || step.event == "leave" { // a crash would time the session
				t.Took(account.LastChange.Sub(began))
			}
		}
		return nil
	}
}

func awaitSettled(ctx context.Context, ownership *trial.Ownership, since time.Time, owners int) (trial.Account, error) {
	const quiet = 500 * time.Millisecond
	for {
		select {
		case <-ctx.Done():
			return trial.Account{}, context.Cause(ctx)
		case <-time.After(quiet):
		}
		account, err := ownership.Since(since)
		if err != nil || (account.Even && account.Owners == owners && time.Since(account.LastChange) > quiet) {
			return account, err
		}
	}
}

// ourMember crashes by losing its link for good, which is all that a server sees of a crash.
func ourMember(ctx context.Context, t *trial.Trial, spec memberSpec) (member, error) {
	var m member
	ctx, leave := context.WithCancel(ctx)
	t.Cleanup(leave)
	if spec.session == shortestSession {
		link, err := faults.NewProxy(splitList(spec.servers)[0])
		if err != nil {
			return m, err
		}
		t.Cleanup(link.Close)
		spec.servers = link.Addr()
		m.crash = func() {
			link.Refuse()
			leave()
		}
	}
	client, err := zkrecipes.Connect(ctx, spec.servers, zkrecipes.WithSessionTimeout(spec.session))
	if err != nil {
		return m, err
	}
	t.Cleanup(func() { _ = client.Close() })
	m.leave = leave
	m.join = func() {
		spec.running.Go(func() {
			err := partition.New(client, t.Path, t.Size).Run(ctx, spec.name, func(ctx context.Context, part partition.Part) error {
				spec.ownership.Took(time.Now(), spec.name, part.Index)
				<-ctx.Done()
				spec.ownership.GaveUp(time.Now(), spec.name, part.Index)
				return nil
			})
			if ctx.Err() == nil {
				spec.fail(fmt.Errorf("member %s ended: %w", spec.name, err))
			}
		})
	}
	return m, t.Warm(ctx, client)
}

// kazooMember is a process, so that members do not wait for one interpreter's lock.
func kazooMember(ctx context.Context, t *trial.Trial, spec memberSpec) (member, error) {
	alive, kill := context.WithCancel(ctx)
	t.Cleanup(kill)
	process := exec.CommandContext(alive, "python3", filepath.Join("kazoo", "member.py"),
		spec.servers, t.Path, spec.name, fmt.Sprint(t.Size), fmt.Sprint(spec.session.Seconds()))
	var complaints strings.Builder
	process.Stderr = &complaints
	input, err := process.StdinPipe()
	if err != nil {
		return member{}, err
	}
	output, err := process.StdoutPipe()
	if err != nil {
		return member{}, err
	}
	if err := process.Start(); err != nil {
		return member{}, err
	}
	lines := bufio.NewScanner(output)
	if !lines.Scan() { // "ready"
		err := process.Wait()
		return member{}, fmt.Errorf("member.py: %w: %s", err, &complaints)
	}
	spec.running.Go(func() {
		for lines.Scan() {
			if err := spec.record(strings.Fields(lines.Text())); err != nil {
				spec.fail(err)
			}
		}
		if err := process.Wait(); err != nil && alive.Err() == nil {
			spec.fail(fmt.Errorf("member.py: %w: %s", err, &complaints))
		}
	})
	return member{
		join:  func() { _, _ = io.WriteString(input, "\n") },
		leave: func() { _ = input.Close() },
		crash: kill,
	}, nil
}

// record takes in one line of member.py.
func (spec memberSpec) record(words []string) (err error) {
	numbers := make([]int, len(words)-1)
	for i, word := range words[1:] {
		numbers[i], err = strconv.Atoi(word)
		if err != nil {
			return err
		}
	}
	report := spec.ownership.GaveUp
	if words[0] == "took" {
		report = spec.ownership.Took
	}
	report(time.Unix(0, int64(numbers[0])), spec.name, numbers[1:]...)
	return nil
}
