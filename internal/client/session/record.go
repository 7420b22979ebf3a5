package session

import (
	"crypto/tls"
	"crypto/x509"
	"sync/atomic"

	"github.com/zkrecipes/zkrecipes/internal/wire"
)

const (
	// A create gains its sequence number and its directory's version.
	createExpansion = sequenceDigits + 4
	aclEntrySize    = 12 + len("digest")
	// A SHA-256 digest in base64. The password's size does not count, but is no harm.
	digestSize = 44
	// The server may map a SASL name to another.
	saslIdentitySize = 256
)

// maxRecord is the largest log record that we let a server write. It reads back
// twice its request limit, and cannot restart from a larger record.
func (c *Config) maxRecord() int { return c.MaxRequest * 3 / 2 }

// expansion is how much larger than their request the operations are in the
// server's log, where each "auth" entry of an ACL stands as all our identities.
func (c *Client) expansion(ops []wire.Op) (bytes int) {
	identities := c.identitiesSize()
	for i := range ops {
		if ops[i].Code.IsCreate() {
			bytes += createExpansion
		}
		for _, entry := range ops[i].ACL {
			if entry.Scheme == "auth" {
				bytes += identities
			}
		}
	}
	return bytes
}

func (c *Client) identitiesSize() (bytes int) {
	for _, credential := range c.config.Credentials {
		bytes += aclEntrySize + len(credential.Secret) + digestSize
	}
	if c.config.SASL != nil {
		bytes += aclEntrySize + saslIdentitySize
	}
	if subject := int(c.subjectSize.Load()); subject > 0 {
		bytes += aclEntrySize + 3*subject // as text, an unknown attribute is in hex
	}
	return bytes
}

// measuringSubjects returns config, which now keeps the size of the largest
// subject of a client certificate in size.
func measuringSubjects(config *tls.Config, size *atomic.Int64) *tls.Config {
	if config == nil {
		return nil
	}
	measure := func(certificate *tls.Certificate) {
		if certificate == nil || len(certificate.Certificate) == 0 {
			return
		}
		if leaf, err := x509.ParseCertificate(certificate.Certificate[0]); err == nil {
			size.Store(max(size.Load(), int64(len(leaf.RawSubject))))
		}
	}
	for i := range config.Certificates {
		measure(&config.Certificates[i])
	}
	config = config.Clone()
	if get := config.GetClientCertificate; get != nil {
		config.GetClientCertificate = func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
			certificate, err := get(request)
			measure(certificate)
			return certificate, err
		}
	}
	return config
}
