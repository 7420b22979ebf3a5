package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"go/build"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/text/encoding/unicode"

	"github.com/zkrecipes/zkrecipes/internal/testing/realzk"
	"github.com/zkrecipes/zkrecipes/internal/testing/testcert"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
)

// TestMain puts this program on the PATH as zkr.
func TestMain(m *testing.M) { testscript.Main(leakChecked{m}, map[string]func(){"zkr": main}) }

type leakChecked struct{ *testing.M }

func (m leakChecked) Run() int {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "ZK_") {
			_ = os.Unsetenv(name)
		}
	}
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0") // or each zkr would take a second to exit
	_ = os.Setenv("ZK_CONNECT_TIMEOUT", zktest.Patience.String())
	code := m.M.Run()
	if err := goleak.Find(); code == 0 && err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return code
}

func onRealZooKeeper() bool { return os.Getenv(realzk.ServersEnv) != "" }

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata", Setup: setUpScript, Deadline: time.Now().Add(5 * time.Minute),
		Cmds:      map[string]func(*testscript.TestScript, bool, []string){"status": status, "await": await, "resave": resave},
		Condition: func(name string) (bool, error) { return name == "real" && onRealZooKeeper(), nil },
	})
}

func TestOnlyPublicPackagesAreImported(t *testing.T) {
	context := build.Default
	context.UseAllFiles = true // of every system
	program, err := context.ImportDir(".", 0)
	require.NoError(t, err)
	for _, path := range program.Imports {
		assert.NotContains(t, path, "/internal")
	}
}

func TestLongWorkShowsProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var messages strings.Builder
		progress := (&output{stderr: &messages}).progress("deleted")
		progress.add(1)
		assert.Empty(t, messages.String())
		time.Sleep(2 * time.Second)
		progress.add(2)
		assert.Equal(t, "zkr: deleted 3 nodes\n", messages.String())
	})
}

// setUpScript gives a script a chroot in $ZK_SERVERS, which is $SERVER$ROOT, and
// the same server behind mutual TLS at $SECURE.
func setUpScript(script *testscript.Env) error {
	t := script.T().(testing.TB)
	env, ca := zktest.New(t), testcert.NewAuthority(t)
	server, client := strings.TrimSuffix(env.Addr(), env.Root), ca.Issue(t, "ann")
	first, _, _ := strings.Cut(server, ",")
	for name, value := range map[string]string{
		"ZK_SERVERS": env.Addr(), "SERVER": server, "ROOT": env.Root, "NOQUORUM": serveWithoutQuorum(t),
		"GORACE": os.Getenv("GORACE"), "ZK_CONNECT_TIMEOUT": os.Getenv("ZK_CONNECT_TIMEOUT"), "HOME": script.WorkDir, "AppData": script.WorkDir,
		"SECURE": testcert.Front(t, first, &tls.Config{
			Certificates: []tls.Certificate{ca.Issue(t, "127.0.0.1").Certificate}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: ca.Pool(),
		}),
	} {
		script.Setenv(name, value)
	}
	write := func(name string, data []byte) error {
		return os.WriteFile(filepath.Join(script.WorkDir, name), data, 0o600)
	}
	return errors.Join(write("ca.pem", ca.CertPEM), write("cert.pem", client.CertPEM), write("key.pem", client.KeyPEM),
		write("binary", []byte("\xff\xfe\x00\x1b\r\n")), write("huge", make([]byte, maxInput+1)), write("latin1", []byte("{\n\"a\": \"\xe9\"}")))
}

// serveWithoutQuorum acts as such a server does: it answers srvr, and drops clients.
func serveWithoutQuorum(t testing.TB) (addr string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			request := make([]byte, 1024)
			if n, _ := conn.Read(request); string(request[:n]) == "srvr" {
				_, _ = io.WriteString(conn, "This ZooKeeper instance is not currently serving requests\n")
			}
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

func TestAScriptWithOldMacLineEndsIsNotOneComment(t *testing.T) {
	_, err := splitLine("# Set up.\rcreate /a\r")
	assert.ErrorContains(t, err, "CR alone")
}

func FuzzAQuotedWordIsKeptAsTyped(f *testing.F) {
	f.Add(`{"a": "b\" ]"} C:\temp\ `)
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = splitLine(text)
		if !strings.ContainsAny(text, "'\r\n") {
			words, err := splitLine("set '" + text + "'")
			require.NoError(t, err)
			require.Equal(t, []string{"set", text}, words)
		}
	})
}

// status CODE PROGRAM ARGS... expects an exit code.
func status(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("want exit code %s, got %v", args[0], err)
	}
}

// await PATTERN PROGRAM ARGS... repeats a program until its output matches.
func await(ts *testscript.TestScript, _ bool, args []string) {
	want := regexp.MustCompile("(?m)" + args[0])
	for deadline := time.Now().Add(zktest.Patience); ts.Exec(args[1], args[2:]...) != nil || !want.MatchString(ts.ReadFile("stdout")); {
		if time.Now().After(deadline) {
			ts.Fatalf("no match for %s", want)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// resave FROM TO utf8|utf16le|utf16be saves a file as Windows editors do: with a byte-order mark and CRLF.
func resave(ts *testscript.TestScript, _ bool, args []string) {
	encoder := unicode.UTF8BOM.NewEncoder()
	if order, ok := map[string]unicode.Endianness{"utf16le": unicode.LittleEndian, "utf16be": unicode.BigEndian}[args[2]]; ok {
		encoder = unicode.UTF16(order, unicode.UseBOM).NewEncoder()
	}
	saved, err := encoder.String(strings.ReplaceAll(ts.ReadFile(args[0]), "\n", "\r\n"))
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(saved), 0o600))
}
