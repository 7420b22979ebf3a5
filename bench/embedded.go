package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/bench/internal/trial"
	"github.com/zkrecipes/zkrecipes/embedded"
	"github.com/zkrecipes/zkrecipes/internal/testing/realzk"
)

// These compare servers, so each side brings its own: -servers and -delay do not apply.
func init() {
	register(&workload{
		name: "embedded-start", about: "starts of a server, up to a client's first write",
		class: "ServerStart", sides: sides{ours: ourStarts},
		targets: []target{atLeast(5, curator, p50), reaches(2, p50)},
	}, &workload{
		name: "embedded-memory", about: "writes of 100 B by 4 stock sessions of 16 callers, without fsync",
		shape: trial.Shape{Sessions: 4, Callers: 16}, grows: callers,
		sides:   sides{ours: ourWritesInMemory, zookeeper: writesToZooKeeper(realzk.Config{NoForceSync: true})},
		targets: []target{atLeast(2, zookeeper, rate)},
	}, &workload{
		name: "embedded-durable", about: "the same with fsync",
		shape: trial.Shape{Sessions: 4, Callers: 16}, grows: callers,
		sides: sides{ours: ourDurableWrites, zookeeper: writesToZooKeeper(realzk.Config{})},
	})
}

// ourStarts does what ServerStart.java does, over a socket too.
func ourStarts(ctx context.Context, t *trial.Trial) error {
	for t.HasTime() {
		var server *embedded.Server
		var client *zkrecipes.Client
		err := t.Once(1, func() (err error) {
			server, err = embedded.Start()
			if err != nil {
				return err
			}
			client, err = zkrecipes.Connect(ctx, server.Addr())
			if err != nil {
				return err
			}
			_, err = client.Create(ctx, "/first", trial.Payload(0))
			return err
		})
		if client != nil {
			err = errors.Join(err, client.Close())
		}
		if server != nil {
			err = errors.Join(err, server.Close())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func ourWritesInMemory(ctx context.Context, t *trial.Trial) error { return writesToEmbedded(ctx, t) }

func ourDurableWrites(ctx context.Context, t *trial.Trial) error {
	dir, err := scratchDir(t)
	if err != nil {
		return err
	}
	return writesToEmbedded(ctx, t, embedded.WithDataDir(dir))
}

// scratchDir lasts for the trial, on the disk that real ZooKeeper gets too.
func scratchDir(t *trial.Trial) (string, error) {
	dir, err := os.MkdirTemp("", "bench-")
	if err == nil {
		t.Cleanup(func() { _ = os.RemoveAll(dir) })
	}
	return dir, err
}

func writesToEmbedded(ctx context.Context, t *trial.Trial, options ...embedded.Option) error {
	server, err := embedded.Start(options...)
	if err != nil {
		return err
	}
	t.Cleanup(func() { _ = server.Close() })
	return writesTo(ctx, t, server.Addr())
}

// ownServers stay up from round to round, so that they stay warm.
var ownServers []*realzk.Server

func closeOwnServers() {
	for _, server := range ownServers {
		server.Close()
	}
}

func writesToZooKeeper(config realzk.Config) trial.Side {
	var server *realzk.Server
	return func(ctx context.Context, t *trial.Trial) (err error) {
		if server == nil {
			server, err = realzk.Start(ctx, config)
			if err != nil {
				return err
			}
			ownServers = append(ownServers, server)
		}
		return writesTo(ctx, t, server.Addr())
	}
}

// writesTo has each caller overwrite a node of its own on the server at addr.
func writesTo(ctx context.Context, t *trial.Trial, addr string) error {
	t.Servers = addr
	conns, err := t.StockConns(ctx)
	if err != nil {
		return err
	}
	nodes := make([]string, len(conns))
	for caller, conn := range conns {
		nodes[caller], err = conn.Create(fmt.Sprint(t.Path, "-", caller), nil, zk.FlagEphemeral, trial.OpenACL)
		if err != nil {
			return err
		}
	}
	return t.Loop(ctx, func(caller int) trial.Operation {
		payload, version := trial.Payload(0), int32(0)
		return func(context.Context) error {
			_, err := conns[caller].Set(nodes[caller], payload, version) // fails if a write was lost
			version++
			return err
		}
	})
}
