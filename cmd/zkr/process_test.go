//go:build unix

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
)

// transcript is what a process has printed so far.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (tr *transcript) Write(p []byte) (int, error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.text.Write(p)
}

func (tr *transcript) String() string {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.text.String()
}

func (tr *transcript) await(t *testing.T, want string) {
	t.Helper()
	zktest.Eventually(t, func() bool { return strings.Contains(tr.String(), want) }, "%q in %q", want, tr)
}

// process is a zkr that runs in the background, for no longer than its test.
type process struct {
	*exec.Cmd
	stdout, stderr transcript
	exited         chan struct{}
}

func start(t *testing.T, args ...string) *process { return startProgram(t, "zkr", args...) }

func startProgram(t *testing.T, program string, args ...string) *process {
	p := &process{Cmd: exec.Command(program, args...), exited: make(chan struct{})}
	p.Stdout, p.Stderr, p.WaitDelay = &p.stdout, &p.stderr, zktest.Patience/10
	require.NoError(t, p.Start())
	go func() {
		_ = p.Wait()
		close(p.exited)
	}()
	t.Cleanup(p.kill)
	return p
}

func (p *process) kill() {
	_ = p.Process.Kill()
	<-p.exited
}

func (p *process) exitCode(t *testing.T) int {
	t.Helper()
	zktest.Receive(t, p.exited)
	return p.ProcessState.ExitCode()
}

// newPulse returns a named pipe, and a function that tells whether any process has it open for writing.
func newPulse(t *testing.T) (path string, alive func() bool) {
	path = filepath.Join(t.TempDir(), "pulse")
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	fd, err := syscall.Open(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = syscall.Close(fd) })
	return path, func() bool {
		_, err := syscall.Read(fd, make([]byte, 1))
		return err != nil
	}
}
