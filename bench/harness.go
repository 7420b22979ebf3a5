package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/zkrecipes/zkrecipes/bench/internal/trial"
	"github.com/zkrecipes/zkrecipes/internal/testing/realzk"
)

// harness is the JVM that runs Curator's sides.
type harness struct{ java *realzk.Java }

func (h *harness) run(ctx context.Context, class string, spec trial.Spec) (trial.Result, error) {
	var r trial.Result
	answer, err := h.ask(ctx, fmt.Sprintf("%s %s %s %d %d %d %d",
		class, spec.Servers, spec.Path, spec.Sessions, spec.Callers, spec.Size, spec.Duration.Milliseconds()))
	if err == nil {
		if _, notOK := fmt.Sscanf(answer, "ok %d %d %d %d", &r.Count, &r.Elapsed, &r.P50, &r.P99); notOK != nil {
			err = errors.New(strings.TrimPrefix(answer, "error "))
		}
	}
	if err != nil {
		h.close() // threads that it left running would slow the next side
	}
	return r, err
}

func (h *harness) ask(ctx context.Context, request string) (string, error) {
	if err := h.java.Send(request); err != nil {
		return "", err
	}
	return h.java.Receive(ctx)
}

func (h *harness) start(ctx context.Context) (err error) {
	sources, _ := filepath.Glob(filepath.Join("curator", "*.java"))
	main := slices.Index(sources, filepath.Join("curator", "Harness.java"))
	if main < 0 {
		return errors.New("curator/Harness.java is not here; run the benchmark in its own directory")
	}
	sources[0], sources[main] = sources[main], sources[0]
	h.java, err = realzk.StartJava(ctx, realzk.Program{Sources: sources, JVMFlags: []string{
		"-Xms1g",
		"-XX:+UseParallelGC",        // the collector with the best throughput
		"-Djute.maxbuffer=67108864", // or long listings would fail
		"-Dzookeeper.admin.enableServer=false",
	}})
	return err
}

func (h *harness) close() {
	if h.java != nil {
		h.java.Close()
		h.java = nil
	}
}
