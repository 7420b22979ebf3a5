package realzk

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// EnsembleSize is the number of servers in an [Ensemble].
const EnsembleSize = 3

// Ensemble is three servers on loopback. Its methods must not be called concurrently.
type Ensemble struct {
	Servers [EnsembleSize]*Server
	// Network carries the traffic between the servers. It is nil unless the
	// ensemble comes from [StartProxiedEnsemble].
	Network *Network
}

// peerAddrs is where a server listens for the others.
type peerAddrs struct{ quorum, election string }

// StartEnsemble launches the servers and waits until all serve. ctx bounds the
// wait only. Unless the settings say otherwise, initLimit is 10 and syncLimit 5.
func StartEnsemble(ctx context.Context, config Config) (*Ensemble, error) {
	return startEnsemble(ctx, config, nil)
}

// StartProxiedEnsemble is [StartEnsemble] with a [Network] between the servers.
func StartProxiedEnsemble(ctx context.Context, config Config) (*Ensemble, error) {
	return startEnsemble(ctx, config, newNetwork())
}

func startEnsemble(ctx context.Context, config Config, network *Network) (*Ensemble, error) {
	e := &Ensemble{Network: network}
	err := e.prepare(config)
	if err == nil {
		err = e.Revive(ctx)
	}
	if err != nil {
		e.Close()
		return nil, fmt.Errorf("start an ensemble: %w", err)
	}
	return e, nil
}

func (e *Ensemble) prepare(config Config) error {
	var own [EnsembleSize]peerAddrs
	ports, release, err := reserveAddrs(3 * EnsembleSize)
	defer release()
	if err != nil {
		return err
	}
	for i := range own {
		own[i] = peerAddrs{quorum: ports[3*i], election: ports[3*i+1]}
	}
	for i := range e.Servers {
		member := config
		member.Settings = []string{"initLimit=10", "syncLimit=5"}
		for j, addrs := range own {
			if e.Network != nil && i != j {
				if addrs, err = e.Network.route(i, j, addrs); err != nil {
					return err
				}
			}
			_, electionPort, _ := strings.Cut(addrs.election, ":")
			member.Settings = append(member.Settings, fmt.Sprintf("server.%d=%s:%s", j+1, addrs.quorum, electionPort))
		}
		member.Settings = slices.Concat(member.Settings, config.Settings)
		if e.Servers[i], err = prepareAt(member, ports[3*i+2]); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(e.Servers[i].dir, "myid"), fmt.Append(nil, i+1), 0o600); err != nil {
			return err
		}
	}
	return nil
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
		if s != nil {
			s.Close()
		}
	}
	if e.Network != nil {
		e.Network.close()
	}
}
