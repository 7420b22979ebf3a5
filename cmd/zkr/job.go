package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"slices"
	"time"

	"github.com/zkrecipes/zkrecipes"
)

// A hold's context ends a sixteenth of the session timeout before the server
// could let in the next. A command gets a quarter of that to end by itself.
const marginDivisor = 64

// job is a user's command, to be run only while something is held.
type job struct {
	client *zkrecipes.Client
	path   string
	argv   []string
	env    []string
	stdin  io.Reader
}

// newJob looks for the command now, so that a misspelt one does not wait in line first.
func (a *app) newJob(path string, argv []string) (*job, error) {
	if _, err := exec.LookPath(argv[0]); err != nil {
		return nil, cannotStart(err)
	}
	return &job{client: a.client, path: path, argv: argv, env: a.environment(), stdin: a.stdin}, nil
}

// User names are not among these: without its password a nested zkr then fails,
// where it would otherwise go on as nobody and create nodes that are open to all.
var credentialVariable = regexp.MustCompile(`(?i)^ZK_[^=]*(PASSWORD|KEY|CERT|CACHE)`)

// environment is that of every program that zkr starts.
func (a *app) environment() []string {
	if a.server.passCredentials {
		return os.Environ()
	}
	return slices.DeleteFunc(os.Environ(), credentialVariable.MatchString)
}

// run returns once the command and its descendants have ended, which it sees to
// when held ends. It does not start if waiting was interrupted.
func (j *job) run(waiting, held context.Context, variables ...string) error {
	signals := make(chan os.Signal, 8)
	catchForwarded(signals)
	defer signal.Stop(signals)
	if errors.Is(waiting.Err(), context.Canceled) {
		return waiting.Err()
	}
	session, err := j.client.Session(held)
	if err != nil {
		return j.lost()
	}
	margin := session.Timeout() / marginDivisor

	cmd := exec.Command(j.argv[0], j.argv[1:]...)
	cmd.WaitDelay = margin // for a descendant that keeps the input open
	cmd.Stdin, cmd.Stdout, cmd.Stderr = j.stdin, os.Stdout, os.Stderr
	cmd.Env = slices.Concat(j.env, []string{"ZKR_PATH=" + j.path}, variables)
	processes, err := startProcesses(held, cmd, margin)
	if err != nil && held.Err() != nil {
		return j.lost()
	} else if err != nil {
		return cannotStart(err)
	}
	for {
		select {
		case s := <-signals:
			processes.signal(s)
		case <-held.Done():
			processes.end(time.After(margin))
			return j.lost()
		case status := <-processes.exited:
			// Whatever it left behind would run on without the hold.
			processes.end(time.After(margin))
			if held.Err() != nil {
				return j.lost()
			} else if status != 0 {
				return commandExit(status)
			}
			return nil
		}
	}
}

func catchForwarded(signals chan<- os.Signal) {
	for _, s := range forwardedSignals {
		if !signal.Ignored(s) { // as under nohup
			signal.Notify(signals, s)
		}
	}
}

func (j *job) lost() error {
	return fmt.Errorf("%s: %w, so the command was ended", j.path, zkrecipes.ErrLost)
}
