// Package docs_test checks the manual against the code.
package docs_test

import (
	"errors"
	"flag"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	snippetPattern = regexp.MustCompile("(?ms)^```go\n(.*?)^```")
	codePattern    = regexp.MustCompile("(?ms)^```.*?^```|`[^`\n]*`")
	linkPattern    = regexp.MustCompile(`\]\(([^):]*?)(?:#([^)]*))?\)`)
	headingPattern = regexp.MustCompile(`(?m)^#+ (.*)$`)
	importPattern  = regexp.MustCompile(`(?ms)^import (\(.*?\)|.*?$)`)
	unusedPattern  = regexp.MustCompile(`(declared|imported.*) and not used`)
)

var manual = flag.String("manual", ".", "the docs directory to check, such as an earlier release's")

func pages(t *testing.T) map[string]string {
	names, err := filepath.Glob(filepath.Join(*manual, "*.md"))
	require.NoError(t, err)
	texts := map[string]string{}
	for _, name := range append(names, filepath.Join(*manual, "../README.md")) {
		text, err := os.ReadFile(name)
		require.NoError(t, err)
		texts[name] = strings.ReplaceAll(string(text), "\r\n", "\n")
	}
	return texts
}

// A snippet is a program, declarations or statements. The last two may use what
// testdata/prelude.go imports and declares.
func TestSnippetsCompile(t *testing.T) {
	files := token.NewFileSet()
	prelude, err := os.ReadFile(filepath.Join(*manual, "testdata/prelude.go"))
	require.NoError(t, err)
	imports := importPattern.FindString(string(prelude))
	compiled := compiledPackages(t, files, imports)
	for page, text := range pages(t) {
		for _, match := range snippetPattern.FindAllStringSubmatchIndex(text, -1) {
			snippet := text[match[2]:match[3]]
			position := fmt.Sprintf("\n//line %s:%d\n", page, 1+strings.Count(text[:match[2]], "\n"))
			var parsed []*ast.File
			if strings.HasPrefix(snippet, "package ") {
				parsed = append(parsed, parse(t, files, position+snippet))
			} else {
				head, body := "package prelude\n"+imports+"\n", position+importPattern.ReplaceAllString(snippet, "")
				parsed = append(parsed, parse(t, files, string(prelude)), parse(t, files, head+body, head+"func _() error {"+body+"\npanic(0)}"))
			}
			config := types.Config{Importer: compiled, Error: func(err error) {
				if len(parsed) == 1 || !unusedPattern.MatchString(err.Error()) {
					t.Error(err)
				}
			}}
			_, _ = config.Check("snippet", files, parsed, nil)
		}
	}
}

// parse returns the first source that is valid.
func parse(t *testing.T, files *token.FileSet, sources ...string) *ast.File {
	var failures error
	for _, source := range sources {
		file, err := parser.ParseFile(files, "", source, 0)
		if err == nil {
			return file
		}
		failures = errors.Join(failures, err)
	}
	t.Fatal(failures)
	return nil
}

// compiledPackages builds in the gRPC resolver's module, which sees all that the manual uses.
func compiledPackages(t *testing.T, files *token.FileSet, imports string) types.Importer {
	args := []string{"list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}"}
	for _, spec := range parse(t, files, "package p\n"+imports).Imports {
		path, err := strconv.Unquote(spec.Path.Value)
		require.NoError(t, err)
		args = append(args, path)
	}
	exports := map[string]string{}
	for dir, wanted := range map[string]bool{"..": false, "../discovery/grpcresolver": true} {
		list := exec.Command("go", args[:5]...)
		for _, path := range args[5:] {
			if strings.Contains(path, "grpc") == wanted {
				list.Args = append(list.Args, path)
			}
		}
		list.Dir, list.Stderr = dir, os.Stderr
		out, err := list.Output()
		require.NoError(t, err)
		for line := range strings.Lines(string(out)) {
			path, export, _ := strings.Cut(strings.TrimSpace(line), " ")
			exports[path] = export
		}
	}
	return importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
}

func TestLinksLeadSomewhere(t *testing.T) {
	for page, text := range pages(t) {
		for _, link := range linkPattern.FindAllStringSubmatch(codePattern.ReplaceAllString(text, ""), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); err != nil || link[2] != "" && !hasHeading(t, target, link[2]) {
				t.Errorf("%s: the link %s is broken", page, link[0][1:])
			}
		}
	}
}

func hasHeading(t *testing.T, page, anchor string) bool {
	text, err := os.ReadFile(page)
	require.NoError(t, err)
	toAnchor := strings.NewReplacer(" ", "-", ",", "", "`", "", "/", "", "\r", "")
	for _, heading := range headingPattern.FindAllStringSubmatch(string(text), -1) {
		if toAnchor.Replace(strings.ToLower(heading[1])) == anchor {
			return true
		}
	}
	return false
}
