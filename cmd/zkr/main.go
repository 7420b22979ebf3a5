// Command zkr works with ZooKeeper's nodes and runs the recipes from a shell.
// See docs/zkr.md, or "zkr help".
package main

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/subtree"
)

// app is what commands share. In the shell it outlives them.
type app struct {
	*output
	stdin   io.Reader // nil while it is the shell's script
	server  connection
	client  *zkrecipes.Client // nil until a command needs it
	dir     string            // what relative paths start from
	timeout time.Duration
	inShell bool
	started bool // the arguments were accepted
}

func main() {
	if runAsWatchdog() {
		return
	}
	a := &app{output: newOutput(os.Stdout, os.Stderr), stdin: os.Stdin, dir: "/"}
	root := a.commands()
	a.server.addFlags(root.PersistentFlags())
	root.AddCommand(inGroup("tools", a.serveCommand(), a.shellCommand())...)
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = build.Main.Version
	}
	code := a.execute(root, os.Args[1:])
	a.disconnect()
	os.Exit(code)
}

// commands returns those that the shell has too.
func (a *app) commands() *cobra.Command {
	root := &cobra.Command{
		Use: "zkr", Short: "Work with ZooKeeper's nodes, and run coordination recipes",
		Long:          "Work with ZooKeeper's nodes, and run coordination recipes.\n\n" + exitCodeHelp,
		SilenceErrors: true, SilenceUsage: true,
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.PersistentFlags().BoolVar(&a.json, "json", a.json, "print each result as a line of JSON")
	root.PersistentFlags().DurationVar(&a.timeout, "timeout", a.timeout, "give up after this long, as in 30s; never limits a COMMAND")
	root.AddGroup(&cobra.Group{ID: "nodes", Title: "Nodes:"}, &cobra.Group{ID: "trees", Title: "Subtrees:"},
		&cobra.Group{ID: "recipes", Title: "Recipes:"}, &cobra.Group{ID: "tools", Title: "Tools:"})
	root.AddCommand(inGroup("nodes", a.lsCommand(), a.getCommand(), a.statCommand(), a.watchCommand(),
		a.syncCommand(), a.createCommand(), a.setCommand(), a.editCommand(), a.deleteCommand(), a.txnCommand(), a.aclCommand(), a.quotaCommand())...)
	root.AddCommand(inGroup("trees", a.treeCommand(), a.findCommand(), a.grepCommand(), a.duCommand(),
		a.exportCommand(), a.importCommand(), a.copyCommand(), a.diffCommand(), a.applyCommand())...)
	root.AddCommand(inGroup("tools", a.statusCommand(), a.inspectCommand(), a.breakCommand())...)
	root.AddCommand(inGroup("recipes", a.lockCommand(), a.electCommand(), a.slotCommand(), a.cronCommand(), a.partitionCommand(),
		a.permitsCommand(), a.idCommand(), a.counterCommand(),
		a.barrierCommand(), a.configCommand(), a.groupCommand(), a.queueCommand(), a.pubCommand(), a.subCommand())...)
	return root
}

func inGroup(id string, commands ...*cobra.Command) []*cobra.Command {
	for _, command := range commands {
		command.GroupID = id
	}
	return commands
}

// execute runs one command line, reports its error and returns its exit code.
func (a *app) execute(root *cobra.Command, args []string) int {
	a.started = false
	args, err := a.fromZkCli(root, args)
	if err != nil {
		a.notef("%v", err)
		return exitCode(err)
	}
	root.SetArgs(sparingNegatives(root, args))
	command, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	if !a.started {
		err = usagef("%w\nSee %q.", err, command.CommandPath()+" --help")
	}
	if _, silent := errors.AsType[commandExit](err); !silent {
		a.notef("%s", inOurTerms.Replace(err.Error()))
	}
	return exitCode(err)
}

var inOurTerms = strings.NewReplacer("zkrecipes: ", "", "zkrecipes.WithACL", "an ACL (--acl)", "WithDigest", "--digest",
	"WithMaxAttempts", "--max-attempts", "WithMaxLen", "--max-len", "WithMaxBytes", "--max-bytes", "WithMaxAge", "--max-age",
	"WithMaxMessages", "--max-messages", "WithRetryDelay", "--retry-delay",
	"context deadline exceeded", "timed out", "context canceled: ", "", "context canceled", "interrupted",
	"reschedule it to change that", "change that with --reschedule")

// action is the body of a command that works on a path. args are its other arguments.
type action func(ctx context.Context, path string, args []string) error

// spec describes a command that needs a server.
type spec struct {
	use, short, long string
	aliases          []string
	args             cobra.PositionalArgs // a path alone if nil
	path             pathUse
	pathAt           int   // its place among the arguments
	waits            bool  // it sits out an outage of any length
	waitsIf          *bool // a flag that says the same
}

func (a *app) command(s spec, run action) *cobra.Command {
	if s.args == nil {
		s.args = cobra.ExactArgs(1)
	}
	if s.long != "" {
		s.long = s.short + ".\n\n" + s.long
	}
	return &cobra.Command{
		Use: s.use, Short: s.short, Long: s.long, Aliases: s.aliases, Args: s.args, ValidArgsFunction: a.completePathAt(s.pathAt),
		RunE: func(command *cobra.Command, args []string) error {
			a.started = true
			target := a.dir
			if len(args) > s.pathAt {
				var err error
				target, err = a.parsePath(args[s.pathAt], s.path)
				if err != nil {
					return err
				}
				args = slices.Delete(slices.Clone(args), s.pathAt, s.pathAt+1)
			}
			if a.timeout < 0 {
				return usagef("--timeout is negative")
			}
			if err := a.connect(s.waits || s.waitsIf != nil && *s.waitsIf); err != nil {
				return err
			}
			ctx, stop := a.waitingContext()
			defer stop()
			if isRecipe(command) {
				if err := subtree.CheckComplete(ctx, a.client, target); err != nil {
					return err
				}
			}
			return run(ctx, target, args)
		},
	}
}

func isRecipe(command *cobra.Command) bool {
	return command.GroupID == "recipes" || command.HasParent() && isRecipe(command.Parent())
}

// family returns a command that only holds others.
func family(name, short string, members ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(*cobra.Command, []string) error {
		return errors.New("a subcommand is missing")
	}}
	command.AddCommand(members...)
	return command
}

func interruptible() (context.Context, context.CancelFunc) {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	return signal.NotifyContext(context.Background(), signals...)
}

// waitingContext ends on an interrupt, or after --timeout.
func (a *app) waitingContext() (context.Context, context.CancelFunc) {
	ctx, stop := interruptible()
	if a.timeout == 0 {
		return ctx, stop
	}
	ctx, cancel := context.WithTimeout(ctx, a.timeout)
	return ctx, func() {
		cancel()
		stop()
	}
}

// briefly cleans up without sitting out an outage, after which nodes go with the session.
func (a *app) briefly(cleanUp func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = cleanUp(ctx)
}
