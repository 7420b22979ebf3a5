package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"regexp"
	"runtime"
	"strings"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"

	"github.com/zkrecipes/zkrecipes"
)

func (a *app) editCommand() *cobra.Command {
	var force bool
	command := a.command(spec{
		use: "edit PATH", short: "Change a node's text in $VISUAL or $EDITOR",
		long: "Nothing is stored if the node has changed meanwhile, or if the result is empty or\nno longer JSON. Your text is then kept in a file.",
	}, func(ctx context.Context, node string, _ []string) error {
		before, stat, err := a.client.Get(ctx, node)
		if err != nil {
			return err
		}
		if checkConfig(before, false) != nil {
			return usagef(`%s is not UTF-8 text; use "zkr get" and "zkr set --file"`, node)
		}
		file, err := temporaryCopy(node, before)
		if err != nil {
			return err
		}
		after, err := a.runEditor(file)
		if err == nil {
			// The editor may have outlasted --timeout, or taken a Ctrl-C for itself.
			storing, stop := a.waitingContext()
			defer stop()
			err = a.storeEdit(storing, node, stat, before, after, force)
		}
		if err != nil {
			return fmt.Errorf("%w\nYour text is in %s", err, file)
		}
		return os.Remove(file)
	})
	command.Flags().BoolVar(&force, "force", false, "store a result that is empty or no longer JSON")
	return command
}

var plainExtension = regexp.MustCompile(`\.\w{1,10}$`)

// temporaryCopy keeps the node's extension, from which editors tell the syntax.
func temporaryCopy(node string, data []byte) (name string, err error) {
	extension := plainExtension.FindString(path.Base(node))
	if extension == "" && isJSONDocument(data) {
		extension = ".json"
	}
	file, err := os.CreateTemp("", "zkr-*"+extension)
	if err != nil {
		return "", err
	}
	_, err = file.Write(data)
	return file.Name(), errors.Join(err, file.Close())
}

func isJSONDocument(data []byte) bool { return json.Valid(data) && bytes.ContainsAny(data, "{[") }

func (a *app) runEditor(file string) ([]byte, error) {
	usual := "vi"
	if runtime.GOOS == "windows" {
		usual = "notepad"
	}
	editor := cmp.Or(strings.TrimSpace(os.Getenv("VISUAL")), strings.TrimSpace(os.Getenv("EDITOR")), usual)
	argv := []string{editor}
	if _, err := exec.LookPath(editor); err != nil { // it has arguments
		argv, err = shellquote.Split(editor)
		if err != nil || len(argv) == 0 {
			return nil, usagef("the editor %q is not a command", editor)
		}
	}
	cmd := exec.Command(argv[0], append(argv[1:], file)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Env = a.stdin, os.Stdout, os.Stderr, a.environment()
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("nothing was stored: %s: %w", argv[0], err)
	}
	return os.ReadFile(file)
}

func (a *app) storeEdit(ctx context.Context, node string, stat zkrecipes.Stat, before, saved []byte, force bool) error {
	after := inStyleOf(before, saved)
	if bytes.Equal(before, saved) || bytes.Equal(before, after) {
		a.notef("unchanged")
		return nil
	}
	if err := checkConfig(after, isJSONDocument(before) && !force); err != nil {
		return usagef("nothing was stored: %w", err)
	}
	if len(bytes.TrimSpace(after)) == 0 && !force {
		return usagef("nothing was stored: the result is empty, which needs --force")
	}
	// The version alone would also match a node that was deleted and created again.
	results, err := a.client.Read(ctx, zkrecipes.SyncQuery(), zkrecipes.StatQuery(node))
	if err == nil && results[1].Stat.Mzxid != stat.Mzxid {
		err = cmp.Or(results[1].Err, zkrecipes.ErrBadVersion)
	}
	if err == nil {
		_, err = a.client.Transact(ctx, zkrecipes.SwapOps(node, after, stat.Version)...)
	}
	if errors.Is(err, zkrecipes.ErrBadVersion) {
		return codedError{fmt.Errorf("nothing was stored: someone changed %s while you edited it", node), exitConflict}
	}
	return err
}

// inStyleOf undoes what editors do unasked: they change the encoding and the line ends, and end the last line.
func inStyleOf(before, saved []byte) []byte {
	text := plainText(saved)
	if !bytes.HasSuffix(before, []byte("\n")) {
		text = bytes.TrimSuffix(text, []byte("\n"))
	}
	if bytes.Contains(before, []byte("\r\n")) {
		text = bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))
	}
	return text
}
