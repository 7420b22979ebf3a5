package main

import "fmt"

func Example() {
	if err := run(""); err != nil {
		fmt.Println(err)
	}
	// Output:
	// the deploy moved 0 shards
	// adding host-d moved 3 shards
	// customer-42 is in shard 11 on host-d
}
