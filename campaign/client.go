package main

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/zkrecipes/zkrecipes/campaign/internal/history"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
)

// route is one session's proxies, one for each server.
type route []*faults.Proxy

// server returns the index of the server that the session is connected to, or -1.
func (r route) server() int {
	for i, proxy := range r {
		if proxy.Connections() > 0 {
			return i
		}
	}
	return -1
}

// client is a process that runs the workloads.
type client struct {
	index   int
	routes  [history.Sessions]route
	cmd     *exec.Cmd
	stdin   io.WriteCloser
	replies chan history.Event // closed when the process has ended

	mu     sync.Mutex
	events []history.Event
}

func (c *client) start(program, dir string, args, servers []string) (err error) {
	args = append([]string{fmt.Sprint("-index=", c.index)}, args...)
	for session := range c.routes {
		var addrs []string
		for _, server := range servers {
			proxy, err := faults.NewProxy(server)
			if err != nil {
				return err
			}
			c.routes[session], addrs = append(c.routes[session], proxy), append(addrs, proxy.Addr())
		}
		args = append(args, strings.Join(addrs, ","))
	}
	log, err := os.Create(filepath.Join(dir, fmt.Sprintf("client-%d.log", c.index)))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(program, args...)
	// On one thread, whatever holds up the lease's timer holds up the heartbeat too.
	cmd.Env, cmd.Stderr = append(os.Environ(), "GOMAXPROCS=1", "GORACE=halt_on_error=1"), log
	c.stdin, err = cmd.StdinPipe()
	if err != nil {
		return err
	}
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err == nil {
		c.cmd, c.replies = cmd, make(chan history.Event, 1)
		go c.listen(gob.NewDecoder(stdout))
	}
	return err
}

func (c *client) listen(decoder *gob.Decoder) {
	defer close(c.replies)
	for {
		var e history.Event
		if decoder.Decode(&e) != nil {
			return
		}
		if e.Kind == history.Reply {
			c.replies <- e
			continue
		}
		c.mu.Lock()
		c.events = append(c.events, e)
		c.mu.Unlock()
	}
}

// tell sends a command and waits for it to be done.
func (c *client) tell(ctx context.Context, command history.Command) error {
	// The client has a shorter limit of its own, and then says what is stuck.
	ctx, cancel := context.WithTimeout(ctx, 90*time.Second)
	defer cancel()
	_, err := fmt.Fprintln(c.stdin, command)
	if err == nil {
		select {
		case reply, open := <-c.replies:
			if !open {
				err = errors.New("it has ended")
			} else if reply.Outcome != history.OK {
				err = errors.New(reply.Key)
			}
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	if err != nil {
		return fmt.Errorf("process %d, told %q: %w", c.index, command, err)
	}
	return nil
}

func (c *client) eachLink(do func(*faults.Link)) {
	for _, route := range c.routes {
		for _, proxy := range route {
			do(proxy.Link)
		}
	}
}

// close makes the process write its goroutines to its log as it ends.
func (c *client) close() {
	if c.cmd != nil {
		_ = c.cmd.Process.Signal(syscall.SIGQUIT)
		_ = c.cmd.Process.Signal(resumeSignal)
		for range c.replies {
		}
		_ = c.cmd.Wait()
	}
	for _, route := range c.routes {
		for _, proxy := range route {
			proxy.Close()
		}
	}
}
