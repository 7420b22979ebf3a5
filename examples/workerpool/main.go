// Workerpool shares jobs among two pools of workers. One job fails once and is
// retried; another always fails and ends as a dead letter.
//
//	go run ./examples/workerpool                           # on an embedded server
//	go run ./examples/workerpool -servers localhost:2181
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/embedded"
	"github.com/zkrecipes/zkrecipes/queue"
)

type job struct {
	Image string `json:"image"`
}

func openJobs(conn zkrecipes.Conn, path string) *queue.Queue[job] {
	return queue.New(conn, path, codec.JSON[job](), queue.WithMaxAttempts(3))
}

// resizer stands for real work. A job may come twice, so doing it twice must do no harm.
type resizer struct{ resized atomic.Int64 }

func (r *resizer) resize(ctx context.Context, j job) error {
	info, _ := queue.InfoFrom(ctx)
	switch {
	case j.Image == "corrupt.png":
		return errors.New("not an image")
	case j.Image == "photo-7.png" && info.Attempt == 1:
		return queue.RetryAfter(50*time.Millisecond, errors.New("storage is busy"))
	}
	r.resized.Add(1)
	return nil
}

// runPool would be a process of its own.
func runPool(ctx context.Context, servers, path string, r *resizer) error {
	client, err := zkrecipes.Connect(ctx, servers)
	if err != nil {
		return err
	}
	defer client.Close()
	// In a shutdown, the jobs that have begun get ten seconds to finish.
	return openJobs(client, path).Consume(ctx, r.resize, queue.WithWorkers(4), queue.WithDrain(10*time.Second))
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
	path := "/zkrecipes-examples/workerpool-" + uuid.NewString()
	defer func() { _ = client.DeleteAll(ctx, path) }()

	jobs, batch := openJobs(client, path), []job{{"corrupt.png"}}
	for i := range 20 {
		batch = append(batch, job{fmt.Sprintf("photo-%d.png", i)})
	}
	if err := jobs.Put(ctx, batch...); err != nil {
		return err
	}

	var r resizer
	var pools sync.WaitGroup
	defer pools.Wait()
	working, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	for range 2 {
		pools.Go(func() { stop(runPool(working, servers, path, &r)) })
	}
	if err := awaitEmpty(working, jobs); err != nil {
		return err
	}

	fmt.Println("resized", r.resized.Load(), "of", len(batch))
	for letter, err := range jobs.DeadLetters(ctx) {
		if err != nil {
			return err
		}
		fmt.Printf("gave up on %s after %d attempts: %s\n", letter.Value.Image, letter.Attempts, letter.Reason)
	}
	return nil
}

func awaitEmpty(ctx context.Context, jobs *queue.Queue[job]) error {
	for {
		if left, err := jobs.Len(ctx); err != nil || left == 0 {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
}
