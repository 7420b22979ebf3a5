package realzk

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/rogpeppe/go-internal/lockedfile"
)

//go:embed pom.xml
var pom []byte

// classpath returns the jars of a ZooKeeper release and of Curator. The first
// call for a release fetches them into the user's cache directory.
func classpath(ctx context.Context, version string) (string, error) {
	if err := checkVersion(version); err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	recipe := sha256.Sum256(pom)
	dir := filepath.Join(cache, "zkrecipes", fmt.Sprintf("zookeeper-%s-curator-%s-%x", version, CuratorVersion, recipe[:4]))
	if !exists(dir) {
		if err := fetch(ctx, version, dir); err != nil {
			return "", fmt.Errorf("fetch ZooKeeper %s with Maven: %w", version, err)
		}
	}
	return filepath.Join(dir, "*"), nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// fetch makes dir appear with all its jars, or not at all.
func fetch(ctx context.Context, version, dir string) error {
	cache := filepath.Dir(dir)
	if err := os.MkdirAll(cache, 0o700); err != nil {
		return err
	}
	// One lock for all releases: Maven's own repository is not safe for two writers.
	unlock, err := lockedfile.MutexAt(filepath.Join(cache, "maven.lock")).Lock()
	if err != nil {
		return err
	}
	defer unlock()
	if exists(dir) {
		return nil
	}
	project, err := os.MkdirTemp(cache, "fetching-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(project)
	if err := os.WriteFile(filepath.Join(project, "pom.xml"), pom, 0o600); err != nil {
		return err
	}
	maven := exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "--strict-checksums", "--update-snapshots",
		"-Dzookeeper="+version, "-Dcurator="+CuratorVersion, "-DoutputDirectory=jars", "dependency:copy-dependencies")
	maven.Dir = project
	maven.Env = append(os.Environ(), "MAVEN_OPTS="+strings.Join(append(QuickJVM(), os.Getenv("MAVEN_OPTS")), " "))
	if output, err := maven.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	return os.Rename(filepath.Join(project, "jars"), dir)
}

// ZkCli returns the command that zkCli.sh would run, on a JVM that is tuned to start fast.
func ZkCli(ctx context.Context, args ...string) (*exec.Cmd, error) {
	jars, err := classpath(ctx, DefaultVersion)
	if err != nil {
		return nil, err
	}
	flags := append(QuickJVM(), "-cp", jars, "-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "org.apache.zookeeper.ZooKeeperMain")
	return exec.CommandContext(ctx, "java", append(flags, args...)...), nil
}
