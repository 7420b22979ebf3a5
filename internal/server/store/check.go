package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	bolt "go.etcd.io/bbolt"
)

// smallestFile is the four pages with which bbolt begins.
const smallestFile = 4 * 4096

// zooKeeperName matches what Apache ZooKeeper keeps in its dataDir or below it.
var zooKeeperName = regexp.MustCompile(`^(version-2|myid|snapshot\.[0-9a-f]+(\.gz|\.snappy)?)$`)

// checkDirectory refuses a directory in which the server would start with less
// than its owner expects.
func checkDirectory(dir string) error {
	path := filepath.Join(dir, fileName)
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, os.ErrNotExist):
		return checkNotZooKeepers(dir)
	case err != nil:
		return err
	case info.Size() == 0:
		return fmt.Errorf("%s is empty; restore it from a backup, or delete it to start with no nodes", fileName)
	case info.Size() < smallestFile:
		return cutShort(info.Size())
	}
	return checkLength(path)
}

func checkNotZooKeepers(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	names := []string{filepath.Base(dir)}
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	for _, name := range names {
		if zooKeeperName.MatchString(name) {
			return fmt.Errorf("%q shows that it is Apache ZooKeeper's, whose files this server cannot read; choose another directory", name)
		}
	}
	return nil
}

// checkLength opens the file for reading only, so that bbolt touches no page
// beyond the header.
func checkLength(path string) error {
	db, err := bolt.Open(path, 0, &bolt.Options{Timeout: lockWait, ReadOnly: true})
	if err != nil {
		return fmt.Errorf("%s: %w", fileName, err)
	}
	defer db.Close()
	info, err := os.Stat(path) // again, now that no server can be growing it
	if err != nil {
		return err
	}
	return db.View(func(tx *bolt.Tx) error {
		if info.Size() < tx.Size() {
			return cutShort(info.Size())
		}
		return nil
	})
}

func cutShort(size int64) error {
	return fmt.Errorf("%s is cut short, after %d bytes; restore it from a backup", fileName, size)
}
