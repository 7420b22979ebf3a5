// Package store keeps the embedded server's state in a bbolt file. The format
// is described in docs/embedded.md.
package store

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/zkrecipes/zkrecipes/internal/server/tree"
)

const (
	fileName = "znodes.db"
	format   = "1"
	// lockWait covers a previous owner that is still exiting.
	lockWait = 250 * time.Millisecond
)

var (
	metaBucket     = []byte("meta")
	nodesBucket    = []byte("nodes")
	sessionsBucket = []byte("sessions")
	formatKey      = []byte("format")
	countersKey    = []byte("counters")
)

// Session is what a client needs the server to remember in order to resume.
type Session struct {
	ID            int64
	TimeoutMillis int32
	Password      []byte
}

// State is all that is stored, or in a [Batch] the part that changed.
type State struct {
	Zxid        int64
	LastSession int64
	Nodes       []tree.Node
	Sessions    []Session
}

// Batch is a set of changes that is saved whole or not at all.
type Batch struct {
	State
	Wipe          bool // remove all nodes and sessions first
	DeletedNodes  []int64
	EndedSessions []int64
}

// Store is an open data directory, locked against other processes.
type Store struct{ db *bolt.DB }

// Open opens or creates a data directory and reads it. Nodes come in the order
// of their ids; a new directory has none.
func Open(dir string) (*Store, State, error) {
	if err := makeDir(dir); err != nil {
		return nil, State{}, err
	}
	s, state := &Store{}, State{}
	err := survivingDamage(func() (err error) {
		if err := checkDirectory(dir); err != nil {
			return err
		}
		s.db, err = bolt.Open(filepath.Join(dir, fileName), 0o600, &bolt.Options{
			Timeout: lockWait, FreelistType: bolt.FreelistMapType,
		})
		if err != nil {
			return err
		}
		return s.db.Update(func(tx *bolt.Tx) error { return load(tx, &state) })
	})
	if err == nil {
		err = syncDir(dir)
	}
	if err == nil {
		return s, state, nil
	}
	if errors.Is(err, bolterrors.ErrTimeout) {
		err = errors.New("another server is using it")
	}
	if s.db != nil {
		_ = s.db.Close()
	}
	return nil, State{}, err
}

// survivingDamage turns the panics with which bbolt reports bad pages into errors.
func survivingDamage(read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s is damaged: %v", fileName, cause)
		}
	}()
	return read()
}

// makeDir also syncs each new name, or a power cut could lose the directory.
func makeDir(dir string) error {
	dir = filepath.Clean(dir)
	parent := filepath.Dir(dir)
	if _, err := os.Stat(dir); !errors.Is(err, os.ErrNotExist) || parent == dir {
		return err
	}
	if err := makeDir(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return syncDir(parent)
}

func syncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // has no such call
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

func load(tx *bolt.Tx, state *State) error {
	if first, _ := tx.Cursor().First(); first == nil {
		return initialize(tx)
	}
	meta := tx.Bucket(metaBucket)
	if meta == nil {
		return fmt.Errorf("%s belongs to another program", fileName)
	}
	if found := string(meta.Get(formatKey)); found != format {
		return fmt.Errorf("it has format %q, and this release reads format %q", found, format)
	}
	var err error
	state.Nodes, err = loadAll(tx.Bucket(nodesBucket), nodeLayout)
	if err != nil {
		return err
	}
	state.Sessions, err = loadAll(tx.Bucket(sessionsBucket), sessionLayout)
	if err != nil {
		return err
	}
	return decode(meta.Get(countersKey), countersLayout, state)
}

func initialize(tx *bolt.Tx) error {
	for _, name := range [][]byte{metaBucket, nodesBucket, sessionsBucket} {
		if _, err := tx.CreateBucket(name); err != nil {
			return err
		}
	}
	meta := tx.Bucket(metaBucket)
	return errors.Join(meta.Put(formatKey, []byte(format)), meta.Put(countersKey, encode(countersLayout, &State{})))
}

func loadAll[T any](bucket *bolt.Bucket, fields layout[T]) (all []T, err error) {
	err = bucket.ForEach(func(_, record []byte) error {
		all = append(all, *new(T))
		return decode(record, fields, &all[len(all)-1])
	})
	return all, err
}

// Save returns once the batch is on disk.
func (s *Store) Save(batch *Batch) error {
	return s.db.Update(func(tx *bolt.Tx) error {
		if batch.Wipe {
			if err := wipe(tx); err != nil {
				return err
			}
		}
		return errors.Join(
			saveAll(tx.Bucket(nodesBucket), nodeLayout, batch.Nodes, batch.DeletedNodes, func(n tree.Node) int64 { return n.ID }),
			saveAll(tx.Bucket(sessionsBucket), sessionLayout, batch.Sessions, batch.EndedSessions, func(s Session) int64 { return s.ID }),
			tx.Bucket(metaBucket).Put(countersKey, encode(countersLayout, &batch.State)),
		)
	})
}

func wipe(tx *bolt.Tx) error {
	for _, name := range [][]byte{metaBucket, nodesBucket, sessionsBucket} {
		if err := tx.DeleteBucket(name); err != nil {
			return err
		}
	}
	return initialize(tx)
}

func saveAll[T any](bucket *bolt.Bucket, fields layout[T], changed []T, deleted []int64, id func(T) int64) error {
	// Ids only grow, so pages can be packed, and bbolt appends far faster than it inserts.
	bucket.FillPercent = 0.9
	slices.SortFunc(changed, func(a, b T) int { return cmp.Compare(id(a), id(b)) })
	for i := range changed {
		if err := bucket.Put(key(id(changed[i])), encode(fields, &changed[i])); err != nil {
			return err
		}
	}
	for _, id := range deleted {
		if err := bucket.Delete(key(id)); err != nil {
			return err
		}
	}
	return nil
}

// Close releases the directory.
func (s *Store) Close() error { return s.db.Close() }
