package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/zkrecipes/zkrecipes"
)

const supervisionHelp = `COMMAND gets the fencing token in $ZKR_TOKEN and the path in $ZKR_PATH. Signals
are passed on to it. If the hold is in danger, it is ended with its descendants
before anyone else can be granted.`

var errOverdue = errors.New("--max-hold has run out")

// hold is what a command runs under.
type hold struct {
	lasting context.Context // ends when another could be let in
	wanted  context.Context // also when the holder is to make way, for which it may take its time
}

func plainHold(held context.Context) hold { return hold{held, held} }

// grant is a lock's hold, a term, a tick or a part.
type grant interface {
	Token() int64
	Guard() zkrecipes.Op
}

// holdingConn is the connection of a recipe that commands run under.
type holdingConn struct {
	zkrecipes.Conn
	mu      sync.Mutex
	lasting map[*zkrecipes.OwnedNode]context.Context
}

// Hold keeps a lost hold's node until it is released, so that nobody is let in
// while the command is still being ended. It remembers the context, as the one that
// a recipe hands out ends at a request to let go, and then cannot tell of a loss.
func (c *holdingConn) Hold(ctx context.Context, node *zkrecipes.OwnedNode, _ zkrecipes.OnLoss) (context.Context, error) {
	held, err := c.Conn.Hold(ctx, node, zkrecipes.KeepOnLoss)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lasting[node] = held
	context.AfterFunc(held, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.lasting, node)
	})
	return held, nil
}

func (c *holdingConn) holdOf(wanted context.Context, g grant) hold {
	c.mu.Lock()
	defer c.mu.Unlock()
	if lasting, stands := c.lasting[g.Guard().Node]; stands {
		return hold{lasting, wanted}
	}
	lost, end := context.WithCancelCause(wanted)
	end(zkrecipes.ErrLost)
	return plainHold(lost)
}

// holderFlags are those of every command that runs another under a grant.
type holderFlags struct{ grace, maxHold time.Duration }

func (f *holderFlags) addTo(command *cobra.Command) *cobra.Command {
	command.Flags().DurationVar(&f.grace, "grace", 0, "time between TERM and KILL, up to a quarter of the session timeout (default a 64th)")
	command.Flags().DurationVar(&f.maxHold, "max-hold", 0, "end the command once it has run for so long")
	return command
}

// holder runs a job under the grants of a recipe that uses its conn.
type holder struct {
	*job
	conn    *holdingConn
	maxHold time.Duration
}

func (a *app) newHolder(ctx context.Context, path string, argv []string, f holderFlags) (*holder, error) {
	if f.maxHold < 0 {
		return nil, usagef("--max-hold is negative")
	}
	job, err := a.newJob(path, argv)
	if err != nil {
		return nil, err
	}
	conn := &holdingConn{Conn: a.client, lasting: map[*zkrecipes.OwnedNode]context.Context{}}
	return &holder{job, conn, f.maxHold}, job.setGrace(ctx, f.grace)
}

// runUnder keeps --max-hold itself: the recipes' option would let the next one in
// while the command still runs.
func (h *holder) runUnder(waiting, wanted context.Context, g grant, variables ...string) error {
	if h.maxHold > 0 {
		var cancel context.CancelFunc
		wanted, cancel = context.WithTimeoutCause(wanted, h.maxHold, errOverdue)
		defer cancel()
	}
	return h.run(waiting, h.conn.holdOf(wanted, g), append(variables, fmt.Sprint("ZKR_TOKEN=", g.Token()))...)
}

// lingering is the context of a recipe that calls back. It outlasts an interrupt
// until the commands have exited, so that they keep their holds while they stop.
type lingering struct {
	context.Context
	waiting context.Context
	stop    context.CancelFunc
	mu      sync.Mutex
	running int
}

// linger needs stop.
func linger(waiting context.Context) *lingering {
	l := &lingering{waiting: waiting}
	l.Context, l.stop = context.WithCancel(context.WithoutCancel(waiting))
	context.AfterFunc(waiting, func() { l.count(0) })
	return l
}

func (l *lingering) count(change int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running += change
	if l.running == 0 && l.waiting.Err() != nil {
		l.stop()
	}
}

// during calls run, unless waiting has ended.
func (l *lingering) during(run func() error) error {
	l.count(1)
	defer l.count(-1)
	if err := l.waiting.Err(); err != nil {
		return err
	}
	return run()
}
