// Package realzk runs Apache ZooKeeper, and Java programs that use Curator, for
// tests and benchmarks. It needs a JDK and Maven on the PATH, and fetches the
// official jars of the release that [VersionEnv] names.
package realzk

import (
	"fmt"
	"os"
	"os/exec"
)

// QuickJVM returns the flags for a JVM that starts fast and stays small, at the
// price of its top speed.
func QuickJVM() []string {
	return []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"}
}

// jvm is a running Java process.
type jvm struct {
	process *os.Process
	logPath string
	exited  chan struct{}
}

// startJVM starts the command, with any output that it has no use for in a log.
func startJVM(cmd *exec.Cmd, logPath string) (*jvm, error) {
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stderr = log
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	dieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	j := &jvm{process: cmd.Process, logPath: logPath, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		close(j.exited)
	}()
	return j, nil
}

func javaCommand(classpath string, args ...string) *exec.Cmd {
	return exec.Command("java", append([]string{"-cp", classpath, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"}, args...)...)
}

func (j *jvm) running() bool {
	select {
	case <-j.exited:
		return false
	default:
		return true
	}
}

func (j *jvm) kill() {
	_ = j.process.Kill()
	<-j.exited
}

// explain adds the end of the log to an error.
func (j *jvm) explain(err error) error {
	const tail = 4000
	log, _ := os.ReadFile(j.logPath)
	return fmt.Errorf("%w; its log ends:\n%s", err, log[max(0, len(log)-tail):])
}
