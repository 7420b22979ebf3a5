package simulation

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/internal/testing/overlay"
)

const libraryRoot = "../../.."

// sabotage is a defect, and the workload and rule that must catch it.
type sabotage struct {
	name     string
	workload string
	breaks   Rule
	edits    []overlay.Edit
}

func edit(file, old, replacement string) []overlay.Edit {
	return []overlay.Edit{{File: file, Old: old, New: replacement}}
}

var sabotages = []sabotage{
	{"a counter is swept with its lock's directory", "counter", Intact,
		edit("internal/recipe/keep/keep.go", `if path == "/" {`, "if true {")},
	{"a counter adds to text", "counter", Intact,
		edit("counter/counter.go", "func isText(data []byte) bool {", "func isText(data []byte) bool {\nif true {\nreturn false\n}")},
	{"Do reports only a loss that it heard of", "lock", Reported,
		edit("internal/recipe/waitline/do.go", "(unconfirmed || part.Lost())", "errors.Is(context.Cause(part.Context()), zkrecipes.ErrLost)")},
	{"an update overwrites a recreated config", "config", Intact, append(
		edit("internal/recipe/cas/cas.go", "SameConnection: true", "SameConnection: false"),
		edit("config/write.go", "now.Stat.Mzxid != read.Mzxid", "now.Stat.Version != read.Version")...)},
	{"a barrier takes a lost member for one that left", "barrier", Reported,
		edit("barrier/tally.go", "case int(tally.Stat.Version) < r.counted:", "case false:")},
	{"a line trusts a plain deletion", "lock", Exclusion, []overlay.Edit{overlay.TrustDeletion}},
	{"a slot ignores an older claim", "slot", Exclusion,
		edit("slot/acquire.go", "if now.holders[number].name !=", "if false && now.holders[number].name !=")},
	{"a snowflake ignores its slot's mark", "snowflake", Exclusion,
		edit("idgen/reserve.go", "max(r.tick, mark.tick)+1", "r.tick+1")},
	{"a part moves before its work has returned", "partition", Exclusion,
		edit("partition/workers.go", "err := w.work(held,", "context.AfterFunc(ctx, func() { _ = hold.Release(ctx) })\nerr := w.work(held,")},
	{"a repeated tick is not marked", "cron", Reported,
		edit("cron/runner.go", "Repeat: run.Attempt > 1", "Repeat: false")},
	{"a stale Ack takes another consumer's item", "queue", Fencing,
		edit("queue/claim.go", "seglog.Creations(found.Stat) > 1", "false")},
	{"a delayed item comes early", "schedule", Order,
		edit("queue/delayed.go", "s.account.After(ctx, delay)", "s.account.After(ctx, delay/2)")},
	{"a low priority goes first", "schedule", Order,
		edit("queue/lanes.go", "cmp.Compare(b.rank(), a.rank())", "cmp.Compare(a.rank(), b.rank())")},
}

func (s sabotage) overlay(t *testing.T) string {
	file, err := overlay.Write(libraryRoot, t.TempDir(), s.edits)
	require.NoError(t, err, "the library has changed: bring the sabotage %q up to date", s.name)
	return file
}

func TestEachSabotageStillFitsTheLibrary(t *testing.T) {
	for _, s := range sabotages {
		s.overlay(t)
	}
}

func TestEachSabotageIsCaught(t *testing.T) {
	if os.Getenv("ZKRECIPES_TEST_FULL") == "" {
		t.Skip("runs when ZKRECIPES_TEST_FULL=1")
	}
	for _, s := range sabotages {
		t.Run(s.name, func(t *testing.T) {
			output, _ := exec.CommandContext(t.Context(), "go", "test", "-overlay", s.overlay(t), "-vet=off", "-run", "TestNoSeedBreaksARule", ".",
				"-seeds", "1000", "-workloads", s.workload, "-until", string(s.breaks)).CombinedOutput()
			caught := regexp.MustCompile(fmt.Sprintf("seed .*: %s broke %s: .*", s.workload, s.breaks)).Find(output)
			require.NotNil(t, caught, "%s", output)
			t.Logf("%s", caught)
		})
	}
}
