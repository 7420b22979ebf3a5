package realzk

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// ServersEnv names the variable that points tests at a real ZooKeeper.
const ServersEnv = "ZKRECIPES_TEST_SERVERS"

const startTimeout = 2 * time.Minute

// Server is one ZooKeeper process, on loopback and with a temporary directory.
// Its methods must not be called concurrently.
type Server struct {
	addr, dir string
	jars      string
	jvmFlags  []string
	jvm       *jvm
}

// Start launches a standalone server and waits until it serves. ctx bounds the
// wait only.
func Start(ctx context.Context, config Config) (*Server, error) {
	s := &Server{}
	if err := s.start(ctx, config); err != nil {
		s.Close()
		return nil, fmt.Errorf("start ZooKeeper: %w", err)
	}
	return s, nil
}

func (s *Server) start(ctx context.Context, config Config) error {
	if err := config.check(false); err != nil {
		return err
	}
	jars, err := classpath(ctx, Version())
	if err != nil {
		return err
	}
	addr, err := FreeAddr()
	if err != nil {
		return err
	}
	if err := s.prepare(config, jars, addr); err != nil {
		return err
	}
	return s.Restart(ctx)
}

// prepare lays out the server's directory.
func (s *Server) prepare(config Config, jars, addr string) error {
	dir, err := os.MkdirTemp("", "zookeeper-")
	if err != nil {
		return err
	}
	*s = Server{addr: addr, dir: dir, jars: jars, jvmFlags: config.JVMFlags}
	return os.WriteFile(s.configPath(), []byte(config.render(dir, addr)), 0o600)
}

func (s *Server) configPath() string { return filepath.Join(s.dir, "zoo.cfg") }

// LogPath returns the file with the server's warnings. Close removes it.
func (s *Server) LogPath() string { return filepath.Join(s.dir, "server.log") }

// Addr returns the host:port for clients. It stays the same across restarts.
func (s *Server) Addr() string { return s.addr }

// Restart stops the server if it runs, starts it on the same data and waits
// until it serves.
func (s *Server) Restart(ctx context.Context) error {
	s.Stop()
	if err := s.launch(); err != nil {
		return err
	}
	return s.awaitServing(ctx)
}

func (s *Server) launch() (err error) {
	// This class runs a standalone server unless the settings list an ensemble.
	args := slices.Concat(s.jvmFlags, []string{"org.apache.zookeeper.server.quorum.QuorumPeerMain", s.configPath()})
	s.jvm, err = startJVM(javaCommand(s.jars, args...), s.LogPath())
	return err
}

func (s *Server) awaitServing(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for !s.serving(ctx) {
		select {
		case <-time.After(50 * time.Millisecond):
		case <-s.jvm.exited:
			return s.jvm.explain(errors.New("the server exited"))
		case <-ctx.Done():
			return s.jvm.explain(fmt.Errorf("the server is not serving: %w", ctx.Err()))
		}
	}
	return nil
}

func (s *Server) serving(ctx context.Context) bool { return strings.Contains(s.status(ctx), "Mode: ") }

func (s *Server) status(ctx context.Context) string {
	// A server that is still starting may accept and never answer.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	answer, _ := FourLetterWord(ctx, s.addr, "srvr")
	return answer
}

// Stop asks the process to end and waits for it. The data stays.
func (s *Server) Stop() {
	if s.jvm != nil && s.jvm.process.Signal(syscall.SIGTERM) == nil {
		select {
		case <-s.jvm.exited:
		case <-time.After(10 * time.Second):
		}
	}
	s.Kill()
}

// Kill ends the process as a crash would. The data stays.
func (s *Server) Kill() {
	if s.jvm != nil {
		s.jvm.kill()
	}
}

// Close kills the process and removes its data.
func (s *Server) Close() {
	s.Kill()
	_ = os.RemoveAll(s.dir)
}

// FourLetterWord sends a command such as "mntr" to a server and returns the answer.
func FourLetterWord(ctx context.Context, addr, word string) (string, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := io.WriteString(conn, word); err != nil {
		return "", err
	}
	answer, err := io.ReadAll(conn)
	return string(answer), err
}

// Figure returns a whole number from a server's answer to mntr, such as zk_watch_count.
func Figure(ctx context.Context, addr, name string) (int, error) {
	figures, err := FourLetterWord(ctx, addr, "mntr")
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(figures) {
		if value, found := strings.CutPrefix(line, name+"\t"); found {
			return strconv.Atoi(strings.TrimSpace(value))
		}
	}
	return 0, fmt.Errorf("%s does not report %s", addr, name)
}
