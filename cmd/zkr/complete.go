package main

import (
	"context"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/zkrecipes/zkrecipes"
)

const (
	completionTimeout = time.Second
	maxCompletions    = 1000
)

// completePathAt completes one argument as a node, and the others as files.
func (a *app) completePathAt(place int) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) != place {
			return nil, cobra.ShellCompDirectiveDefault
		}
		return a.completePath(typed)
	}
}

// completePath offers the nodes that an argument could name. Directories end in a slash.
func (a *app) completePath(typed string) ([]string, cobra.ShellCompDirective) {
	if a.client == nil {
		a.server.connectTimeout, a.server.noPrompt = completionTimeout, true
	}
	if a.connect(false) != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	if typed == "" && !a.inShell {
		typed = "/"
	}
	ctx, cancel := context.WithTimeout(context.Background(), completionTimeout)
	defer cancel()
	dir, start := path.Split(typed)
	names, _ := a.client.Children(ctx, a.resolve(dir))
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, start) || oneLine(name) != name })
	if len(names) > maxCompletions { // the last keeps the common prefix right
		names = append(names[:maxCompletions-1], names[len(names)-1])
	}
	stats, _ := a.client.Read(ctx, queries(names, func(name string) zkrecipes.Query { return zkrecipes.StatQuery(a.resolve(dir + name)) })...)
	directive := cobra.ShellCompDirectiveNoFileComp
	for i := range names {
		names[i] = dir + names[i]
		if i < len(stats) && stats[i].Stat.NumChildren > 0 {
			names[i] += "/"
			directive |= cobra.ShellCompDirectiveNoSpace
		}
	}
	return names, directive
}

// completeLine extends the last word of a shell line as far as is certain, and
// returns the choices if there are several.
func (a *app) completeLine(line string) (completed string, choices []string) {
	const cursor = "\x00" // makes an empty last word count
	words, err := splitLine(line + cursor)
	if err != nil || len(words) == 0 {
		return line, nil
	}
	typed := strings.TrimSuffix(words[len(words)-1], cursor)
	words[len(words)-1] = typed

	var answer strings.Builder
	root := a.fork().shellCommands()
	root.SetOut(&answer)
	root.SetErr(io.Discard)
	root.SetArgs(append([]string{cobra.ShellCompNoDescRequestCmd}, words...))
	_ = root.Execute()
	// The last line is a directive for other shells.
	choices = strings.Split(strings.TrimSuffix(answer.String(), "\n"), "\n")
	choices = slices.DeleteFunc(choices[:len(choices)-1], func(choice string) bool { return !strings.HasPrefix(choice, typed) })
	if len(choices) == 0 {
		return line, nil
	}

	common := []rune(choices[0])
	for _, choice := range choices {
		for !strings.HasPrefix(choice, string(common)) {
			common = common[:len(common)-1]
		}
	}
	if more := strings.TrimPrefix(string(common), typed); more != "" {
		line += strings.ReplaceAll(more, " ", `\ `)
	}
	if len(choices) > 1 {
		return line, choices
	}
	if !strings.HasSuffix(line, "/") {
		line += " "
	}
	return line, nil
}
