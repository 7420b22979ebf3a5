// Loadbalance shows an HTTP client that spreads its requests over the instances
// of a service while they come and go.
//
//	go run ./examples/loadbalance                           # on an embedded server
//	go run ./examples/loadbalance -servers localhost:2181
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/discovery"
	"github.com/zkrecipes/zkrecipes/embedded"
)

// balancer sends each request to the instance that its picker chooses.
type balancer struct {
	picker *discovery.Picker
	next   http.RoundTripper
}

func (b balancer) RoundTrip(request *http.Request) (*http.Response, error) {
	pick, err := b.picker.Pick()
	if err != nil {
		return nil, err
	}
	defer pick.Done()
	request = request.Clone(request.Context())
	request.URL.Host = pick.HostPort()
	response, err := b.next.RoundTrip(request)
	if err != nil && request.Context().Err() == nil {
		pick.Fail() // a few of these in a row, and the instance is left out for a while
	}
	return response, err
}

// backend is an instance that answers with its id.
type backend struct {
	*discovery.Registration
	server *http.Server
}

func startBackend(ctx context.Context, registry *discovery.Registry, id string) (*backend, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	b := &backend{server: &http.Server{
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, id) }),
		ReadHeaderTimeout: 5 * time.Second,
	}}
	go func() { _ = b.server.Serve(listener) }()
	instance := discovery.Instance{Name: "hello", ID: id, Address: "127.0.0.1", Port: listener.Addr().(*net.TCPAddr).Port}
	b.Registration, err = registry.Register(ctx, instance)
	if err != nil {
		b.server.Close()
		return nil, err
	}
	return b, nil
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

	registry := discovery.New(client, "/zkrecipes-examples/services")
	service, err := registry.Open(ctx, "hello")
	if err != nil {
		return err
	}
	defer service.Close()
	web := &http.Client{Transport: balancer{discovery.RoundRobin(service), &http.Transport{}}, Timeout: 10 * time.Second}

	var backends []*backend
	for _, id := range []string{"a", "b", "c"} {
		b, err := startBackend(ctx, registry, id)
		if err != nil {
			return err
		}
		defer b.server.Close()
		backends = append(backends, b)
		if err := tally(ctx, service, web, id+" came"); err != nil {
			return err
		}
	}
	// Deregister first and stop serving later, so that no request is lost.
	if err := backends[0].Deregister(ctx); err != nil {
		return err
	}
	return tally(ctx, service, web, "a went")
}

// tally prints who answers a dozen requests.
func tally(ctx context.Context, service *discovery.Service, web *http.Client, step string) error {
	// Only so that the counts come out even: the service follows changes by itself.
	if err := service.Sync(ctx); err != nil {
		return err
	}
	answers := map[string]int{}
	for range 12 {
		response, err := web.Get("http://hello/")
		if err != nil {
			return err
		}
		id, err := io.ReadAll(response.Body)
		response.Body.Close()
		if err != nil {
			return err
		}
		answers[string(id)]++
	}
	fmt.Printf("%s: %v\n", step, answers)
	return nil
}
