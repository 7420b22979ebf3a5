package zkrecipestest_test

import (
	"testing"
	"testing/synctest"

	"github.com/zkrecipes/zkrecipes/lock"
	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

var t *testing.T // stands for the argument of your test

// A holder is cut off, and stops before its rival starts. The session timeout
// passes in simulated time.
func ExampleConnect() {
	synctest.Test(t, func(t *testing.T) {
		client := zkrecipestest.Connect(t)
		rival := client.Server.Connect(t)

		hold, err := lock.New(client, "/locks/billing").Acquire(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		client.Link.Blackhole()

		if _, err := lock.New(rival, "/locks/billing").Acquire(t.Context()); err != nil {
			t.Fatal(err)
		}
		if hold.Context().Err() == nil {
			t.Error("two holders")
		}
	})
}
