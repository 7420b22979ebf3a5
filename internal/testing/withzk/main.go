// Withzk runs a command beside a real ZooKeeper, whose address it passes in
// ZKRECIPES_TEST_SERVERS, and exits with the command's code.
//
//	go run ./internal/testing/withzk -- go test -race ./...
//	go run ./internal/testing/withzk -zookeeper 3.6 -- go test ./lock
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/zkrecipes/zkrecipes/internal/testing/realzk"
)

func main() {
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: withzk [FLAG...] -- COMMAND [ARGUMENT...]")
		flag.PrintDefaults()
	}
	realzk.AddVersionFlag()
	flag.Parse()
	if flag.NArg() == 0 {
		flag.Usage()
		os.Exit(2)
	}
	code, err := run(flag.Args())
	if err != nil {
		fmt.Fprintln(os.Stderr, "withzk:", err)
		os.Exit(1)
	}
	os.Exit(code)
}

func run(command []string) (exitCode int, err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	server, err := realzk.Start(ctx, realzk.ForTests())
	if err != nil {
		return 0, err
	}
	defer server.Close()

	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env = append(os.Environ(), realzk.ServersEnv+"="+server.Addr())
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 5 * time.Second
	err = cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return exit.ExitCode(), nil
	}
	return 0, err
}
