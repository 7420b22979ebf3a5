package holdtest

import (
	"testing"
	"time"

	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

// RoundTrip is how far the clients of a [Fleet] are from their server.
const RoundTrip = 2 * time.Millisecond

// Fleet connects clients to one new server, for a test in simulated time.
func Fleet(t *testing.T, size int) []*zkrecipestest.Client {
	server := zkrecipestest.NewServer(t)
	clients := make([]*zkrecipestest.Client, size)
	for i := range clients {
		clients[i] = server.Connect(t)
		clients[i].Link.SetDelay(RoundTrip)
	}
	return clients
}

// Requests counts what the clients have sent so far.
func Requests(clients ...*zkrecipestest.Client) (total int) {
	for _, client := range clients {
		total += client.Link.Requests()
	}
	return total
}
