package main

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/internal/testing/overlay"
)

func TestEachSabotageStillFitsTheLibrary(t *testing.T) {
	const advice = "%s has changed: bring the sabotage %q in sabotage.go up to date\n%s"
	for _, s := range sabotages {
		if len(s.edits) == 0 {
			continue
		}
		edited := s.edits[0].File
		file, err := overlay.Write("..", t.TempDir(), s.edits)
		require.NoError(t, err, advice, edited, s, "")
		build := exec.CommandContext(t.Context(), "go", "build", "-overlay", file, "./"+filepath.Dir(edited))
		build.Dir = ".."
		output, err := build.CombinedOutput()
		require.NoError(t, err, advice, edited, s, output)
	}
}
