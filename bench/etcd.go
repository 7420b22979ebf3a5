package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes/bench/internal/trial"
	"github.com/zkrecipes/zkrecipes/internal/testing/realzk"
)

// startEtcd runs the etcd on the PATH with its defaults, which include fsync:
// as many members as ZooKeeper has, on the same disk.
func (r *runner) startEtcd(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "bench-etcd-")
	if err != nil {
		return err
	}
	r.closers = append(r.closers, func() { _ = os.RemoveAll(dir) })
	members := len(r.addrs)
	addrs := make([]string, 2*members)
	for i := range addrs {
		addrs[i], err = realzk.FreeAddr()
		if err != nil {
			return err
		}
	}
	forClients, forPeers := addrs[:members], addrs[members:]
	var cluster []string
	for i, addr := range forPeers {
		cluster = append(cluster, fmt.Sprintf("%d=http://%s", i, addr))
	}
	for i := range members {
		name, clientURL, peerURL := fmt.Sprint(i), "http://"+forClients[i], "http://"+forPeers[i]
		member := exec.CommandContext(ctx, "etcd", "--name", name, "--data-dir", filepath.Join(dir, name),
			"--listen-client-urls", clientURL, "--advertise-client-urls", clientURL,
			"--listen-peer-urls", peerURL, "--initial-advertise-peer-urls", peerURL,
			"--initial-cluster", strings.Join(cluster, ","))
		if err := member.Start(); err != nil {
			return err
		}
		r.closers = append(r.closers, func() {
			_ = member.Process.Kill()
			_ = member.Wait()
		})
	}
	client, err := dialEtcd(forClients)
	if err != nil {
		return err
	}
	defer client.Close()
	starting, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if _, err := client.Get(starting, "/"); err != nil {
		return fmt.Errorf("wait for etcd: %w", err)
	}
	r.etcdAddrs = forClients
	return nil
}

func dialEtcd(addrs []string) (*clientv3.Client, error) {
	return clientv3.New(clientv3.Config{Endpoints: addrs, Logger: zap.NewNop()})
}

// etcdLocks gives each session a connection and each caller a lease, because
// mutexes that share a lease do not exclude each other.
func etcdLocks(ctx context.Context, t *trial.Trial) error {
	clients, err := trial.OpenSessions(ctx, t, func() (*clientv3.Client, func(), error) {
		client, err := dialEtcd(splitList(t.Servers))
		return client, func() { _ = client.Close() }, err
	})
	if err != nil {
		return err
	}
	leases := make([]*concurrency.Session, len(clients))
	if err := trial.Parallel(ctx, len(clients), func(_ context.Context, caller int) (err error) {
		leases[caller], err = concurrency.NewSession(clients[caller], concurrency.WithContext(ctx))
		return err
	}); err != nil {
		return err
	}
	rooms := make([]trial.Room, t.Size)
	err = t.Loop(ctx, func(caller int) trial.Operation {
		mu := concurrency.NewMutex(leases[caller], lockPath(t, caller))
		return func(ctx context.Context) error {
			if err := mu.Lock(ctx); err != nil {
				return err
			}
			return errors.Join(rooms[caller%t.Size].Visit(1, 1), mu.Unlock(ctx))
		}
	})
	// Leases that were left to expire would cost a later side their writes.
	return errors.Join(err, trial.Parallel(ctx, len(leases), func(_ context.Context, caller int) error { return leases[caller].Close() }))
}
