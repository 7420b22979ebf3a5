package slot_test

import (
	"context"
	"fmt"
	"log"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/embedded"
	"github.com/zkrecipes/zkrecipes/slot"
)

func Example() {
	ctx := context.Background()
	server, err := embedded.Start()
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	client, err := zkrecipes.Connect(ctx, server.Addr())
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	ports := slot.New(client, "/slots/ports", 100)
	for range 2 {
		s, err := ports.Acquire(ctx)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(8000 + s.Number()) // ours until s.Context() ends
	}
	// Output:
	// 8000
	// 8001
}
