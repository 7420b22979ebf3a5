//go:build unix

package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

var forwardedSignals = []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2}

// watchdogs has the process ids of those that live. Its mutex is held while one starts,
// or another would inherit its pipes, and keep them open after it has died.
var watchdogs = struct {
	sync.Mutex
	live map[int]bool
}{live: map[int]bool{}}

// processes is a command with its descendants, which zkr steers through their watchdog.
type processes struct {
	exited     chan int      // gets the command's status
	gone       chan struct{} // closed when the watchdog has exited
	watchdog   *exec.Cmd
	orders     *os.File
	reports    *os.File
	group      int
	foreground bool // they have our terminal
}

func startProcesses(held context.Context, cmd *exec.Cmd, margin time.Duration) (*processes, error) {
	// Ctrl-Z would cost the hold. The command inherits this.
	signal.Ignore(syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU)
	if err := adoptOrphans(); err != nil {
		return nil, err
	}
	owner, err := unix.IoctlGetInt(syscall.Stdin, unix.TIOCGPGRP)
	p := &processes{exited: make(chan int, 1), gone: make(chan struct{}), foreground: err == nil && cmd.Stdin == os.Stdin && owner == ownGroup()}
	if err := p.startWatchdog(cmd); err != nil {
		return nil, fmt.Errorf("start the command's watchdog: %w", err)
	}
	// Twice the margin lets zkr act first, and is still half of what the lease leaves.
	if err := p.startCommand(held, 2*margin); err != nil {
		p.end(nil)
		return nil, fmt.Errorf("%s: %w", cmd.Path, err)
	}
	go p.beat(held, margin/2)
	go func() {
		status, err := p.report()
		if err != nil { // the watchdog was killed, and end kills the command
			status = 128 + int(syscall.SIGKILL)
		}
		p.exited <- status
	}()
	return p, nil
}

// startWatchdog passes its pipes under the numbers that they have here, so that the
// command still gets any descriptor 3 and 4 that zkr was given.
func (p *processes) startWatchdog(cmd *exec.Cmd) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	watchdogs.Lock()
	defer watchdogs.Unlock()
	var orders, reports [2]int
	if err := syscall.Pipe(orders[:]); err != nil {
		return err
	}
	defer syscall.Close(orders[0])
	p.orders = privateFile(orders[1])
	if err := syscall.Pipe(reports[:]); err != nil {
		return err
	}
	defer syscall.Close(reports[1])
	p.reports = privateFile(reports[0])

	p.watchdog = exec.Command(self, append([]string{watchdogArgument, strconv.Itoa(orders[0]), strconv.Itoa(reports[1])}, cmd.Args...)...)
	p.watchdog.Stdin, p.watchdog.Stdout, p.watchdog.Stderr = cmd.Stdin, cmd.Stdout, cmd.Stderr
	p.watchdog.Env, p.watchdog.WaitDelay = cmd.Env, cmd.WaitDelay
	p.watchdog.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of reach of what hits our group
	if err := p.watchdog.Start(); err != nil {
		return err
	}
	watchdogs.live[p.watchdog.Process.Pid] = true
	go func() {
		defer close(p.gone)
		_ = p.watchdog.Wait()
		watchdogs.Lock()
		defer watchdogs.Unlock()
		delete(watchdogs.live, p.watchdog.Process.Pid)
	}()
	return nil
}

// privateFile returns a file that programs which we start do not inherit.
func privateFile(fd int) *os.File {
	syscall.CloseOnExec(fd)
	return os.NewFile(uintptr(fd), "pipe")
}

// startCommand looks at the hold once the watchdog is up, which can take long on a busy machine.
func (p *processes) startCommand(held context.Context, maxSilence time.Duration) error {
	if _, err := p.report(); err != nil {
		return err
	}
	if err := held.Err(); err != nil {
		return err
	}
	if _, err := fmt.Fprintln(p.orders, int64(maxSilence), p.foreground); err != nil {
		return err
	}
	pid, err := p.report()
	if pid < 0 {
		return syscall.Errno(-pid)
	}
	p.group = pid
	return err
}

func (p *processes) report() (number int, err error) {
	if _, err := fmt.Fscanln(p.reports, &number); err != nil {
		return 0, fmt.Errorf("its watchdog is gone: %w", err)
	}
	return number, nil
}

func (p *processes) order(order byte) error {
	_, err := p.orders.Write([]byte{order})
	return err
}

func (p *processes) beat(held context.Context, interval time.Duration) {
	for held.Err() == nil && p.order(orderBeat) == nil {
		time.Sleep(interval)
	}
}

func ownGroup() int {
	id, _ := unix.Getpgid(0)
	return id
}

func (p *processes) signal(s os.Signal) { _ = syscall.Kill(-p.group, s.(syscall.Signal)) }

// killOrphans spares the watchdogs of other commands.
func (p *processes) killOrphans() int {
	watchdogs.Lock()
	defer watchdogs.Unlock()
	return signalDescendants(p.group, syscall.SIGKILL, slices.Collect(maps.Keys(watchdogs.live))...).reached
}

// end asks all of them to stop, and kills those that are left at the deadline.
func (p *processes) end(deadline <-chan struct{}) {
	if p.group != 0 {
		_ = p.order(orderTerminate)
		select {
		case <-p.gone:
		case <-deadline:
		}
	}
	_ = p.orders.Close()
	<-p.gone
	_ = p.reports.Close()
	if !p.watchdog.ProcessState.Success() && p.group != 0 {
		// Someone killed the watchdog, so its children have become ours.
		for p.killOrphans() > 0 {
			time.Sleep(pollInterval)
		}
	}
	if p.foreground {
		_ = unix.IoctlSetPointerInt(syscall.Stdin, unix.TIOCSPGRP, ownGroup())
	}
}
