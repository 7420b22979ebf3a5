package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/ensemble"
)

const defaultAddress = "127.0.0.1:2181"

// connection holds the flags that say where and as whom to connect.
type connection struct {
	flags                              *pflag.FlagSet
	servers, acl                       string
	digestUser, saslUser, passwordFile string
	kerberos                           kerberosFlags
	tls                                bool
	ca, cert, key, serverName          string
	sessionTimeout, connectTimeout     time.Duration
	password                           string
	noPrompt, passCredentials          bool
}

func (c *connection) addFlags(to *pflag.FlagSet) {
	f := pflag.NewFlagSet("connection", pflag.ContinueOnError)
	f.StringVarP(&c.servers, "servers", "s", defaultAddress, "`host:port` list, with an optional /chroot")
	f.DurationVar(&c.sessionTimeout, "session-timeout", 15*time.Second, "how long a crashed holder blocks others")
	f.DurationVar(&c.connectTimeout, "connect-timeout", 3*time.Second, "how long to look for a server")
	f.StringVar(&c.acl, "acl", "", "`scheme:id:perms` list for new nodes; creator-only with credentials, else open")
	f.StringVar(&c.digestUser, "digest", "", "log in as this digest `user`")
	f.StringVar(&c.saslUser, "sasl", "", "log in as this SASL DIGEST-MD5 `user`")
	f.StringVar(&c.passwordFile, "password-file", "", "`file` with the password, in place of $ZK_PASSWORD or a prompt")
	c.kerberos.addFlags(f)
	f.BoolVar(&c.tls, "tls", false, "use TLS; the other --tls flags imply it")
	f.StringVar(&c.ca, "tls-ca", "", "PEM `file` of authorities to trust in place of the system's")
	f.StringVar(&c.cert, "tls-cert", "", "PEM `file` with a client certificate")
	f.StringVar(&c.key, "tls-key", "", "PEM `file` with its key, if that is apart")
	f.StringVar(&c.serverName, "tls-server-name", "", "`name` to expect in every server's certificate")
	f.BoolVar(&c.passCredentials, "pass-credentials", false, "let a COMMAND see $ZK_PASSWORD and the variables that name keys")
	f.VisitAll(func(flag *pflag.Flag) { flag.Usage += " [$" + variableFor(flag) + "]" })
	c.flags = f
	to.AddFlagSet(f)
}

func variableFor(flag *pflag.Flag) string {
	return "ZK_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
}

// readEnvironment fills in the flags that were not given.
func (c *connection) readEnvironment() (err error) {
	c.flags.VisitAll(func(flag *pflag.Flag) {
		value := strings.TrimSpace(os.Getenv(variableFor(flag)))
		if value == "" || flag.Changed {
			return
		}
		if bad := c.flags.Set(flag.Name, value); bad != nil {
			err = fmt.Errorf("$%s: %w", variableFor(flag), bad)
		}
	})
	return err
}

func (c *connection) options() ([]zkrecipes.Option, error) {
	if err := c.readEnvironment(); err != nil {
		return nil, err
	}
	options := []zkrecipes.Option{zkrecipes.WithSessionTimeout(c.sessionTimeout)}
	if c.acl != "" {
		acl, err := zkrecipes.ParseACL(c.acl)
		if err != nil {
			return nil, fmt.Errorf("--acl: %w", err)
		}
		options = append(options, zkrecipes.WithACL(acl...))
	}
	if c.usesTLS() {
		config, err := c.tlsConfig()
		if err != nil {
			return nil, err
		}
		options = append(options, zkrecipes.WithTLS(config))
	}
	if user := cmp.Or(c.digestUser, c.saslUser); user != "" && c.password == "" {
		var err error
		c.password, err = c.passwordOf(user)
		if err != nil {
			return nil, err
		}
	}
	if c.digestUser != "" {
		options = append(options, zkrecipes.WithDigest(c.digestUser, c.password))
	}
	if c.saslUser != "" {
		options = append(options, zkrecipes.WithSASL(c.saslUser, c.password))
	}
	return options, nil
}

func (c *connection) usesTLS() bool { return c.tls || cmp.Or(c.ca, c.cert, c.key, c.serverName) != "" }

