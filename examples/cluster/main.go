// Command cluster shows a failover. Three workers elect a leader and share a
// lock. Then the leader's network is cut, and another takes over.
//
// It starts an embedded server unless it is given -servers.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"sync"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/election"
	"github.com/zkrecipes/zkrecipes/embedded"
	"github.com/zkrecipes/zkrecipes/lock"
)

func main() {
	servers := flag.String("servers", "", "ZooKeeper connect string, such as 127.0.0.1:2181")
	flag.Parse()
	if err := run(*servers, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

type worker struct {
	name   string
	client *zkrecipes.Client
	link   *link
	log    *log.Logger
}

func run(servers string, out io.Writer) error {
	if servers == "" {
		server, err := embedded.Start()
		if err != nil {
			return err
		}
		defer server.Close()
		servers = server.Addr()
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	logger := log.New(out, "", log.Ltime|log.Lmicroseconds)

	var workers []*worker
	for _, name := range []string{"a", "b", "c"} {
		w := &worker{name: "worker-" + name, link: newLink(), log: logger}
		if err := w.connect(ctx, servers); err != nil {
			return err
		}
		defer w.client.Close()
		workers = append(workers, w)
	}

	var campaigns sync.WaitGroup
	defer campaigns.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	elected := make(chan *worker, len(workers))
	for _, w := range workers {
		campaigns.Go(func() { stop(w.campaign(ctx, elected)) })
	}

	for round := range 2 {
		var leader *worker
		select {
		case leader = <-elected:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		for _, w := range workers {
			if w.link.isCut() {
				continue
			}
			if err := w.bill(ctx); err != nil {
				return err
			}
		}
		if round == 0 {
			logger.Printf("cutting %s off", leader.name)
			leader.link.cut()
		}
	}
	return nil
}

func (w *worker) connect(ctx context.Context, servers string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	w.client, err = zkrecipes.Connect(ctx, servers,
		zkrecipes.WithSessionTimeout(2*time.Second), zkrecipes.WithDialer(w.link.dial))
	return err
}

func (w *worker) campaign(ctx context.Context, elected chan<- *worker) error {
	return election.New(w.client, "/zkrecipes-example/leader").Run(ctx, w.name, func(leading context.Context, term election.Term) error {
		w.log.Printf("%s leads with token %d", w.name, term.Token())
		select {
		case elected <- w:
		default:
		}
		<-leading.Done()
		if ctx.Err() == nil {
			w.log.Printf("%s steps down: %v", w.name, context.Cause(leading))
		}
		return nil
	})
}

func (w *worker) bill(ctx context.Context) error {
	err := lock.New(w.client, "/zkrecipes-example/billing").Do(ctx, func(_ context.Context, hold *lock.Hold) error {
		w.log.Printf("%s holds the billing lock with token %d", w.name, hold.Token())
		return nil
	})
	if err != nil {
		return fmt.Errorf("%s: %w", w.name, err)
	}
	return nil
}
