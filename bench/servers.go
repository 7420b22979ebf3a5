package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/realzk"
)

// connect starts ZooKeeper, unless servers were given.
func (r *runner) connect(ctx context.Context) (err error) {
	addrs := splitList(r.servers)
	if r.ensemble {
		ensemble, err := realzk.StartEnsemble(ctx, realzk.Config{})
		if err != nil {
			return err
		}
		addrs, r.closers = ensemble.Addrs(), append(r.closers, ensemble.Close)
	} else if len(addrs) == 0 {
		server, err := realzk.Start(ctx, realzk.Config{})
		if err != nil {
			return err
		}
		addrs, r.closers = []string{server.Addr()}, append(r.closers, server.Close)
	}
	r.addrs = zk.FormatServers(addrs)
	r.admin, err = realzk.DialStock(ctx, strings.Join(r.addrs, ","))
	if err != nil {
		return err
	}
	r.closers = append(r.closers, r.admin.Close, r.harness.close, closeOwnServers)
	return nil
}

func (o options) describeServers() string {
	switch {
	case o.ensemble:
		return "Three servers of ZooKeeper " + realzk.Version()
	case o.servers != "":
		return fmt.Sprintf("Your %d server(s)", len(splitList(o.servers)))
	}
	return "One server of ZooKeeper " + realzk.Version()
}

// hop is a proxy's server and delay.
type hop struct {
	addr  string
	delay time.Duration
}

// route returns what a side connects to. Proxies and etcd start on first use, and stay.
func (r *runner) route(ctx context.Context, p peer, delay time.Duration) (string, error) {
	if p == etcd && r.etcdAddrs == nil {
		if err := r.startEtcd(ctx); err != nil {
			return "", err
		}
	}
	addrs := slices.Clone(r.addrs)
	if p == etcd {
		addrs = slices.Clone(r.etcdAddrs)
	}
	for i, addr := range addrs {
		if delay == 0 {
			break
		}
		if r.proxies[hop{addr, delay}] == nil {
			proxy, err := faults.NewProxy(addr)
			if err != nil {
				return "", err
			}
			proxy.SetDelay(delay)
			r.proxies[hop{addr, delay}] = proxy
			r.closers = append(r.closers, proxy.Close)
		}
		addrs[i] = r.proxies[hop{addr, delay}].Addr()
	}
	return strings.Join(addrs, ","), nil
}

// countRequests returns how many the servers have received, pings included.
func (r *runner) countRequests(ctx context.Context) (int, error) {
	total := 0
	for _, addr := range r.addrs {
		received, err := realzk.Figure(ctx, addr, "zk_packets_received")
		if err != nil {
			return 0, err
		}
		total += received
	}
	return total, nil
}
