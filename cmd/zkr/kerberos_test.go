package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/internal/testing/realkdc"
)

// kerberized returns a check of zkr's exit code and output under a krb5.conf.
func kerberized(t *testing.T, servers, config, cache string) func(code int, output string, args ...string) {
	return func(code int, output string, args ...string) {
		t.Helper()
		command := exec.CommandContext(t.Context(), "zkr", args...)
		command.Env = append(os.Environ(), "ZK_SERVERS="+servers, "KRB5_CONFIG="+config, "KRB5CCNAME=FILE:"+cache)
		printed, _ := command.CombinedOutput()
		assert.Equal(t, code, command.ProcessState.ExitCode(), "%s", printed)
		assert.Contains(t, string(printed), output)
	}
}

func TestKerberosMistakesAreNamed(t *testing.T) {
	t.Parallel()
	config := filepath.Join(t.TempDir(), "krb5.conf")
	require.NoError(t, os.WriteFile(config, nil, 0o600))
	expect := kerberized(t, "127.0.0.1:1", config, config+".missing")
	expect(exitDenied, "run kinit", "ls", "/", "--kerberos")
	expect(exitUsage, "needs --kerberos-keytab", "ls", "/", "--kerberos-principal", "ann")
	expect(exitUsage, "not both", "ls", "/", "--kerberos-keytab", "a", "--kerberos-cache", "b")
}

func TestKerberosFromAKeytabAndFromKinit(t *testing.T) {
	t.Parallel()
	kdc, cache := realkdc.Start(t), filepath.Join(t.TempDir(), "cache")
	expect := kerberized(t, kdc.StartZooKeeper().Addr(), kdc.Config, cache)
	ann, bob, service := kdc.AddUser("ann"), kdc.AddUser("bob"), "--kerberos-service="+realkdc.Service
	kdc.Kinit(cache, "ann", ann)

	expect(0, "", "create", "/n", "private", "--kerberos-keytab", ann, service)
	expect(0, "private", "get", "/n", service)
	expect(exitDenied, "permission denied", "get", "/n", "--kerberos-keytab", bob, service)
	expect(exitDenied, "zookeeper/127.0.0.1", "get", "/n", "--kerberos")
}
