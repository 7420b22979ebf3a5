package waitline

import (
	"cmp"
	"context"
	"strings"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/renumber"
)

// restartSequence returns errPlaceLost once the line has new numbers.
func (t *turn) restartSequence(ctx context.Context, zxid int64) error {
	dir := renumber.Dir{Conn: t.line.Conn, Path: t.line.Dir, Ours: isContender, Occupied: func(context.Context, zkrecipes.Result) error {
		if !t.wait {
			return ErrHeld
		}
		return nil
	}}
	return cmp.Or(dir.Restart(ctx, zxid), errPlaceLost)
}

// isContender includes one whose number has wrapped below zero.
func isContender(name string) bool {
	stem := strings.TrimRight(name, "0123456789")
	_, _, numbered := parseName(name)
	_, wrapped := markerOf(strings.TrimSuffix(stem, "-"))
	return numbered || wrapped && stem != name
}
