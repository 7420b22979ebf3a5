package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/config"
)

func (a *app) configCommand() *cobra.Command {
	get := a.getCommand()
	get.Short = "Print the value"
	var react reaction
	watch := a.command(spec{use: "watch PATH [-- COMMAND...]", short: "Print the value, and then each new one", long: reactionHelp, args: pathAndMaybeCommand, waits: true},
		func(ctx context.Context, path string, argv []string) error {
			handle, err := react.handler(a, path, argv)
			if err != nil {
				return err
			}
			return withConfig(ctx, a.client, path, func(c *byteConfig) error {
				return follow(ctx, a, react.most, handle, c.Watch(ctx), func(s config.State[[]byte]) update {
					u := describeNode(zkrecipes.NodeState{Exists: !s.Default, Data: s.Value, Stat: s.Stat, Stale: s.Stale, Err: s.Err})
					u.text = string(s.Value)
					return u
				})
			})
		})
	return family("config", "Share a value that programs follow", get, a.configSetCommand(), react.addFlags(watch), a.historyCommand(), a.rollbackCommand())
}

func withConfig(ctx context.Context, conn zkrecipes.Conn, path string, use func(*byteConfig) error, options ...config.Option[[]byte]) error {
	c, err := config.Open(ctx, conn, path, codec.Bytes(), options...)
	if err != nil {
		return err
	}
	defer c.Close()
	return use(c)
}

func (a *app) configSetCommand() *cobra.Command {
	value := payload{text: true}
	var anyText, history bool
	var version *int32
	command := a.command(spec{
		use: "set PATH [VALUE]", short: "Check a value and store it", args: cobra.RangeArgs(1, 2),
		long: "The value must be JSON, unless --text is given. It is stored as UTF-8 with\nUnix line ends, also if the file has a byte-order mark, UTF-16 or CRLF.",
	}, func(ctx context.Context, path string, args []string) error {
		data, err := value.read(ctx, a.stdin, args)
		if err != nil {
			return err
		}
		if len(args) > 0 && !json.Valid(data) && namesFile(args[0]) {
			return usagef("nothing was stored: the value looks like a file's name; to store the file, write --file %s, and to store this text, use \"zkr set\"", args[0])
		}
		if len(bytes.TrimSpace(data)) == 0 {
			return usagef(`nothing was stored: the value is empty; to blank the node, use "zkr set"`)
		}
		data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
		if err := checkConfig(data, !anyText); err != nil {
			return usagef("nothing was stored: %w\n--text accepts other formats than JSON", err)
		}
		return a.storeConfig(ctx, path, data, *version, history)
	})
	command.Flags().BoolVar(&anyText, "text", false, "accept any text, such as YAML")
	command.Flags().BoolVar(&history, "history", false, "start a history of values; one that exists is always kept up")
	version = versionFlag(command, "the node")
	return value.addFlag(command)
}

// storeConfig records the old value and the new one, if the config has a history or is to get one.
func (a *app) storeConfig(ctx context.Context, path string, data []byte, version int32, startHistory bool) error {
	recorded, err := a.hasHistory(ctx, path)
	recorded = recorded || startHistory
	if err == nil && recorded {
		err = a.recordValue(ctx, path)
	}
	switch {
	case err != nil:
	case version != zkrecipes.AnyVersion:
		_, err = a.client.Set(ctx, path, data, version)
	default:
		err = withConfig(ctx, a.client, path, func(c *byteConfig) error { return c.Set(ctx, data) })
	}
	if err != nil || !recorded {
		return err
	}
	return a.recordValue(ctx, path)
}

var configFileName = regexp.MustCompile(`(?i)^(-|@\S+|([a-z]:)?[^\s:=]*\.(ya?ml|json|toml|ini|conf|cfg|properties|xml|txt|env|hcl))$`)

// namesFile also knows a file that is not there by its look, or a misspelt name would be stored.
func namesFile(value string) bool {
	info, err := os.Stat(value)
	return err == nil && info.Mode().IsRegular() || configFileName.MatchString(value)
}

func checkConfig(data []byte, wantJSON bool) error {
	number := 0
	for line := range bytes.Lines(data) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return fmt.Errorf("line %d is not UTF-8; save the file as UTF-8", number)
		}
	}
	if !wantJSON {
		return nil
	}
	err := json.Unmarshal(data, new(json.RawMessage))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		number = 1 + bytes.Count(data[:max(syntax.Offset-1, 0)], []byte("\n"))
		return fmt.Errorf("line %d is not JSON: %w", number, err)
	}
	return err
}
