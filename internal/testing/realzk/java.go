package realzk

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Program is Java source that uses ZooKeeper's and Curator's jars.
type Program struct {
	Sources  []string // files; the first is named after the main class
	JVMFlags []string
	Args     []string
}

// Java is a running [Program] that talks in lines on its standard input and output.
type Java struct {
	dir    string
	jars   string
	jvm    *jvm
	stdin  io.WriteCloser
	stdout *os.File
	lines  chan string
}

// StartJava compiles and starts a program. ctx bounds the fetching and compiling only.
func StartJava(ctx context.Context, program Program) (*Java, error) {
	jars, err := classpath(ctx, DefaultVersion)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "java-")
	if err != nil {
		return nil, err
	}
	j := &Java{dir: dir, jars: jars, lines: make(chan string)}
	err = j.compile(ctx, program.Sources)
	if err == nil {
		err = j.start(program)
	}
	if err != nil {
		_ = os.RemoveAll(dir)
		return nil, fmt.Errorf("start %s: %w", program.Sources[0], err)
	}
	return j, nil
}

func (j *Java) compile(ctx context.Context, sources []string) error {
	args := []string{"-cp", j.jars, "-d", j.dir, "-proc:none", "-encoding", "UTF-8"}
	for _, flag := range QuickJVM() {
		args = append(args, "-J"+flag)
	}
	if output, err := exec.CommandContext(ctx, "javac", append(args, sources...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("javac: %w\n%s", err, output)
	}
	return nil
}

func (j *Java) start(program Program) (err error) {
	mainClass := strings.TrimSuffix(filepath.Base(program.Sources[0]), ".java")
	cmd := javaCommand(j.dir+string(os.PathListSeparator)+j.jars,
		slices.Concat(program.JVMFlags, []string{"-Dfile.encoding=UTF-8", mainClass}, program.Args)...)
	// Unlike cmd.StdoutPipe, this one keeps the last lines readable after the exit.
	stdout, childsEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer childsEnd.Close()
	j.stdout, cmd.Stdout = stdout, childsEnd
	j.stdin, err = cmd.StdinPipe()
	if err == nil {
		j.jvm, err = startJVM(cmd, filepath.Join(j.dir, "stderr.log"))
	}
	if err != nil {
		_ = stdout.Close()
		return err
	}
	go func() {
		defer close(j.lines)
		const longestLine = 64 << 20
		scanner := bufio.NewScanner(stdout)
		scanner.Buffer(nil, longestLine)
		for scanner.Scan() {
			j.lines <- scanner.Text()
		}
	}()
	return nil
}

// Send writes one line to the program.
func (j *Java) Send(line string) error {
	if _, err := io.WriteString(j.stdin, line+"\n"); err != nil {
		return j.jvm.explain(fmt.Errorf("write to the Java program: %w", err))
	}
	return nil
}

// Receive returns the program's next line. An error carries the end of its
// standard error.
func (j *Java) Receive(ctx context.Context) (string, error) {
	select {
	case line, open := <-j.lines:
		if !open {
			return "", j.jvm.explain(errors.New("the Java program has ended"))
		}
		return line, nil
	case <-ctx.Done():
		return "", j.jvm.explain(fmt.Errorf("no line from the Java program: %w", ctx.Err()))
	}
}

// Close kills the program. Its sessions are left to time out.
func (j *Java) Close() {
	j.jvm.kill()
	_ = j.stdout.Close()
	for range j.lines {
	}
	_ = os.RemoveAll(j.dir)
}
