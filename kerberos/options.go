package kerberos

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/jcmturner/gokrb5/v8/config"
)

const hostMarker = "_HOST"

type settings struct{ service, configPath string }

// Option changes a setting of a [Login].
type Option func(*settings)

// WithService names the servers' principal, zookeeper/_HOST by default. _HOST
// stands for each server's name in the connect string, in lower case; DNS has no
// say in it. Without an @REALM, the realm comes from domain_realm in krb5.conf,
// or is the client's.
func WithService(principal string) Option {
	return func(s *settings) { s.service = strings.TrimSpace(principal) }
}

// WithConfig names the krb5.conf to read, in place of the first file of
// $KRB5_CONFIG, or else /etc/krb5.conf. Files that it includes are not read.
func WithConfig(path string) Option {
	return func(s *settings) { s.configPath = path }
}

func configure(options []Option) (service string, loaded *config.Config, err error) {
	paths := append(filepath.SplitList(os.Getenv("KRB5_CONFIG")), "")
	s := settings{service: "zookeeper/" + hostMarker, configPath: cmp.Or(paths[0], "/etc/krb5.conf")}
	for _, apply := range options {
		if apply == nil {
			return "", nil, errors.New("an option is nil")
		}
		apply(&s)
	}
	if parsePrincipal(s.service, "").name == "" {
		return "", nil, errors.New("the service principal has no name")
	}
	err = parseFile(s.configPath, func(text []byte) (err error) {
		loaded, err = config.NewFromReader(bytes.NewReader(bytes.TrimPrefix(text, []byte("\ufeff"))))
		if _, harmless := errors.AsType[config.UnsupportedDirective](err); harmless {
			return nil
		}
		return err
	})
	if err != nil {
		return "", nil, fmt.Errorf("krb5.conf: %w", err)
	}
	return s.service, loaded, nil
}