// withoutSession returns how to reach the servers for a question that needs no login.
func (c *connection) withoutSession() (options ensemble.Options, err error) {
	err = c.readEnvironment()
	if err == nil && c.usesTLS() {
		options.TLS, err = c.tlsConfig()
	}
	if err != nil {
		return options, usagef("%w", err)
	}
	options.Timeout = c.connectTimeout
	return options, nil
}

func (c *connection) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{ServerName: c.serverName}
	if c.ca != "" {
		authorities, err := readTextFile(c.ca)
		if err != nil {
			return nil, fmt.Errorf("--tls-ca: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("--tls-ca: %s holds no PEM certificate", c.ca)
		}
	}
	if c.cert == "" && c.key != "" {
		return nil, errors.New("--tls-key needs --tls-cert")
	}
	if c.cert != "" {
		cert, err := readTextFile(c.cert)
		if err != nil {
			return nil, fmt.Errorf("--tls-cert: %w", err)
		}
		key, err := readTextFile(cmp.Or(c.key, c.cert))
		if err != nil {
			return nil, fmt.Errorf("--tls-key: %w", err)
		}
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

const passwordSources = "put the password in $ZK_PASSWORD or a --password-file"

// passwordOf never takes one from the command line, which other users can see.
func (c *connection) passwordOf(user string) (password string, err error) {
	if strings.Contains(user, ":") {
		return "", usagef("give the user's name alone, and " + passwordSources)
	}
	text := []byte(os.Getenv("ZK_PASSWORD"))
	if c.passwordFile != "" {
		text, err = readTextFile(c.passwordFile)
	} else if len(text) == 0 && !c.noPrompt {
		text, err = askPassword(user)
	}
	password = strings.TrimRight(string(text), "\r\n")
	if err == nil && password == "" {
		err = usagef("user %q has no password: "+passwordSources, user)
	}
	return password, err
}

// askPassword returns nothing if there is no terminal to ask.
func askPassword(user string) ([]byte, error) {
	if !isTerminal(os.Stdin) {
		return nil, nil
	}
	// In raw mode Ctrl-C is a key, so it cannot leave the terminal without its echo.
	terminal := term.NewTerminal(console{os.Stdin, os.Stderr}, "")
	password, err := inRawMode(func() (string, error) { return terminal.ReadPassword(fmt.Sprintf("Password of %q: ", user)) })
	if err != nil {
		return nil, fmt.Errorf("no password was entered: %w", err)
	}
	return []byte(password), nil
}

// open returns a client. Its requests fail in a long outage, unless they are to wait it out.
func (c *connection) open(waitOutOutages bool) (*zkrecipes.Client, error) {
	options, err := c.options()
	if err != nil {
		return nil, usagef("%w", err)
	}
	if !waitOutOutages {
		options = append(options, zkrecipes.WithRetryPolicy(zkrecipes.RetryPolicy{GiveUpAfter: c.sessionTimeout}))
	}
	ctx, cancel := context.WithTimeout(context.Background(), c.connectTimeout)
	defer cancel()
	login, err := c.kerberosOptions(ctx)
	if err != nil {
		return nil, err
	}
	client, err := zkrecipes.Connect(ctx, c.servers, append(options, login...)...)
	if errors.Is(err, context.DeadlineExceeded) {
		err = codedError{fmt.Errorf("%w\n%s", err, connectAdvice(err)), exitNoServer}
	}
	return client, err
}

// connectAdvice offers a new server only where none is running: beside an ensemble
// that has lost its quorum, an empty one would hand out held locks again.
func connectAdvice(err error) string {
	failed, known := errors.AsType[*zkrecipes.ServersError](err)
	if known && len(failed.Servers) > 0 && !slices.ContainsFunc(failed.Servers, func(s zkrecipes.ServerFailure) bool {
		return s.Name != failed.Servers[0].Name || !isLocal(s.Address) || !errors.Is(s.Err, syscall.ECONNREFUSED)
	}) {
		return `Name your servers with --servers or $ZK_SERVERS, or start one with "zkr serve"`
	}
	return `"zkr status" asks each server how it is`
}

func isLocal(address string) bool {
	parsed, err := netip.ParseAddrPort(address)
	return err == nil && parsed.Addr().IsLoopback()
}

func (a *app) connect(waitOutOutages bool) (err error) {
	if a.client == nil {
		a.client, err = a.server.open(waitOutOutages)
	}
	return err
}

func (a *app) disconnect() {
	if a.client != nil {
		_ = a.client.Close()
	}
}
