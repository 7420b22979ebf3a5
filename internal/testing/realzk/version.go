package realzk

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// VersionEnv names the variable that chooses the servers' release: an exact one
// such as 3.8.4, or a line such as 3.8 for its newest tested release.
const VersionEnv = "ZKRECIPES_ZOOKEEPER"

const (
	// DefaultVersion is the release of servers unless [VersionEnv] is set. Curator
	// and zkCli always run on it.
	DefaultVersion = "3.9.6"
	// CuratorVersion is the release of Curator.
	CuratorVersion = "5.9.0"
)

var (
	newestOfLine = map[string]string{"3.6": "3.6.4", "3.7": "3.7.2", "3.8": "3.8.6", "3.9": DefaultVersion}
	exactVersion = regexp.MustCompile(`^\d+\.\d+\.\d+$`)
)

// Version returns the servers' release.
func Version() string {
	chosen := strings.TrimSpace(os.Getenv(VersionEnv))
	return cmp.Or(newestOfLine[chosen], chosen, DefaultVersion)
}

// Before reports whether the servers' release is older than one such as "3.7" or "3.9.3".
func Before(version string) bool { return slices.Compare(numbers(Version()), numbers(version)) < 0 }

func numbers(version string) (parts []int) {
	for part := range strings.SplitSeq(version, ".") {
		number, _ := strconv.Atoi(part)
		parts = append(parts, number)
	}
	return parts
}

func checkVersion(version string) error {
	if !exactVersion.MatchString(version) {
		return fmt.Errorf("%q is neither a ZooKeeper release such as %s nor a line from 3.6 to 3.9", version, DefaultVersion)
	}
	return nil
}

// AddVersionFlag defines the flag -zookeeper. It sets [VersionEnv], so that child
// processes follow it.
func AddVersionFlag() {
	usage := fmt.Sprintf("`release` of the servers, such as 3.8.4, or 3.8 for that line's newest (default $%s, or %s)", VersionEnv, DefaultVersion)
	flag.Func("zookeeper", usage, func(version string) error {
		if err := os.Setenv(VersionEnv, version); err != nil {
			return err
		}
		return checkVersion(Version())
	})
}
