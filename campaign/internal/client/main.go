// Client is one process of the campaign. Its arguments are its index and a
// connect string for each session. It takes commands on its standard input and
// writes its history to its standard output.
package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/campaign/internal/history"
)

// healedTimeout is how long anything may take once all faults have healed.
const healedTimeout = time.Minute

type process struct {
	*recorder
	random     *random
	faultState faultState
	sessions   [history.Sessions]*zkrecipes.Client
	// working ends with the command Stop, and listening with Leave.
	working, listening taskGroup
	drains             []func(context.Context) error
	firstLock          func(context.Context) error
	rivalLock          func()
	// idleGoroutines is how many ran when the sessions were open and no recipe was.
	idleGoroutines int
}

// taskGroup is goroutines that end together.
type taskGroup struct {
	life    context.Context
	cancel  context.CancelFunc
	members sync.WaitGroup
}

func (c *taskGroup) start(work func(context.Context)) { c.members.Go(func() { work(c.life) }) }

func (c *taskGroup) stop() {
	c.cancel()
	c.members.Wait()
}

func main() {
	index := flag.Int("index", 0, "which process this is")
	seed := flag.Uint64("seed", 0, "seed of the workloads")
	stockLock := flag.Bool("stock-lock", false, "also run the stock driver's zk.Lock")
	flag.Parse()

	p := &process{recorder: newRecorder(*index, os.Stdout), random: newRandom(*seed, *index)}
	ownGoroutines := goleak.IgnoreCurrent()
	p.working.life, p.working.cancel = context.WithCancel(context.Background())
	p.listening.life, p.listening.cancel = context.WithCancel(context.Background())
	must(p.connect(flag.Args()))
	p.idleGoroutines = runtime.NumGoroutine()
	for _, start := range workloads {
		start(p)
	}
	if *stockLock {
		startStockLock(p, strings.Split(flag.Arg(history.Steady), ","))
	}
	for commands := bufio.NewScanner(os.Stdin); commands.Scan(); {
		command := history.Command(commands.Text())
		err := p.obey(command)
		if command == history.Close {
			err = goleak.Find(ownGoroutines)
		}
		if err != nil {
			p.defect("%s: %v", command, err)
		}
		p.reply(err)
	}
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func (p *process) connect(servers []string) error {
	ctx, cancel := context.WithTimeout(context.Background(), healedTimeout)
	defer cancel()
	config := zap.NewDevelopmentConfig()
	config.Level.SetLevel(zap.InfoLevel)
	config.DisableStacktrace, config.DisableCaller = true, true
	config.EncoderConfig.EncodeTime = logHistoryTime
	logger, err := config.Build()
	for i := 0; i < history.Sessions && err == nil; i++ {
		p.sessions[i], err = zkrecipes.Connect(ctx, servers[i],
			zkrecipes.WithSessionTimeout(history.SessionTimeout), zkrecipes.WithLogger(logger.Named(fmt.Sprint("session", i))))
	}
	return err
}

func (p *process) obey(command history.Command) error {
	ctx, cancel := context.WithTimeout(context.Background(), healedTimeout)
	defer cancel()
	switch command {
	case history.Storm:
		p.faultState.change(true)
	case history.Calm:
		p.faultState.change(false)
		return p.faultState.awaitProgress(ctx)
	case history.FirstLock:
		return p.firstLock(ctx)
	case history.Rival:
		p.rivalLock()
	case history.Stop:
		p.working.stop()
	case history.Drain:
		for _, drain := range p.drains {
			if err := drain(ctx); err != nil {
				return err
			}
		}
	case history.Leave:
		p.listening.stop()
		return p.awaitIdle(ctx)
	case history.Close:
		for _, session := range p.sessions {
			_ = session.Close()
		}
	}
	return nil
}

// awaitIdle finds the goroutines that a recipe leaves and Close would sweep up.
func (p *process) awaitIdle(ctx context.Context) error {
	// A session may start one on first use, and keep it.
	for most := p.idleGoroutines + history.Sessions; runtime.NumGoroutine() > most; {
		if !sleep(ctx, beat) {
			return fmt.Errorf("%d goroutines run, and %d did before the recipes began", runtime.NumGoroutine(), p.idleGoroutines)
		}
	}
	return nil
}
