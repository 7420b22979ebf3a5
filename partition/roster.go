package partition

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/waitline"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
)

// process is one node in the members' directory. All is in its name, so one
// listing tells all, and no edit of data can change it.
type process struct {
	node, name string
	parts      int
	grace      time.Duration
	sequence   int64
}

func processStem(session *zkrecipes.Session, parts int, grace time.Duration, name string) string {
	return fmt.Sprintf("member-%s-%d-%d-%s-", session.Name(), parts, grace, zpath.Escape(name))
}

// parseProcess returns false for any other child.
func parseProcess(node string) (process, bool) {
	stem, sequence, numbered := waitline.CutSequence(node)
	fields := strings.SplitN(stem, "-", 5)
	if !numbered || len(fields) < 5 || fields[0] != "member" {
		return process{}, false
	}
	parts, partsErr := strconv.Atoi(fields[2])
	grace, graceErr := strconv.ParseInt(fields[3], 10, 64)
	name, closed := strings.CutSuffix(fields[4], "-")
	p := process{node: node, name: zpath.Unescape(name), parts: parts, grace: time.Duration(grace), sequence: sequence}
	return p, closed && partsErr == nil && graceErr == nil
}

func isProcess(node string) bool {
	_, ok := parseProcess(node)
	return ok
}

// roster is the processes, oldest first.
type roster []process

func rosterOf(nodes []string) (r roster) {
	for _, node := range nodes {
		if p, ok := parseProcess(node); ok {
			r = append(r, p)
		}
	}
	slices.SortFunc(r, func(a, b process) int { return cmp.Compare(a.sequence, b.sequence) })
	return r
}

// place returns -1 for a node that is not listed.
func (r roster) place(node string) int {
	return slices.IndexFunc(r, func(p process) bool { return p.node == node })
}

// live returns each name with the grace period of its newest process. It leaves
// out those with another number of parts, which are about to withdraw.
func (r roster) live(parts int) map[string]time.Duration {
	names := make(map[string]time.Duration, len(r))
	for _, p := range r {
		if p.parts == parts {
			names[p.name] = p.grace
		}
	}
	return names
}
