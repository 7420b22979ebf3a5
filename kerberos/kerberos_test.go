package kerberos_test

import (
	"context"
	"net"
	"os"
	"path"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/realkdc"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/kerberos"
)

func TestMain(m *testing.M) { zktest.Main(m) }

// shortLife is long enough for a renewal on a busy machine.
const shortLife = 6 * time.Second

// user is a client behind a link of its own.
type user struct {
	*zkrecipes.Client
	link   *faults.Proxy
	logins atomic.Int32 // finished, well or not
	login  *kerberos.Login
}

func (u *user) LogIn(ctx context.Context, host string, exchange func([]byte) ([]byte, error)) error {
	defer u.logins.Add(1)
	return u.login.LogIn(ctx, host, exchange)
}

func tryConnect(t *testing.T, addr string, login *kerberos.Login) (*user, error) {
	t.Cleanup(func() { login.Close() })
	link, err := faults.NewProxy(addr)
	require.NoError(t, err)
	t.Cleanup(link.Close)
	u := &user{link: link, login: login}
	u.Client, err = zkrecipes.Connect(zktest.Context(t), "LocalHost", zkrecipes.WithSASLMechanism(u),
		zkrecipes.WithDialer(func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, link.Addr())
		}))
	if err == nil {
		t.Cleanup(func() { u.Close() })
	}
	return u, err
}

func ownNode(t *testing.T) string { return "/" + path.Base(t.Name()) }

// connect returns a client that has created its own node.
func connect(t *testing.T, addr string, login *kerberos.Login) *user {
	u, err := tryConnect(t, addr, login)
	require.NoError(t, err)
	_, err = u.Create(zktest.Context(t), ownNode(t), nil)
	require.NoError(t, err)
	return u
}

func (u *user) requireOwnNodeAfterACut(t *testing.T) {
	t.Helper()
	before := u.logins.Load()
	u.link.Cut()
	_, _, err := u.Get(zktest.Context(t), ownNode(t))
	require.NoError(t, err)
	require.Greater(t, u.logins.Load(), before)
}

func TestAgainstARealKDCAndRealZooKeeper(t *testing.T) {
	kdc := realkdc.Start(t)
	addr, config := kdc.StartZooKeeper().Addr(), kerberos.WithConfig(kdc.Config)
	fromKeytab := func(t *testing.T, keytab string, options ...kerberos.Option) *kerberos.Login {
		login, err := kerberos.OpenKeytab(zktest.Context(t), keytab, "", append(options, config)...)
		require.NoError(t, err)
		return login
	}
	fromCache := func(t *testing.T, name string, kinitFlags ...string) (login *kerberos.Login, cache, keytab string) {
		cache, keytab = filepath.Join(t.TempDir(), "cache"), kdc.AddUser(name)
		kdc.Kinit(cache, name, keytab, kinitFlags...)
		login, err := kerberos.OpenCache(zktest.Context(t), "FILE:"+cache, config)
		require.NoError(t, err)
		return login, cache, keytab
	}

	// These wait for tickets to expire, which takes real time.
	var expiring sync.WaitGroup
	meanwhile := func(name string, test func(t *testing.T)) { expiring.Go(func() { t.Run(name, test) }) }
	meanwhile("a replaced keytab outlasts its first ticket", func(t *testing.T) {
		u := connect(t, addr, fromKeytab(t, kdc.AddUser("rekeyed", "-maxlife", shortLife.String())))
		kdc.Rekey("rekeyed")
		time.Sleep(shortLife + time.Second)
		u.requireOwnNodeAfterACut(t)
	})
	meanwhile("a renewable ticket is renewed", func(t *testing.T) {
		login, _, _ := fromCache(t, "renewed", "-l", shortLife.String(), "-r", "1h")
		u := connect(t, addr, login)
		time.Sleep(shortLife + time.Second)
		u.requireOwnNodeAfterACut(t)
	})
	meanwhile("an expired ticket waits for kinit by the same user", func(t *testing.T) {
		login, cache, keytab := fromCache(t, "expired", "-l", shortLife.String(), "-r", shortLife.String())
		u := connect(t, addr, login)
		time.Sleep(shortLife + time.Second)
		_, err := kerberos.OpenCache(t.Context(), cache, config)
		require.ErrorIs(t, err, zkrecipes.ErrAuthFailed)
		require.ErrorContains(t, err, "run kinit")

		kdc.Kinit(cache, "other", kdc.AddUser("other"))
		u.link.Cut()
		zktest.Eventually(t, func() bool { return u.logins.Load() > 7 })
		require.Equal(t, zkrecipes.Suspended, u.State())
		kdc.Kinit(cache, "expired", keytab)
		_, _, err = u.Get(zktest.Context(t), ownNode(t))
		assert.NoError(t, err)
	})

	t.Run("nodes belong to the principal", func(t *testing.T) {
		login := fromKeytab(t, kdc.AddUser("app/host1"))
		acl, _, err := connect(t, addr, login).GetACL(zktest.Context(t), ownNode(t))
		require.NoError(t, err)
		assert.Equal(t, "app/host1@"+realkdc.Realm, login.Principal())
		assert.Equal(t, "sasl:"+login.Principal()+":cdrwa", zkrecipes.FormatACL(acl...))
		stranger, err := tryConnect(t, addr, fromKeytab(t, kdc.AddUser("stranger")))
		require.NoError(t, err)
		_, _, err = stranger.Get(zktest.Context(t), ownNode(t))
		assert.ErrorIs(t, err, zkrecipes.ErrNoAuth)
	})
	t.Run("mistakes are named", func(t *testing.T) {
		keytab := kdc.AddUser("ann")
		kdc.AddUser("zookeeper/elsewhere")
		for service, want := range map[string]string{
			"zookeeper/unknown":   "no Kerberos ticket for zookeeper/unknown",
			"zookeeper/elsewhere": "the server refused the Kerberos ticket of ann",
		} {
			_, err := tryConnect(t, addr, fromKeytab(t, keytab, kerberos.WithService(service)))
			assert.ErrorIs(t, err, zkrecipes.ErrAuthFailed)
			assert.ErrorContains(t, err, want)
		}
		require.NoError(t, os.Rename(keytab, keytab+".old"))
		kdc.Rekey("ann")
		_, err := kerberos.OpenKeytab(t.Context(), keytab+".old", "ann", config)
		assert.ErrorIs(t, err, zkrecipes.ErrAuthFailed)
	})
	expiring.Wait()

	t.Run("a reconnect needs no KDC", func(t *testing.T) {
		keytab := kdc.AddUser("bob")
		u := connect(t, addr, fromKeytab(t, keytab))
		kdc.Stop()
		u.requireOwnNodeAfterACut(t)
		_, err := kerberos.OpenKeytab(t.Context(), keytab, "bob", config)
		assert.True(t, zkrecipes.IsRecoverable(err), err)
	})
}
