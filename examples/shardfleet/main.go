// Shardfleet spreads twelve shards over three hosts, and takes them through a
// rolling deploy in which no shard moves. Then a fourth host joins.
//
//	go run ./examples/shardfleet                           # on an embedded server
//	go run ./examples/shardfleet -servers localhost:2181
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/embedded"
	"github.com/zkrecipes/zkrecipes/partition"
)

const (
	shards = 12
	// grace is longer than a restart takes.
	grace = time.Minute
)

// runHost would be a process of its own, named for its host.
func runHost(ctx context.Context, servers, path, name string, work func(context.Context, partition.Part) error) error {
	client, err := zkrecipes.Connect(ctx, servers)
	if err != nil {
		return err
	}
	defer client.Close()
	return partition.New(client, path, shards, partition.WithGrace(grace)).Run(ctx, name, work)
}

// store stands for the database that the shards write to. It refuses older tokens.
type store struct {
	mu      sync.Mutex
	tokens  [shards]int64
	writers [shards]string
	moves   int
}

func (s *store) open(part partition.Part, host string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if part.Token() < s.tokens[part.Index] {
		return errors.New("a newer owner has opened the shard")
	}
	if s.writers[part.Index] != host {
		s.moves++
	}
	s.tokens[part.Index], s.writers[part.Index] = part.Token(), host
	return nil
}

func (s *store) takeMoves() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	moves := s.moves
	s.moves = 0
	return moves
}

// fleet stands for the system that starts and stops the processes.
type fleet struct {
	servers, path string
	store         store
	fail          context.CancelCauseFunc

	mu      sync.Mutex
	serving map[string]int // shards, by host and version
}

func (f *fleet) start(ctx context.Context, host, version string) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var process sync.WaitGroup
	process.Go(func() {
		err := runHost(ctx, f.servers, f.path, host, func(ctx context.Context, part partition.Part) error {
			if err := f.store.open(part, host); err != nil {
				return err
			}
			f.count(host+" "+version, +1)
			defer f.count(host+" "+version, -1)
			<-ctx.Done() // real work goes here, until the shard moves or the host stops
			return nil
		})
		if ctx.Err() == nil {
			f.fail(err)
		}
	})
	return func() {
		cancel()
		process.Wait()
	}
}

func (f *fleet) count(process string, change int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.serving[process] += change
}

// awaitReady is a deploy's health check.
func (f *fleet) awaitReady(ctx context.Context, process string, want int) error {
	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		f.mu.Lock()
		ready := f.serving[process] == want
		f.mu.Unlock()
		if ready {
			return nil
		}
	}
	return context.Cause(ctx)
}

func main() {
	servers := flag.String("servers", "", "connect string (default: an embedded server)")
	flag.Parse()
	if err := run(*servers); err != nil {
		log.Fatal(err)
	}
}

func run(servers string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if servers == "" {
		srv, err := embedded.Start()
		if err != nil {
			return err
		}
		defer srv.Close()
		servers = srv.Addr()
	}
	client, err := zkrecipes.Connect(ctx, servers)
	if err != nil {
		return err
	}
	defer client.Close()
	path := "/zkrecipes-examples/shardfleet-" + uuid.NewString()
	defer func() { _ = client.DeleteAll(ctx, path) }()

	working, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	return deploy(working, client, &fleet{servers: servers, path: path, fail: fail, serving: map[string]int{}})
}

func deploy(ctx context.Context, client *zkrecipes.Client, f *fleet) error {
	hosts, stops := []string{"host-a", "host-b", "host-c"}, map[string]func(){}
	defer func() {
		for _, stop := range stops {
			stop()
		}
	}()
	for i, host := range hosts {
		stops[host] = f.start(ctx, host, "v1")
		if err := f.awaitReady(ctx, host+" v1", shards/(i+1)); err != nil {
			return err
		}
	}
	f.store.takeMoves()

	for _, host := range hosts {
		stops[host]()
		stops[host] = f.start(ctx, host, "v2")
		if err := f.awaitReady(ctx, host+" v2", shards/3); err != nil {
			return err
		}
	}
	fmt.Println("the deploy moved", f.store.takeMoves(), "shards")

	stops["host-d"] = f.start(ctx, "host-d", "v2")
	if err := f.awaitReady(ctx, "host-d v2", shards/4); err != nil {
		return err
	}
	fmt.Println("adding host-d moved", f.store.takeMoves(), "shards")

	state, err := partition.Read(ctx, client, f.path)
	if err != nil {
		return err
	}
	part := state.Locate("customer-42")
	fmt.Println("customer-42 is in shard", part.Index, "on", part.Owner)
	return nil
}
