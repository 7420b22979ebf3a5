package session

import (
	"slices"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes/internal/client/driver"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const maxPathLength = 4096

// Config is a client's settings, complete and valid.
type Config struct {
	driver.Config
	Chroot      string // empty, or a path other than the root
	ACL         []zk.ACL
	MaxRequest  int
	GiveUpAfter time.Duration
	WallClock   func(now time.Time) time.Time // the reading of now that goes on during a suspend
	Telemetry   zkconn.Telemetry
}

// OwnACL grants everything to this client, and to nobody else if it has an identity.
func (c *Config) OwnACL() []zk.ACL {
	if len(c.Credentials) > 0 || c.SASL != nil || c.hasCertificate() {
		return zk.AuthACL(zk.PermAll)
	}
	return zk.WorldACL(zk.PermAll)
}

func (c *Config) hasCertificate() bool {
	return c.TLS != nil && (len(c.TLS.Certificates) > 0 || c.TLS.GetClientCertificate != nil)
}

// absolute checks a caller's path and returns it as the server knows it.
func (c *Config) absolute(path string, sequential bool) (string, error) {
	if len(path) > maxPathLength {
		return "", zkconn.Because(zkconn.ErrInvalidPath, "it is longer than %d bytes", maxPathLength)
	}
	if err := zpath.Validate(path, sequential); err != nil {
		return "", zkconn.Because(zkconn.ErrInvalidPath, "%w", err)
	}
	if path == "/" && !sequential && c.Chroot != "" {
		return c.Chroot, nil
	}
	return c.Chroot + path, nil
}

func (c *Config) relative(path string) string {
	if path == c.Chroot {
		return "/"
	}
	return strings.TrimPrefix(path, c.Chroot)
}

// explain adds the likely causes to a permission error. The server accepts any
// digest password, so a wrong one shows only here.
func (c *Config) explain(err error) error {
	if err == zkconn.ErrInvalidACL && c.hasCertificate() { //nolint:errorlint // as below
		return zkconn.Because(err, "if the server does not ask for client certificates, this client has no identity to grant; set an ACL with zkrecipes.WithACL")
	}
	if err != zkconn.ErrNoAuth { //nolint:errorlint // a wrapped one is explained already
		return err
	}
	const grant = "the node's creator must grant this client access with zkrecipes.WithACL"
	if slices.ContainsFunc(c.Credentials, func(c driver.Credential) bool { return c.Scheme == "digest" }) {
		return zkconn.Because(err, "the digest password is probably wrong; if not, "+grant)
	}
	return zkconn.Because(err, "credentials may be missing; if not, "+grant)
}
