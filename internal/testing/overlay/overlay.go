// Package overlay plants a defect in one build, to show that a checker catches
// it. The compiler is given edited copies of source files, so the library itself
// has no weakened code.
package overlay

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Edit replaces a text that occurs once in a file of the library.
type Edit struct{ File, Old, New string }

// TrustDeletion makes a waiter take any deletion of its predecessor for a release.
var TrustDeletion = Edit{
	File: "internal/recipe/waitline/wait.go",
	Old:  "if w.signalled(signal) {",
	New:  "if w.signalled(signal) || !w.line.isSemaphore() && w.line.verify(ctx, w.node, w.path) == nil {",
}

// Write puts the edited files of the library at root into dir, and returns what
// the go command's -overlay flag takes.
func Write(root, dir string, edits []Edit) (string, error) {
	root, err := filepath.Abs(root)
	if err != nil {
		return "", err
	}
	copies := map[string]string{}
	for i, edit := range edits {
		original := filepath.Join(root, edit.File)
		from := original
		if earlier, ok := copies[original]; ok {
			from = earlier
		}
		copies[original] = filepath.Join(dir, fmt.Sprintf("%d-%s", i, filepath.Base(original)))
		if err := edit.apply(from, copies[original]); err != nil {
			return "", err
		}
	}
	text, err := json.Marshal(struct{ Replace map[string]string }{copies})
	if err != nil {
		return "", err
	}
	overlay := filepath.Join(dir, "overlay.json")
	return overlay, os.WriteFile(overlay, text, 0o600)
}

func (e Edit) apply(from, to string) error {
	source, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	if n := strings.Count(string(source), e.Old); n != 1 {
		return fmt.Errorf("%q occurs %d times in %s, not once", e.Old, n, e.File)
	}
	return os.WriteFile(to, []byte(strings.Replace(string(source), e.Old, e.New, 1)), 0o600)
}
