// Package ensemble asks ZooKeeper's servers how they are.
//
// It opens no session, so it works without a quorum and without credentials.
// [Check] sends only the four-letter word srvr, which a server allows by default.
package ensemble

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	defaultTimeout = 3 * time.Second
	maxAnswer      = 32 << 20 // the connections of a very busy server
)

var (
	// ErrNotServing says that a server is up, but has no quorum or is still starting.
	ErrNotServing = zkconn.NewError("up, but not serving: it has no quorum, or is starting", zkconn.Recoverable)
	// ErrNotAllowed says that the server's 4lw.commands.whitelist lacks the word.
	ErrNotAllowed = zkconn.NewError("4lw.commands.whitelist does not allow the question", zkconn.Fatal)
)

// Options say how to reach the servers.
type Options struct {
	// TLS, if set, encrypts the connections.
	TLS *tls.Config
	// Timeout bounds the wait for each server, 3 seconds by default.
	Timeout time.Duration
}

// Server is what one server answered.
type Server struct {
	// Address is its host and port. A name with several addresses gives a Server for each.
	Address string
	// Err says why the other fields are empty.
	Err error
	// Role is leader, follower, observer, standalone or read-only.
	Role string
	// Version is its release.
	Version string
	// Zxid is its last transaction.
	Zxid int64
	// Lag is how many transactions it is behind the leader, or -1 if no leader
	// answered. The servers are asked at once, yet under load it is an estimate.
	Lag int64
	// Latency and MaxLatency are the mean and the longest time that it took for a request since it started.
	Latency, MaxLatency time.Duration
	// RoundTrip is how long our question took, with connecting.
	RoundTrip time.Duration
	// Connections, Outstanding and Nodes count its clients, its queued requests and its nodes.
	Connections, Outstanding, Nodes int
}

// Serving reports whether the server takes writes.
func (s Server) Serving() bool { return s.Err == nil && s.Role != "read-only" }

// Check asks each server of a connect string, and returns them in its order.
// The error is only for a bad string.
func Check(ctx context.Context, connectString string, options Options) ([]Server, error) {
	answers, err := askAll(ctx, connectString, "srvr", options)
	servers := make([]Server, len(answers))
	for i, a := range answers {
		if a.err == nil {
			servers[i], a.err = parseServer(a.text)
		}
		servers[i].Address, servers[i].RoundTrip, servers[i].Err = a.address, a.took, a.err
	}
	setLags(servers)
	return servers, err
}

// Clients returns the address of each session's client. It knows only those of
// servers that allow the four-letter word cons, which by default none does.
func Clients(ctx context.Context, connectString string, options Options) (map[int64]string, error) {
	answers, err := askAll(ctx, connectString, "cons", options)
	clients := map[int64]string{}
	for _, a := range answers {
		for _, match := range connectionLine.FindAllStringSubmatch(a.text, -1) {
			session, _ := strconv.ParseUint(match[2], 16, 64)
			clients[int64(session)] = match[1]
		}
	}
	return clients, err
}

var connectionLine = regexp.MustCompile(`(?m)^ *[^/\s]*/(\S+:\d+)\[\d+\]\(.*\bsid=0x([0-9a-f]+)`)

func parseServer(text string) (Server, error) {
	fields := map[string]string{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(line, ":")
		fields[name] = strings.TrimSpace(value)
	}
	zxid, err := strconv.ParseUint(fields["Zxid"], 0, 64)
	if err != nil || fields["Mode"] == "" {
		return Server{}, fmt.Errorf("not ZooKeeper's answer: %.40q", text)
	}
	s := Server{Role: fields["Mode"], Zxid: int64(zxid)}
	s.Version, _, _ = strings.Cut(fields["Zookeeper version"], ",")
	s.Connections, _ = strconv.Atoi(fields["Connections"])
	s.Outstanding, _ = strconv.Atoi(fields["Outstanding"])
	s.Nodes, _ = strconv.Atoi(fields["Node count"])
	if latencies := strings.Split(fields["Latency min/avg/max"], "/"); len(latencies) == 3 {
		s.Latency, _ = time.ParseDuration(latencies[1] + "ms")
		s.MaxLatency, _ = time.ParseDuration(latencies[2] + "ms")
	}
	return s, nil
}

func setLags(servers []Server) {
	head := int64(-1)
	for _, s := range servers {
		if s.Role == "leader" {
			head = max(head, s.Zxid)
		}
	}
	for i, s := range servers {
		switch {
		case s.Role == "standalone":
		case head < 0 || s.Err != nil:
			servers[i].Lag = -1
		default:
			// A zxid's upper half is the epoch. Until a new leader's first write, its followers show the last one.
			servers[i].Lag = max(head-max(s.Zxid, head>>32<<32), 0)
		}
	}
}

type answer struct {
	address, text string
	took          time.Duration
	err           error
}

func askAll(ctx context.Context, connectString, word string, options Options) ([]answer, error) {
	names, _, err := zkrecipes.ParseConnectString(connectString)
	if err != nil {
		return nil, err
	}
	if options.Timeout <= 0 {
		options.Timeout = defaultTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, options.Timeout)
	defer cancel()
	byName := make([][]answer, len(names))
	var asking sync.WaitGroup
	for i, name := range names {
		asking.Go(func() { byName[i] = askName(ctx, name, word, options.TLS) })
	}
	asking.Wait()
	var answers []answer
	for _, some := range byName {
		answers = append(answers, some...)
	}
	return answers, nil
}

// askName asks every address of a name, but of one family: a host with both is one server.
func askName(ctx context.Context, name, word string, config *tls.Config) []answer {
	host, port, _ := net.SplitHostPort(name)
	if config != nil && config.ServerName == "" {
		config = config.Clone()
		config.ServerName = host
	}
	answers := []answer{{address: name}}
	if ips, _ := net.DefaultResolver.LookupNetIP(ctx, "ip4", host); len(ips) > 1 {
		answers = nil
		for _, ip := range ips {
			answers = append(answers, answer{address: net.JoinHostPort(ip.Unmap().String(), port)})
		}
	}
	var asking sync.WaitGroup
	for i := range answers {
		asking.Go(func() {
			a, began := &answers[i], time.Now()
			a.text, a.err = ask(ctx, a.address, word, config)
			a.took = time.Since(began)
		})
	}
	asking.Wait()
	return answers
}

func ask(ctx context.Context, address, word string, config *tls.Config) (string, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stop()
	var stream io.ReadWriter = conn
	if config != nil {
		stream = tls.Client(conn, config)
	}
	var reply []byte
	_, err = io.WriteString(stream, word)
	if err == nil {
		reply, err = io.ReadAll(io.LimitReader(stream, maxAnswer))
	}
	switch text := string(reply); {
	case strings.Contains(text, "not currently serving requests"):
		return "", ErrNotServing
	case strings.Contains(text, "not in the whitelist"):
		return "", ErrNotAllowed
	case text != "":
		return text, nil
	case ctx.Err() != nil:
		return "", fmt.Errorf("it accepts connections but does not answer: %w", ctx.Err())
	case err != nil:
		return "", err
	}
	return "", errors.New("it closed the connection without an answer; it may want TLS, or have too many connections from here")
}
