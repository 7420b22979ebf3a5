// Package zpath holds the rules for node paths and names.
package zpath

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode/utf8"
)

// Validate applies the server's rules for the path of a new node. A sequential
// path is a prefix, so it may end in a slash or a dot.
func Validate(path string, sequential bool) error {
	if !strings.HasPrefix(path, "/") {
		return errors.New("it must start with a slash")
	}
	if path == "/" {
		return nil
	}
	start := 1
	for i, r := range path {
		switch {
		case r == '/' && i > 0:
			if err := validateName(path[start:i]); err != nil {
				return err
			}
			start = i + 1
		case !allowed(r):
			return fmt.Errorf("ZooKeeper does not allow the character %+q", r)
		}
	}
	if sequential {
		return nil
	}
	return validateName(path[start:])
}

func validateName(name string) error {
	switch name {
	case "":
		return errors.New("it has a doubled or trailing slash")
	case ".", "..":
		return fmt.Errorf("it has the relative name %q", name)
	}
	return nil
}

// allowed also refuses invalid UTF-8, which decodes as U+FFFD.
func allowed(r rune) bool {
	return r >= 0x20 && r < 0x7f || r >= 0xa0 && r < 0xd800 || r > 0xf8ff && r < 0xfff0
}

// Join returns the path of a child of dir.
func Join(dir, name string) string {
	if dir == "/" {
		return dir + name
	}
	return dir + "/" + name
}

// Parent returns the directory of a path. The root is its own parent.
func Parent(path string) string {
	if i := strings.LastIndexByte(path, '/'); i > 0 {
		return path[:i]
	}
	return "/"
}

// Rebase returns what path, which is at or below from, is called if from is called to.
func Rebase(path, from, to string) string {
	switch {
	case from == to:
		return path
	case path == from:
		return to
	}
	return Join(to, strings.TrimPrefix(path[len(from):], "/"))
}

// Base returns the last name of a path.
func Base(path string) string { return path[strings.LastIndexByte(path, '/')+1:] }

// Ancestors returns the directories above a path, outermost first, without the root.
func Ancestors(path string) []string {
	var dirs []string
	for i := 1; i < len(path); i++ {
		if path[i] == '/' {
			dirs = append(dirs, path[:i])
		}
	}
	return dirs
}

// Escape turns any text into one node name by percent-encoding what a name
// cannot hold. Ordinary text stays as it is, so other clients read it too.
func Escape(text string) string {
	if text == "." || text == ".." {
		return strings.Repeat("%2E", len(text))
	}
	var name strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if r == '/' || r == '%' || !allowed(r) {
			for i := range size {
				fmt.Fprintf(&name, "%%%02X", text[i])
			}
		} else {
			name.WriteString(text[:size])
		}
		text = text[size:]
	}
	return name.String()
}

// Unescape undoes Escape. A name that Escape cannot have made stays as it is.
func Unescape(name string) string {
	if text, err := url.PathUnescape(name); err == nil && Escape(text) == name {
		return text
	}
	return name
}

// TurnsName is the directory below a node in which its contended writers wait.
// It ends like [KeepName], in case the node is also a lock's directory.
const TurnsName = "zkrecipes-turns-lock-99999999999"

// KeepName is the persistent child that stops the server from sweeping a lock's
// container once something is stored there. Curator and zk.Lock sort it last in
// line, where it is in nobody's way.
const KeepName = "zkrecipes-keep-lock-99999999999"

// HistoryName is the directory below a config that has its earlier values. It ends
// like [KeepName], in case the node is also a lock's directory.
const HistoryName = "zkrecipes-history-lock-99999999999"
