package main

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/zkrecipes/zkrecipes/embedded"
)

type serveFlags struct {
	listen, dataDir     string
	memory, verbose     bool
	tick, sweepInterval time.Duration
	tls                 connection // its files only
}

func (a *app) serveCommand() *cobra.Command {
	var f serveFlags
	command := &cobra.Command{
		Use: "serve", Short: "Run a server for development or a single machine", Args: cobra.NoArgs,
		Long: "Run a server for development or a single machine. It does not replicate.\n\nIt prints its address once it accepts clients, and runs until it is interrupted.",
		RunE: func(command *cobra.Command, _ []string) error {
			// An empty variable in a script must not turn a protection off.
			for _, name := range []string{"tls-cert", "tls-key", "tls-ca"} {
				if flag := command.Flag(name); flag.Changed && flag.Value.String() == "" {
					return usagef("--%s names no file", name)
				}
			}
			f.tls.tls = a.server.tls
			a.started = true
			return a.serve(f)
		},
	}
	command.Flags().StringVarP(&f.listen, "listen", "l", defaultAddress, "`host:port`; a port alone is on loopback, and port 0 is any free one")
	command.Flags().StringVar(&f.dataDir, "data-dir", "", "where to keep the data (default zkr/data in the user's configuration directory)")
	command.Flags().BoolVar(&f.memory, "memory", false, "keep nothing on disk")
	command.Flags().BoolVar(&f.verbose, "verbose", false, "log sessions too")
	command.Flags().DurationVar(&f.tick, "tick", 0, "hold session timeouts between 2 and 20 ticks, as ZooKeeper's tickTime does (default: from 100ms to 1m)")
	command.Flags().DurationVar(&f.sweepInterval, "sweep-interval", time.Minute, "how often to delete emptied containers and nodes past their TTL")
	// These hide the client's flags of the same names.
	command.Flags().StringVar(&f.tls.cert, "tls-cert", "", "PEM `file` with the server's certificate; clients must then use TLS")
	command.Flags().StringVar(&f.tls.key, "tls-key", "", "PEM `file` with its key, if that is apart")
	command.Flags().StringVar(&f.tls.ca, "tls-ca", "", "PEM `file` of authorities; clients must then show a certificate from one")
	command.MarkFlagsMutuallyExclusive("data-dir", "memory")
	return command
}

// options returns those for time and TLS.
func (f *serveFlags) options() ([]embedded.Option, error) {
	options := []embedded.Option{embedded.WithSweepInterval(f.sweepInterval)}
	if f.tick != 0 {
		options = append(options, embedded.WithTickTime(f.tick))
	}
	if f.tls.cert == "" {
		if f.tls.tls || cmp.Or(f.tls.key, f.tls.ca) != "" {
			return nil, usagef("a server needs --tls-cert for TLS")
		}
		return options, nil
	}
	config, err := f.tls.tlsConfig()
	if err != nil {
		return nil, err
	}
	if config.RootCAs != nil {
		config.ClientCAs, config.ClientAuth = config.RootCAs, tls.RequireAndVerifyClientCert
	}
	return append(options, embedded.WithTLS(config)), nil
}

func (a *app) serve(f serveFlags) error {
	if !strings.Contains(f.listen, ":") {
		f.listen = ":" + f.listen
	}
	host, port, err := net.SplitHostPort(strings.TrimSpace(f.listen))
	if err != nil || port == "" {
		return usagef("--listen takes host:port or a port")
	}
	level := zap.WarnLevel
	if f.verbose {
		level = zap.DebugLevel
	}
	log := zap.New(zapcore.NewCore(zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig()), zapcore.Lock(zapcore.AddSync(a.stderr)), level))
	options, err := f.options()
	if err != nil {
		return err
	}
	options = append(options, embedded.WithListenAddr(net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port)), embedded.WithLogger(log))
	if !f.memory && f.dataDir == "" {
		// Not the working directory: a start from another would hand out the same ids again.
		base, err := os.UserConfigDir()
		if err != nil {
			return usagef("give --data-dir or --memory: %w", err)
		}
		f.dataDir = filepath.Join(base, "zkr", "data")
	}
	if !f.memory {
		options = append(options, embedded.WithDataDir(f.dataDir))
	}

	ctx, stop := interruptible()
	defer stop()
	server, err := embedded.Start(options...)
	if err != nil {
		return err
	}
	defer server.Close()
	a.notef("serving; the data is in %s", cmp.Or(f.dataDir, "memory only"))
	if bound, err := netip.ParseAddrPort(server.Addr()); err == nil && !bound.Addr().IsLoopback() && f.tls.cert == "" {
		a.notef("other machines can connect, without TLS; only ACLs protect the nodes")
	}
	if err := a.result(map[string]string{"address": server.Addr()}, server.Addr()); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-server.Done():
	}
	if err := server.Close(); err != nil {
		return fmt.Errorf("the server stopped: %w", err)
	}
	return nil
}
