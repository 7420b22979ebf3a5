// Bench times zkrecipes beside Apache Curator and the stock Go driver on one real
// ZooKeeper, and says whether each speed target holds. Run it in this directory:
//
//	go run .                                  # everything
//	go run . -workloads 'lock-*' -delay 2ms   # see -help and -list
//
// Each side is warmed up, then the sides take turns round by round, so that noise
// falls on all alike. The report gives the median round. Every run checks its own
// safety (exclusion, distinct ids, counts), and one that fails gives no figure.
//
// To add a workload, register it in a Go file here (see lock.go) and write
// Curator's side as a class in curator/ (see Locks.java).
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime/pprof"
	"strings"
	"syscall"
	"time"

	"github.com/zkrecipes/zkrecipes/internal/testing/realzk"
)

type options struct {
	workloads, peers, servers, markdown string
	chart, profile                      string
	scale                               float64
	delay, duration, warmup, timeout    time.Duration
	rounds                              int
	ensemble, list                      bool
}

func main() {
	var o options
	flag.StringVar(&o.workloads, "workloads", "*", "`names` or patterns of the workloads to run, separated by commas")
	flag.StringVar(&o.peers, "peers", "*", fmt.Sprint("`names` of the sides to run, separated by commas, out of ", allPeers))
	flag.StringVar(&o.servers, "servers", "", "`host:port,...` of an ensemble to use (default: start a server, with fsync on)")
	flag.BoolVar(&o.ensemble, "ensemble", false, "start three servers instead of one, with fsync on")
	flag.StringVar(&o.markdown, "markdown", "", "also write the report to this `file`, as Markdown")
	flag.StringVar(&o.chart, "chart", "", "also draw the leads over the fastest peers in this `file`, as SVG")
	flag.StringVar(&o.profile, "cpuprofile", "", "write a CPU profile of the Go sides to this `file`")
	flag.Float64Var(&o.scale, "scale", 1, "`factor` for each workload's size, such as 0.1 or 10")
	flag.DurationVar(&o.delay, "delay", 0, "time added to each round trip, through a proxy")
	flag.DurationVar(&o.duration, "duration", 3*time.Second, "length of a round, unless the workload has a fixed amount to do")
	flag.DurationVar(&o.warmup, "warmup", 10*time.Second, "untimed running of each side before its first round")
	flag.DurationVar(&o.timeout, "timeout", 5*time.Minute, "how long a round may overrun before its side counts as failed")
	flag.IntVar(&o.rounds, "rounds", 3, "timed rounds for each side")
	flag.BoolVar(&o.list, "list", false, "describe the workloads and exit")
	realzk.AddVersionFlag()
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) error {
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; choose workloads with -workloads", flag.Arg(0))
	}
	if o.scale <= 0 || o.rounds <= 0 || o.duration < time.Millisecond || o.delay < 0 {
		return errors.New("-scale, -rounds and -duration must be positive, and -delay not negative")
	}
	if o.ensemble && o.servers != "" {
		return errors.New("-ensemble starts its own servers, so it cannot go with -servers")
	}
	chosen, err := choose(workloads, o.workloads, func(w *workload) string { return w.name })
	if err != nil {
		return fmt.Errorf("-workloads: %w", err)
	}
	peers, err := choose(allPeers, o.peers, func(p peer) string { return string(p) })
	if err != nil {
		return fmt.Errorf("-peers: %w", err)
	}
	if o.list {
		fmt.Print(describe(chosen).text())
		return nil
	}

	r, err := newRunner(ctx, o, peers)
	if err != nil {
		return err
	}
	defer r.close()
	if o.profile != "" {
		file, err := os.Create(o.profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	results, err := r.runAll(ctx, chosen)
	figures, verdicts := results.figures(), results.verdicts(chosen)
	fmt.Printf("\n%s\n\n%s\n%s", o.method(), figures.text(), verdicts.text())
	if o.markdown != "" {
		report := o.method() + "\n\n" + figures.markdown() + "\n" + verdicts.markdown()
		err = errors.Join(err, os.WriteFile(o.markdown, []byte(report), 0o644))
	}
	if o.chart != "" {
		err = errors.Join(err, os.WriteFile(o.chart, []byte(chart(results.leads(chosen))), 0o644))
	}
	return errors.Join(err, results.ourFailures())
}

func (o options) method() string {
	server := "one standalone ZooKeeper " + realzk.Version() + " with fsync on"
	if o.ensemble {
		server = "a three-node ensemble of ZooKeeper " + realzk.Version() + " with fsync on"
	} else if o.servers != "" {
		server = fmt.Sprintf("%d given server(s)", len(splitList(o.servers)))
	}
	return fmt.Sprintf("Median of %d round(s) of %v after %v of warm-up, on %s, at scale %g, with %v added to each round trip.",
		o.rounds, o.duration, o.warmup, server, o.scale, o.delay)
}

func splitList(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }
