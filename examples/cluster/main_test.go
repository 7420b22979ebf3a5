package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
)

func TestMain(m *testing.M) { zktest.Main(m) }

func TestTheLeaderStepsDownBeforeTheNextLeads(t *testing.T) {
	servers := ""
	if env := zktest.New(t); env.Real() {
		servers = env.Addr()
	}
	var out strings.Builder
	require.NoError(t, run(servers, &out))
	require.Regexp(t, `(?s)leads with token.*billing lock.*cutting.*steps down: hold lost.*leads with token.*billing lock`, out.String())
}
