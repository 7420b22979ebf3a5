//go:build unix

package main

import (
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
)

// screen is a terminal in which a shell script runs.
type screen struct {
	transcript
	t    *testing.T
	keys *os.File
}

func openScreen(t *testing.T, env *zktest.Env, script string) *screen {
	cmd := exec.Command("sh", "-c", script+"; echo finished")
	home := t.TempDir()
	cmd.Env = append(os.Environ(), "ZK_SERVERS="+env.Addr(), "HOME="+home, "XDG_CONFIG_HOME="+home)
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 50, Cols: 200})
	require.NoError(t, err)
	s := &screen{t: t, keys: terminal}
	copied := zktest.Go(func() error {
		_, err := io.Copy(s, terminal)
		return err
	})
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = terminal.Close()
		_ = cmd.Wait()
		<-copied
	})
	return s
}

// answer waits for a prompt, clears the screen and types.
func (s *screen) answer(prompt, keys string) {
	s.t.Helper()
	s.await(s.t, prompt)
	s.mu.Lock()
	s.text.Reset()
	s.mu.Unlock()
	_, err := s.keys.WriteString(keys)
	require.NoError(s.t, err)
}

func TestNodesCannotGiveOrdersToATerminal(t *testing.T) {
	env := zktest.New(t)
	_, err := env.DirectClient().Create(zktest.Context(t), "/n\u202e", []byte("é\x1b[2J\u009b\r\xff"), zkrecipes.WithMode(zkrecipes.Ephemeral))
	require.NoError(t, err)
	s := openScreen(t, env, "for c in get 'get --json' 'watch -n1' 'ls -r' create; do zkr $c /n\u202e; done; zkr ls; zkr tree; zkr inspect /")
	s.await(t, "finished")
	assert.Contains(t, s.String(), `é\u001b[2J\u009b\u000d\xff`)
	assert.Contains(t, s.String(), `/n\u202e`)
	assert.NotRegexp(t, "[\x1b\u009b\u202e]", s.String())
}

func TestShellCompletesAndRemembers(t *testing.T) {
	env := zktest.New(t)
	_, err := env.DirectClient().Create(zktest.Context(t), "/app/two words", []byte("found it"), zkrecipes.WithParents())
	require.NoError(t, err)
	s := openScreen(t, env, "trap : INT; zkr shell; echo again; zkr shell")
	s.answer("zkr /> ", "nonsense\x03ge\ta\tt\t\r")
	s.await(t, `get app/two\ words`)
	s.answer("found it\r\nzkr /> ", " watch /app\r")
	s.answer("version 0", "\x03")
	s.answer("zkr /> ", "\x04")
	s.await(t, "again")
	s.answer("zkr /> ", "\x1b[A\r")
	s.answer("found it\r\nzkr /> ", "exit\r")
	s.await(t, "finished")
}

func TestAPasswordIsNotEchoed(t *testing.T) {
	s := openScreen(t, zktest.New(t), "zkr acl digest ann")
	s.answer("Password", "hunter2\r")
	s.await(t, zkrecipes.FormatACL(zkrecipes.DigestACL(zkrecipes.PermAll, "ann", "hunter2")))
	assert.NotContains(t, s.String(), "hunter2")
}

func TestACommandBorrowsTheTerminal(t *testing.T) {
	s := openScreen(t, zktest.New(t), `zkr lock /l -- sh -c 'echo inside; read a; echo "got $a"'; read b; echo "then $b"`)
	s.answer("inside", "\x1aone\r")
	s.answer("got one", "two\r")
	s.await(t, "then two")
}
