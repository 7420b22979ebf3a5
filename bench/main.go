// Bench times zkrecipes beside its peers on one real ZooKeeper, and says whether
// each speed target is met. Run it in this directory:
//
//	go run . -workloads 'lock-*'                       # see -help and -list
//	go run . -workloads processes -results all.jsonl   # a suite; runs add up in the file
//	go run . -report -results all.jsonl -markdown all.md -chart all.svg
//
// Curator needs a JDK and Maven. The other peers need etcd, zk-shell, and a python3
// with kazoo on the PATH; -peers leaves sides out.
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
	workloads, peers, servers, markdown  string
	chart, profile, results              string
	scale                                float64
	duration, warmup, jvmWarmup, timeout time.Duration
	delay                                *time.Duration // nil for each workload's own
	rounds                               int
	ensemble, list, report               bool
}

func main() {
	var o options
	flag.StringVar(&o.workloads, "workloads", "*", "`names` or patterns of the workloads or suites to run, separated by commas")
	flag.StringVar(&o.peers, "peers", "*", fmt.Sprint("`names` of the sides to run, separated by commas, out of ", allPeers))
	flag.StringVar(&o.servers, "servers", "", "`host:port,...` of an ensemble to use (default: start a server, with fsync on)")
	flag.BoolVar(&o.ensemble, "ensemble", false, "start three servers instead of one, with fsync on")
	flag.StringVar(&o.markdown, "markdown", "", "also write the report to this `file`, as Markdown")
	flag.StringVar(&o.chart, "chart", "", "also draw the leads over the fastest peers in this `file`, as SVG")
	flag.StringVar(&o.profile, "cpuprofile", "", "write a CPU profile of the Go sides to this `file`")
	flag.Float64Var(&o.scale, "scale", 1, "`factor` for each workload's size, such as 0.1 or 10")
	flag.Func("delay", "`time` added to each round trip, through a proxy (default: what each workload's targets name)", func(text string) error {
		delay, err := time.ParseDuration(text)
		o.delay = &delay
		return err
	})
	flag.StringVar(&o.results, "results", "", "append each round to this `file`, as a line of JSON; a workload's last run in a setting counts")
	flag.BoolVar(&o.report, "report", false, "run nothing, and report what -results holds")
	flag.DurationVar(&o.jvmWarmup, "jvm-warmup", 8*time.Second, "untimed load on the servers at the start, and on Curator's JVM whenever it starts")
	flag.DurationVar(&o.duration, "duration", 3*time.Second, "length of a round, unless the workload has a fixed amount to do")
	flag.DurationVar(&o.warmup, "warmup", 3*time.Second, "untimed running of each side before its first round")
	flag.DurationVar(&o.timeout, "timeout", time.Minute, "how long a round may overrun before its side counts as failed")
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
	if o.scale <= 0 || o.rounds <= 0 || o.duration < time.Millisecond || (o.delay != nil && *o.delay < 0) {
		return errors.New("-scale, -rounds and -duration must be positive, and -delay not negative")
	}
	if o.ensemble && o.servers != "" {
		return errors.New("-ensemble starts its own servers, so it cannot go with -servers")
	}
	chosen, err := chooseWorkloads(o.workloads)
	if err != nil {
		return fmt.Errorf("-workloads: %w", err)
	}
	peers, err := choose(allPeers, o.peers, func(p peer) []string { return []string{string(p)} })
	if err != nil {
		return fmt.Errorf("-peers: %w", err)
	}
	if o.list {
		fmt.Print(describe(chosen).text())
		return nil
	}
	if o.report {
		if o.results == "" {
			return errors.New("-report needs the file to read, in -results")
		}
		records, err := readRecords(o.results)
		if err != nil {
			return err
		}
		return o.publish(records)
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
	err = r.runAll(ctx, chosen)
	return errors.Join(err, o.publish(r.records), ourFailures(r.records))
}

func (o options) publish(records []record) (err error) {
	sections := sectionsOf(records)
	fmt.Print(report(sections, table.text))
	if o.markdown != "" {
		err = os.WriteFile(o.markdown, []byte(report(sections, table.markdown)), 0o644)
	}
	if o.chart != "" {
		err = errors.Join(err, os.WriteFile(o.chart, []byte(chart(chartedLeads(sections))), 0o644))
	}
	return err
}

func splitList(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }
