// Package realkdc runs MIT Kerberos and a ZooKeeper that requires it, on
// loopback and from a temporary directory. It needs Debian's krb5-kdc,
// krb5-admin-server and krb5-user.
package realkdc

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/internal/testing/realzk"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
)

const (
	// Realm is the KDC's only realm.
	Realm = "EXAMPLE.TEST"
	// Service is the principal of the server from [KDC.StartZooKeeper].
	Service = "zookeeper/localhost"
)

// Clients and the KDC share this file. It keeps them away from DNS and the system's realms.
const configText = `[libdefaults]
  default_realm = %[1]s
  dns_lookup_kdc = false
  dns_lookup_realm = false
  dns_canonicalize_hostname = false
  rdns = false
  udp_preference_limit = 1
[kdcdefaults]
  kdc_listen = %[2]s
  kdc_tcp_listen = %[2]s
[realms]
  %[1]s = {
    kdc = %[2]s
    database_name = %[3]s/principal
    key_stash_file = %[3]s/stash
    max_renewable_life = 1d
  }
[logging]
  default = FILE:%[3]s/kdc.log
`

// KDC is a running key distribution center. It stops when the test ends.
type KDC struct {
	Config string // the path of its krb5.conf
	Stop   func()

	t   testing.TB
	dir string
}

// Start skips the test unless real servers are asked for.
func Start(t testing.TB) *KDC {
	t.Helper()
	if os.Getenv(realzk.ServersEnv) == "" {
		t.Skip("needs a real KDC and real ZooKeeper")
	}
	addr, err := realzk.FreeAddr()
	require.NoError(t, err)
	k := &KDC{t: t, dir: t.TempDir()}
	k.Config = k.write("krb5.conf", fmt.Sprintf(configText, Realm, addr, k.dir))
	k.run("kdb5_util", "create", "-s", "-P", "loopback")

	server := k.command("krb5kdc", "-n")
	require.NoError(t, server.Start())
	k.Stop = sync.OnceFunc(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	t.Cleanup(k.Stop)
	zktest.Eventually(t, func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	}, "the KDC to listen")
	return k
}

// AddUser adds a principal, with any flags of kadmin's addprinc, and returns its keytab.
func (k *KDC) AddUser(name string, flags ...string) (keytab string) {
	k.t.Helper()
	k.run("kadmin.local", append(append([]string{"addprinc", "-randkey", "+requires_preauth"}, flags...), name)...)
	return k.Rekey(name)
}

// Rekey gives a principal new keys, and replaces its keytab.
func (k *KDC) Rekey(name string) (keytab string) {
	k.t.Helper()
	keytab = filepath.Join(k.dir, filepath.Base(name)+".keytab")
	k.run("kadmin.local", "ktadd", "-k", keytab+".new", name)
	require.NoError(k.t, os.Rename(keytab+".new", keytab))
	return keytab
}

// Kinit fills a ticket cache from a keytab, with any flags of kinit.
func (k *KDC) Kinit(cache, name, keytab string, flags ...string) {
	k.t.Helper()
	k.run("kinit", append(flags, "-k", "-t", keytab, "-c", "FILE:"+cache, name)...)
}

// StartZooKeeper returns a server that turns away clients without a Kerberos login.
func (k *KDC) StartZooKeeper() *realzk.Server {
	k.t.Helper()
	jaas := fmt.Sprintf(`Server { com.sun.security.auth.module.Krb5LoginModule required
  useKeyTab=true storeKey=true keyTab=%q principal=%q; };`, k.AddUser(Service), Service+"@"+Realm)
	return realzk.NewServer(k.t,
		realzk.Line("authProvider.sasl=org.apache.zookeeper.server.auth.SASLAuthenticationProvider"),
		realzk.Property("java.security.krb5.conf="+k.Config),
		realzk.Property("java.security.auth.login.config="+k.write("jaas.conf", jaas)),
		realzk.Property("zookeeper.sessionRequireClientSASLAuth=true"))
}

func (k *KDC) write(name, text string) (path string) {
	path = filepath.Join(k.dir, name)
	require.NoError(k.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (k *KDC) command(name string, args ...string) *exec.Cmd {
	if name != "kinit" {
		name = "/usr/sbin/" + name // not on an ordinary user's path
	}
	command := exec.Command(name, args...)
	command.Env = append(os.Environ(), "KRB5_CONFIG="+k.Config, "KRB5_KDC_PROFILE="+k.Config)
	return command
}

func (k *KDC) run(name string, args ...string) {
	k.t.Helper()
	output, err := k.command(name, args...).CombinedOutput()
	require.NoError(k.t, err, "%s: %s", name, output)
}
