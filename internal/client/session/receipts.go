package session

import (
	"encoding/binary"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes/internal/client/driver"
	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	receiptPrefix = ".zkrecipes-receipt-"
	// Any client may create nodes in the server's own directory, unless an
	// operator has closed it, and nobody looks there for data.
	receiptHome = "/zookeeper"
	// A flight needs one receipt for each transaction in it.
	maxReceipts = 64
	// A directory that refused is asked again after this, as ACLs and quotas change.
	refusalLife = time.Minute
)

// receipt is an ephemeral node that a transaction writes first, with its
// version and a serial number. After a lost reply it shows whether the
// transaction applied, and writing it ourselves stops one that has not.
//
// It is known to exist before it is used. If the transaction itself created it,
// an operator could delete it while the reply is lost, we would take its absence
// for "not applied", and the write would happen twice.
type receipt struct {
	path    string
	version int32
	retired bool
}

func (r *receipt) advance() {
	r.version++
	// Stop well before the version wraps to the wildcard.
	r.retired = r.retired || r.version > math.MaxInt32/2
}

type receiptBook struct {
	ready      []*receipt
	creating   int
	issued     int
	lastSerial uint64
	refused    map[string]refusal // by directory
	applied    int                // writes so far
}

type refusal struct {
	at      time.Time
	missing bool // the directory, which a later write may make
	applied int  // the book's count at that time
}

func (b *receiptBook) avoids(dir string) bool {
	r, refused := b.refused[dir]
	return refused && time.Since(r.at) < refusalLife && (!r.missing || r.applied == b.applied)
}

func (b *receiptBook) usable() []*receipt {
	b.ready = slices.DeleteFunc(b.ready, func(r *receipt) bool { return r.retired })
	return b.ready
}

// createReceipts doubles the receipts, unless some are on their way. It returns
// false if there is none and no directory takes one. A lost reply then has an
// unknown outcome.
func (s *Session) createReceipts(written string) bool {
	book := &s.receipts
	if book.creating > 0 || s.pipe == nil {
		return true
	}
	have := len(book.usable())
	dirs := slices.DeleteFunc(s.receiptDirs(written), book.avoids)
	if len(dirs) == 0 {
		return have > 0
	}
	s.refreshQuotas() // the write waits for this round trip anyway
	for range min(max(have, 1), maxReceipts-have) {
		s.createReceipt(dirs[0])
	}
	return true
}

func (s *Session) createReceipt(dir string) {
	book := &s.receipts
	book.issued++
	book.creating++
	path := zpath.Join(dir, fmt.Sprintf("%s%s-%d", receiptPrefix, s.name(), book.issued))
	create := wire.Op{Code: wire.OpCreate, Path: path, Data: serialBytes(0), ACL: s.config.OwnACL(), Mode: zkconn.Ephemeral}
	// Outside a multi, a server that cannot upgrade a local session says so.
	s.pipe.send(create.Code, func(c *wire.Codec) { c.Op(&create) }, func(answer *reply) {
		book.creating--
		s.wakePump()
		if answer == nil {
			return
		}
		switch _, code := answer.failure(); {
		case code == wire.OK:
			book.ready = append(book.ready, &receipt{path: path})
		case code != wire.ErrThrottled:
			if _, logged := book.refused[dir]; !logged {
				s.log(zap.WarnLevel, "cannot keep a receipt here", zap.String("path", dir), zap.Error(driver.FromCode(code)))
			}
			book.refused[dir] = refusal{at: time.Now(), missing: code == wire.ErrNoNode, applied: book.applied}
		}
	})
	s.wakePump()
}

// receiptDirs adds the top two levels of the caller's own tree, but not the
// written node's directory, whose children other clients may take for data.
func (s *Session) receiptDirs(written string) []string {
	root := s.config.Chroot
	if root == "" {
		root = "/"
	}
	dirs := []string{receiptHome, root}
	if above := zpath.Ancestors(s.config.relative(written)); len(above) > 1 {
		dirs = append(dirs, s.config.Chroot+above[0])
	}
	return dirs
}

// stamp returns the operation that writes serial into the receipt, if nothing else has since.
func (r *receipt) stamp(serial uint64) wire.Op {
	return wire.Op{Code: wire.OpSetData, Path: r.path, Data: serialBytes(serial), Version: r.version}
}

func serialBytes(serial uint64) []byte { return binary.BigEndian.AppendUint64(nil, serial) }

var receiptName = regexp.MustCompile(`^` + regexp.QuoteMeta(receiptPrefix) + `[0-9a-f]{16}-[0-9]+$`)

func isReceipt(name string) bool {
	return strings.HasPrefix(name, receiptPrefix) && receiptName.MatchString(name)
}
