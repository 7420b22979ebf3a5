package session

import (
	"encoding/binary"
	"fmt"
	"math"
	"regexp"
	"strings"

	"go.uber.org/zap"

	"github.com/go-zookeeper/zk"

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
	maxReceipts = 16
)

// receipt is an ephemeral node that a transaction writes first, with its
// version and a serial number. After a lost reply it shows whether the
// transaction applied, and writing it ourselves stops one that has not.
type receipt struct {
	path    string
	acl     []zk.ACL
	exists  bool
	version int32
	retired bool
}

func (r *receipt) advance() {
	if r.exists {
		r.version++
	}
	// Stop well before the version wraps to the wildcard.
	r.exists, r.retired = true, r.version > math.MaxInt32/2
}

type receiptBook struct {
	slots      [maxReceipts]*receipt
	issued     int
	lastSerial uint64
	refused    map[string]bool // directories that did not take a receipt
}

// receiptFor returns nil if no directory takes one. A lost reply then has an unknown outcome.
func (s *Session) receiptFor(slot int, w *write) *receipt {
	book := &s.receipts
	if r := book.slots[slot]; r != nil && !r.retired {
		return r
	}
	for _, dir := range s.receiptDirs(w.ops[len(w.ops)-1].Path) {
		if !book.refused[dir] {
			book.issued++
			book.slots[slot] = &receipt{acl: s.config.OwnACL(), path: zpath.Join(dir, fmt.Sprintf("%s%s-%d", receiptPrefix, s.name(), book.issued))}
			return book.slots[slot]
		}
	}
	return nil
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

func (s *Session) receiptRefused(r *receipt, code wire.ErrCode) {
	r.retired = true
	if r.exists || code == wire.ErrNodeExists {
		return // someone meddled with this one
	}
	dir := zpath.Parent(r.path)
	if s.receipts.refused == nil {
		s.receipts.refused = map[string]bool{}
	}
	s.receipts.refused[dir] = true
	s.log(zap.WarnLevel, "cannot keep a receipt here", zap.String("path", dir), zap.Error(driver.FromCode(code)))
}

// stamp returns the operation that writes serial into the receipt, if nothing else has since.
func (r *receipt) stamp(serial uint64) wire.Op {
	data := serialBytes(serial)
	if !r.exists {
		return wire.Op{Code: wire.OpCreate, Path: r.path, Data: data, ACL: r.acl, Mode: zkconn.Ephemeral}
	}
	return wire.Op{Code: wire.OpSetData, Path: r.path, Data: data, Version: r.version}
}

func serialBytes(serial uint64) []byte { return binary.BigEndian.AppendUint64(nil, serial) }

var receiptName = regexp.MustCompile(`^` + regexp.QuoteMeta(receiptPrefix) + `[0-9a-f]{16}-[0-9]+$`)

// isHidden reports whether a name is the library's bookkeeping, which callers never see.
func isHidden(name string) bool {
	return name == zpath.KeepName || strings.HasPrefix(name, receiptPrefix) && receiptName.MatchString(name)
}
