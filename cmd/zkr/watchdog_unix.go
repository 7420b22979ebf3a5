//go:build unix

package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"
)

// The watchdog is a second process, and the parent of a user's command. It acts when
// zkr cannot: it kills the command's descendants if zkr dies, and pauses them
// while zkr is stopped.
//
// It reports three numbers, a line each: 0 when it is up, the command's process
// id or a negated errno, and the command's status. Its orders are a line of
// settings, and then single bytes. The end of the orders means kill.
const watchdogArgument = "__guard"

const (
	orderBeat byte = iota
	orderTerminate
)

const pollInterval = 2 * time.Millisecond

// tally counts the live processes that a signal was sent to.
type tally struct{ reached, refused int }

func (t *tally) add(sendErr error) {
	if sendErr == nil {
		t.reached++
	} else if errors.Is(sendErr, syscall.EPERM) {
		t.refused++
	}
}

type watchdog struct {
	group     int           // the command's process id, and that of its group
	exited    atomic.Bool   // the command itself has
	childless chan struct{} // closed when no child is left to wait for
}

// runAsWatchdog reports whether this process was started as a watchdog, and if so does the job.
func runAsWatchdog() bool {
	if len(os.Args) < 5 || os.Args[1] != watchdogArgument {
		return false
	}
	catchForwarded(make(chan os.Signal, 1)) // the command would inherit an Ignore
	signal.Ignore(syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU)
	orders, reports := inheritedFile(os.Args[2]), inheritedFile(os.Args[3])
	fmt.Fprintln(reports, 0)
	var maxSilence time.Duration
	var foreground bool
	if _, err := fmt.Fscanln(orders, &maxSilence, &foreground); err != nil {
		return true
	}
	pid, err := startInOwnGroup(os.Args[4:], foreground)
	if err != nil {
		errno := syscall.ENOENT
		errors.As(err, &errno)
		fmt.Fprintln(reports, -int(errno))
		return true
	}
	fmt.Fprintln(reports, pid)
	w := &watchdog{group: pid, childless: make(chan struct{})}
	go w.reap(reports)
	w.obey(bytesOf(orders), maxSilence)
	w.kill()
	return true
}

func inheritedFile(number string) *os.File {
	fd, _ := strconv.Atoi(number)
	return privateFile(fd)
}

func startInOwnGroup(argv []string, foreground bool) (pid int, err error) {
	if err := adoptOrphans(); err != nil {
		return 0, err
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Foreground: foreground}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	return cmd.Process.Pid, nil
}

// reap waits for the command, and for the orphans that fall to the watchdog.
func (w *watchdog) reap(reports io.Writer) {
	defer close(w.childless)
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if errors.Is(err, syscall.ECHILD) {
			return
		}
		if pid == w.group && !w.exited.Load() {
			w.exited.Store(true)
			fmt.Fprintln(reports, statusOf(status))
		}
	}
}

// statusOf counts death by a signal as shells do.
func statusOf(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

func bytesOf(r io.Reader) <-chan byte {
	bytes := make(chan byte)
	go func() {
		defer close(bytes)
		one := make([]byte, 1)
		for {
			if _, err := r.Read(one); err != nil {
				return
			}
			bytes <- one[0]
		}
	}()
	return bytes
}

// obey returns when the orders end, or no process is left. It answers
// silence with a pause, which unlike a kill costs nothing if zkr was only slow.
func (w *watchdog) obey(orders <-chan byte, maxSilence time.Duration) {
	owed := 0 // beats, before the pause ends
	var poll <-chan time.Time
	silence := time.NewTicker(maxSilence)
	for !w.allGone() {
		select {
		case <-poll:
		case <-silence.C:
			w.pause()
			// A zkr that wakes up may beat once before it sees that its lease is over.
			owed = 2
		case order, open := <-orders:
			switch {
			case !open:
				return
			case order == orderTerminate:
				poll = time.Tick(pollInterval)
				if !w.allGone() {
					signalDescendants(w.group, syscall.SIGTERM)
				}
			default:
				if owed == 1 {
					signalDescendants(w.group, syscall.SIGCONT)
				}
				owed = max(owed-1, 0)
				silence.Reset(maxSilence)
			}
		}
	}
}

// pause signals again while more turn up: one may have forked after it was listed.
func (w *watchdog) pause() {
	for before := -1; ; {
		now := signalDescendants(w.group, syscall.SIGSTOP).reached
		if now <= before {
			return
		}
		before = now
	}
}

func (w *watchdog) allGone() bool {
	select {
	case <-w.childless:
		return errors.Is(syscall.Kill(-w.group, 0), syscall.ESRCH)
	default:
		return false
	}
}

func (w *watchdog) kill() {
	for !w.allGone() {
		exited := w.exited.Load()
		left := signalDescendants(w.group, syscall.SIGKILL)
		if exited && left.reached == 0 && left.refused > 0 {
			fmt.Fprintln(os.Stderr, "zkr: the command leaves processes of another user behind, which zkr may not end")
			return
		}
		time.Sleep(pollInterval)
	}
}
