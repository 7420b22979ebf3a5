package main

import (
	"cmp"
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

// job is a user's command.
type job struct {
	client *zkrecipes.Client
	path   string
	argv   []string
	env    []string
	stdin  io.Reader
	grace  time.Duration // between TERM and KILL, unless zero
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
	env := slices.DeleteFunc(os.Environ(), credentialVariable.MatchString)
	if os.Getenv("ZK_KERBEROS_KEYTAB")+os.Getenv("ZK_KERBEROS_CACHE") != "" {
		env = append(env, "ZK_KERBEROS=true") // which they implied
	}
	return env
}

func (j *job) command(inputTimeout time.Duration, variables ...string) *exec.Cmd {
	cmd := exec.Command(j.argv[0], j.argv[1:]...)
	cmd.WaitDelay = inputTimeout // for a descendant that keeps the input open
	cmd.Stdin, cmd.Stdout, cmd.Stderr = j.stdin, os.Stdout, os.Stderr
	cmd.Env = slices.Concat(j.env, []string{"ZKR_PATH=" + j.path}, variables)
	return cmd
}

// runFree is for a command that depends on no hold, so a daemon that it starts lives on.
func (j *job) runFree() error {
	signals := make(chan os.Signal, 8)
	catchForwarded(signals)
	defer close(signals)
	defer signal.Stop(signals)
	cmd := j.command(time.Second)
	if err := cmd.Start(); err != nil {
		return cannotStart(err)
	}
	go func() {
		for s := range signals {
			_ = cmd.Process.Signal(s)
		}
	}()
	_ = cmd.Wait()
	if status := cmd.ProcessState.ExitCode(); status != 0 {
		return commandExit(max(status, exitFailed))
	}
	return nil
}

// run returns once the command and its descendants have ended, which it sees to
// when the hold is no longer wanted. It does not start if waiting was interrupted.
func (j *job) run(waiting context.Context, h hold, variables ...string) error {
	signals := make(chan os.Signal, 8)
	catchForwarded(signals)
	defer signal.Stop(signals)
	if errors.Is(waiting.Err(), context.Canceled) {
		return waiting.Err()
	}
	held := h.lasting
	session, err := j.client.Session(held)
	if err != nil || h.wanted.Err() != nil {
		return j.ended(h)
	}
	margin := session.Timeout() / marginDivisor

	processes, err := startProcesses(held, j.command(margin, variables...), margin)
	if err != nil && held.Err() != nil {
		return j.lost()
	} else if err != nil {
		return cannotStart(err)
	}
	warning := time.NewTimer(0)
	defer warning.Stop()
	for {
		select {
		case <-warning.C:
			// KILL is due a margin after the lease ends, so a longer grace begins before that.
			if j.grace <= margin {
				continue
			}
			if left := time.Until(session.LeaseEnd()) + margin - j.grace; left > 0 {
				warning.Reset(left)
				continue
			}
			j.end(held, processes, margin)
			return j.lost()
		case s := <-signals:
			processes.signal(s)
		case <-h.wanted.Done():
			j.end(held, processes, margin)
			return j.ended(h)
		case status := <-processes.exited:
			// Whatever it left behind would run on without the hold.
			j.end(held, processes, margin)
			if held.Err() != nil {
				return j.lost()
			} else if status != 0 {
				return commandExit(status)
			}
			return nil
		}
	}
}

// end gives the processes their grace, but no more than the margin once the hold is gone.
func (j *job) end(held context.Context, processes *processes, margin time.Duration) {
	grace, cutShort := context.WithTimeout(context.Background(), cmp.Or(j.grace, margin))
	defer cutShort()
	stop := context.AfterFunc(held, func() { time.AfterFunc(margin, cutShort) })
	defer stop()
	processes.end(grace.Done())
}

// setGrace refuses more than the quarter of the session timeout that a healthy lease always has left.
func (j *job) setGrace(ctx context.Context, grace time.Duration) error {
	session, err := j.client.Session(ctx)
	switch {
	case err != nil:
		return err
	case grace < 0:
		return usagef("--grace is negative")
	case grace > session.Timeout()/4:
		return usagef("--grace %v needs a --session-timeout of %v or more, and the server granted %v", grace, 4*grace, session.Timeout())
	}
	j.grace = grace
	return nil
}

func catchForwarded(signals chan<- os.Signal) {
	for _, s := range forwardedSignals {
		if !signal.Ignored(s) { // as under nohup
			signal.Notify(signals, s)
		}
	}
}

// ended says why the command could not run to its end.
func (j *job) ended(h hold) error {
	cause := context.Cause(h.wanted)
	if h.lasting.Err() != nil || cause == nil {
		return j.lost()
	}
	if errors.Is(cause, context.Canceled) {
		cause = errors.New("another is to take over")
	}
	return fmt.Errorf("%s: %w, so the command was ended", j.path, cause)
}

func (j *job) lost() error {
	return fmt.Errorf("%s: %w, so the command was ended", j.path, zkrecipes.ErrLost)
}
