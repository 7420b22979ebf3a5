package realzk

import (
	"context"
	"errors"
	"os"
	"testing"
)

// NeedJava skips the test unless [ServersEnv] is set, so that plain go test needs only Go.
func NeedJava(t testing.TB) {
	t.Helper()
	if os.Getenv(ServersEnv) == "" {
		t.Skip("needs Java; runs when " + ServersEnv + " is set")
	}
}

// NewServer starts a standalone server with [ForTests] and the settings, and
// closes it when the test ends. It skips the test as [NeedJava] does, and if the
// servers' release lacks a setting.
func NewServer(t testing.TB, settings ...Setting) *Server {
	t.Helper()
	return startFor(t, Start, ForTests().With(settings...))
}

// NewEnsemble is [NewServer] for three voters and any observers.
func NewEnsemble(t testing.TB, settings ...Setting) *Ensemble {
	t.Helper()
	return startFor(t, StartEnsemble, ForTests().With(patientPeers).With(settings...))
}

// patientPeers keeps an ensemble with a short tick together on a busy machine.
var patientPeers = Setting{lines: []string{"initLimit=300", "syncLimit=150"}, jvmFlags: []string{"-Dzookeeper.fastleader.maxNotificationInterval=1000"}}

func startFor[T interface{ Close() }](t testing.TB, start func(context.Context, Config) (T, error), config Config) T {
	t.Helper()
	NeedJava(t)
	started, err := start(t.Context(), config)
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(started.Close)
	return started
}
