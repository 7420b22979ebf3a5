package zktest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/internal/testing/realzk"
)

// Curator is a Java program that a test talks to in lines. Its methods fail the
// test on trouble, with the end of the program's standard error.
type Curator struct {
	t    testing.TB
	java *realzk.Java
}

// Curator compiles and starts a Java source file, such as "testdata/Peer.java",
// with Addr as its first argument. That takes seconds, so start one for many
// checks. It skips the test unless the server is real, as only then is Java needed.
func (e *Env) Curator(source string, args ...string) *Curator {
	e.t.Helper()
	if !e.Real() {
		e.t.Skip("needs Java; runs when " + realzk.ServersEnv + " is set")
	}
	java, err := realzk.StartJava(Context(e.t), realzk.Program{
		Sources:  []string{source},
		JVMFlags: realzk.QuickJVM(),
		Args:     append([]string{e.Addr()}, args...),
	})
	require.NoError(e.t, err)
	e.t.Cleanup(java.Close)
	return &Curator{t: e.t, java: java}
}

// Send writes a line to the program.
func (c *Curator) Send(line string) {
	c.t.Helper()
	require.NoError(c.t, c.java.Send(line))
}

// Receive waits for the program's next line.
func (c *Curator) Receive() string {
	c.t.Helper()
	line, err := c.java.Receive(Context(c.t))
	require.NoError(c.t, err)
	return line
}

// Ask sends a line and returns the answer.
func (c *Curator) Ask(line string) string {
	c.t.Helper()
	c.Send(line)
	return c.Receive()
}
