package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// The console sends Ctrl-C to the command too, so zkr only has to outlive it.
var forwardedSignals = []os.Signal{os.Interrupt}

var resumeProcess = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")

// processes is a job object, which Windows ends even if zkr is killed outright.
type processes struct {
	job     windows.Handle
	exited  chan int // gets the command's status
	running sync.WaitGroup
}

func runAsWatchdog() bool { return false }

func startProcesses(held context.Context, cmd *exec.Cmd, _ time.Duration) (*processes, error) {
	if err := held.Err(); err != nil {
		return nil, err
	}
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	g := &processes{job: job, exited: make(chan int, 1)}
	// Suspended, it cannot start a child before it is in the job.
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_SUSPENDED}
	if err := cmd.Start(); err != nil {
		g.end(nil)
		return nil, err
	}
	if err := g.adopt(cmd.Process.Pid); err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		g.end(nil)
		return nil, fmt.Errorf("put the command in a job object: %w", err)
	}
	g.running.Go(func() {
		_ = cmd.Wait()
		g.exited <- cmd.ProcessState.ExitCode()
	})
	return g, nil
}

func (g *processes) adopt(pid int) error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	if _, err := windows.SetInformationJobObject(g.job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits))); err != nil {
		return err
	}
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE|windows.PROCESS_SUSPEND_RESUME, false, uint32(pid))
	if err != nil {
		return err
	}
	defer windows.CloseHandle(process)
	if err := windows.AssignProcessToJobObject(g.job, process); err != nil {
		return err
	}
	if status, _, _ := resumeProcess.Call(uintptr(process)); status != 0 {
		return windows.NTStatus(status)
	}
	return nil
}

func (g *processes) signal(os.Signal) {}

// end gives no grace, as Windows has no signal to ask with.
func (g *processes) end(<-chan struct{}) {
	_ = windows.TerminateJobObject(g.job, exitLost)
	_ = windows.CloseHandle(g.job)
	g.running.Wait()
}
