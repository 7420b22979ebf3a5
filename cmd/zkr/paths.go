package main

import (
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/zkrecipes/zkrecipes"
)

// pathUse says how much a command's path may be bent. An empty shell variable
// leaves a slash at the end or two in a row, and cleaning those up would name another node.
type pathUse int

const (
	changes pathUse = iota // no slash at the end
	reads                  // a slash at the end is dropped, as completion writes one
	prefix                 // a slash at the end is kept, for the command to judge
)

func (a *app) parsePath(typed string, use pathUse) (string, error) {
	names := strings.Split(typed, "/")
	slashed := typed != "/" && strings.HasSuffix(typed, "/")
	switch {
	case typed == "":
		return "", usagef("the path is empty")
	case strings.Contains(typed, "//"):
		return "", usagef("%s has an empty name in it; is a variable not set?", typed)
	case slashed && use == changes:
		return "", usagef("%s ends in a slash; is a variable not set? If not, write %s", typed, strings.TrimSuffix(typed, "/"))
	case use != reads && path.IsAbs(typed) && (slices.Contains(names, ".") || slices.Contains(names, "..")):
		return "", usagef(`%s has "." or ".." in it; name the node itself`, typed)
	case use != reads && !a.inShell && (names[len(names)-1] == "." || slices.Contains(names, "..")):
		return "", usagef("%s is no node's name; the root is /", typed)
	case slashed && use == prefix:
		return a.resolve(typed) + "/", nil
	}
	return a.resolve(typed), nil
}

func (a *app) resolve(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(a.dir, name)
}

func queries(paths []string, query func(string) zkrecipes.Query) []zkrecipes.Query {
	all := make([]zkrecipes.Query, len(paths))
	for i, path := range paths {
		all[i] = query(path)
	}
	return all
}

func ignoring(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}
