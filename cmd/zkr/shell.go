package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

func (a *app) shellCommand() *cobra.Command {
	return &cobra.Command{
		Use: "shell", Short: "Run commands in one session, with history and completion", Args: cobra.NoArgs,
		Long: "Run commands in one session, with history and completion.\n\nIf standard input is not a terminal, it is a script, which stops at the first failure.",
		RunE: func(*cobra.Command, []string) error {
			a.started, a.inShell, a.exact = true, true, false
			if err := a.connect(false); err != nil {
				return err
			}
			if isTerminal(os.Stdin) {
				return a.converse()
			}
			return a.runScript()
		},
	}
}

// fork returns an app whose flags last for one line only.
func (a *app) fork() *app {
	line := *a
	line.output = new(*a.output)
	return &line
}

func (a *app) shellCommands() *cobra.Command {
	root := a.commands()
	root.CompletionOptions.DisableDefaultCmd = true
	cd := a.command(spec{use: "cd [PATH]", short: "Change where relative paths start", args: cobra.MaximumNArgs(1), path: reads},
		func(ctx context.Context, path string, _ []string) error {
			_, err := a.stat(ctx, path)
			if err == nil {
				a.dir = path
			}
			return err
		})
	pwd := a.command(spec{use: "pwd", short: "Print where relative paths start", args: cobra.NoArgs},
		func(_ context.Context, path string, _ []string) error {
			return a.result(map[string]string{"path": path}, path)
		})
	exit := &cobra.Command{Use: "exit", Aliases: []string{"quit"}, Short: "Leave the shell", Args: cobra.NoArgs,
		Run: func(*cobra.Command, []string) { a.inShell = false }}
	root.AddCommand(inGroup("tools", cd, pwd, a.loginCommand(), exit)...)
	return root
}

func (a *app) loginCommand() *cobra.Command {
	var sasl bool
	command := &cobra.Command{
		Use: "login USER", Short: "Start a new session as a digest user", Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			a.started = true
			next := a.server
			next.digestUser, next.saslUser, next.password = args[0], "", ""
			if sasl {
				next.digestUser, next.saslUser = "", args[0]
			}
			if !strings.Contains(args[0], ":") {
				typed, err := askPassword(args[0])
				if err != nil {
					return err
				}
				next.password = string(typed)
			}
			client, err := next.open(false)
			if err == nil {
				a.disconnect()
				a.client, a.server = client, next
			}
			return err
		},
	}
	command.Flags().BoolVar(&sasl, "sasl", false, "the user is one of SASL")
	return command
}

// runLine returns the exit code of one line.
func (a *app) runLine(text string) int {
	words, err := splitLine(text)
	if err != nil {
		a.notef("%v", err)
		return exitUsage
	}
	if len(words) == 0 {
		return 0
	}
	line := a.fork()
	code := line.execute(line.shellCommands(), words)
	a.dir, a.client, a.server, a.inShell = line.dir, line.client, line.server, line.inShell
	return code
}

func (a *app) runScript() error {
	script := lineScanner(a.stdin)
	a.stdin = nil
	for number := 1; a.inShell && script.Scan(); number++ {
		if code := a.runLine(script.Text()); code != 0 {
			return codedError{fmt.Errorf("stopped at line %d", number), code}
		}
	}
	return script.Err()
}

func lineScanner(r io.Reader) *bufio.Scanner {
	scanner := bufio.NewScanner(asText(r))
	scanner.Buffer(nil, maxInput)
	return scanner
}

func (a *app) converse() error {
	a.notef(`"help" lists the commands, Tab completes, and Ctrl-D leaves`)
	editor := newLineEditor(a.completeLine)
	for a.inShell {
		text, err := editor.read("zkr " + oneLine(a.dir) + "> ")
		if errors.Is(err, io.EOF) {
			fmt.Fprintln(a.stderr)
			return nil
		} else if err != nil {
			return err
		}
		a.runLine(text)
	}
	return nil
}
