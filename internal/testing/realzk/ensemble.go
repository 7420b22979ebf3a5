package realzk

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// EnsembleSize is the number of voters in an [Ensemble].
const EnsembleSize = 3

// Ensemble is servers on loopback. Its methods must not be called concurrently.
type Ensemble struct {
	Servers []*Server // the voters, then any observers
	// Network carries the traffic between the servers, if the ensemble comes from
	// [StartProxiedEnsemble]. Otherwise it only leads observers to followers.
	Network *Network
	proxied bool
}

// peerAddrs is where a server listens.
type peerAddrs struct{ quorum, election, observers, client string }

// StartEnsemble launches the servers and waits until all serve. ctx bounds the
// wait only. Unless the settings say otherwise, initLimit is 10 and syncLimit 5.
func StartEnsemble(ctx context.Context, config Config) (*Ensemble, error) {
	return startEnsemble(ctx, config, false)
}

// StartProxiedEnsemble is [StartEnsemble] with a [Network] between the servers.
func StartProxiedEnsemble(ctx context.Context, config Config) (*Ensemble, error) {
	return startEnsemble(ctx, config, true)
}

func startEnsemble(ctx context.Context, config Config, proxied bool) (*Ensemble, error) {
	e := &Ensemble{Network: newNetwork(), proxied: proxied}
	err := e.prepare(ctx, config)
	if err == nil {
		err = e.Revive(ctx)
	}
	if err != nil {
		e.Close()
		return nil, fmt.Errorf("start an ensemble: %w", err)
	}
	return e, nil
}

func (e *Ensemble) prepare(ctx context.Context, config Config) error {
	if err := config.check(true); err != nil {
		return err
	}
	jars, err := classpath(ctx, Version())
	if err != nil {
		return err
	}
	const portsEach = 4
	observers, masters := config.observers()
	ports, release, err := reserveAddrs(portsEach * (EnsembleSize + observers))
	defer release()
	if err != nil {
		return err
	}
	var all []peerAddrs
	for own := range slices.Chunk(ports, portsEach) {
		all = append(all, peerAddrs{quorum: own[0], election: own[1], observers: own[2], client: own[3]})
	}
	for i, own := range all {
		lines, err := e.membership(i, all, masters)
		if err != nil {
			return err
		}
		member, server := config, &Server{}
		member.Settings = slices.Concat([]string{"initLimit=10", "syncLimit=5"}, lines, config.Settings)
		e.Servers = append(e.Servers, server)
		if err := server.prepare(member, jars, own.client); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(server.dir, "myid"), fmt.Append(nil, i+1), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// membership returns the lines of zoo.cfg that tell one server about the others.
func (e *Ensemble) membership(self int, all []peerAddrs, masters bool) (lines []string, err error) {
	for i, addrs := range all {
		if e.proxied && i != self {
			addrs, err = e.Network.route(self, i, addrs)
			if err != nil {
				return nil, err
			}
		}
		role := "participant"
		if i >= EnsembleSize {
			role = "observer"
		}
		lines = append(lines, fmt.Sprintf("server.%d=%s:%s:%s;%s", i+1, addrs.quorum, port(addrs.election), role, all[i].client))
	}
	master := all[self].observers
	if self >= EnsembleSize {
		lines = append(lines, "peerType=observer")
		master, err = e.Network.routeToFollowers(self, all[:EnsembleSize])
	}
	if masters {
		lines = append(lines, "observerMasterPort="+port(master))
	}
	return lines, err
}

func port(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}

// Addrs returns each server's host:port for clients.
func (e *Ensemble) Addrs() (addrs []string) {
	for _, s := range e.Servers {
		addrs = append(addrs, s.addr)
	}
	return addrs
}

// Revive starts every server that is not running, and waits until all serve.
func (e *Ensemble) Revive(ctx context.Context) error {
	for _, s := range e.Servers {
		if s.jvm == nil || !s.jvm.running() {
			if err := s.launch(); err != nil {
				return err
			}
		}
	}
	for _, s := range e.Servers {
		if err := s.awaitServing(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Leader waits until exactly one server says that it leads, and returns its index.
func (e *Ensemble) Leader(ctx context.Context) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		var leaders []int
		for i, s := range e.Servers {
			if strings.Contains(s.status(ctx), "Mode: leader") {
				leaders = append(leaders, i)
			}
		}
		if len(leaders) == 1 {
			return leaders[0], nil
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return 0, errors.Join(errors.New("the ensemble has no leader"), ctx.Err())
		}
	}
}

// Close kills the servers and removes their data.
func (e *Ensemble) Close() {
	for _, s := range e.Servers {
		s.Close()
	}
	e.Network.close()
}
