package wire

import (
	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Op is the body of a request. Code selects the fields that count.
type Op struct {
	Code      OpCode
	Version   int32
	Path      string
	Data      []byte // also the secret of OpAuth and the token of OpSASL
	ACL       []zk.ACL
	Scheme    string
	TTLMillis int64
	Mode      zkconn.Mode
	WatchKind int32
	Watch     bool
}

// Result is the body of a reply. Code selects the fields that count.
type Result struct {
	Code     OpCode
	Err      ErrCode // with OpError, inside a multi
	Path     string
	Data     []byte
	Children []string // also the paths of OpGetEphemerals
	ACL      []zk.ACL
	Stat     zk.Stat
	Count    int32
}

// Op codes the body that op.Code calls for. Multis and watch lists have
// methods of their own.
func (c *Codec) Op(op *Op) {
	switch op.Code {
	case OpCreate, OpCreate2, OpCreateContainer, OpCreateTTL:
		c.String(&op.Path)
		c.Buffer(&op.Data)
		c.ACL(&op.ACL)
		c.Int32((*int32)(&op.Mode))
		if op.Code == OpCreateTTL {
			c.Int64(&op.TTLMillis)
		}
	case OpDelete, OpCheck:
		c.String(&op.Path)
		c.Int32(&op.Version)
	case OpSetData:
		c.String(&op.Path)
		c.Buffer(&op.Data)
		c.Int32(&op.Version)
	case OpSetACL:
		c.String(&op.Path)
		c.ACL(&op.ACL)
		c.Int32(&op.Version)
	case OpExists, OpGetData, OpGetChildren, OpGetChildren2:
		c.String(&op.Path)
		c.Bool(&op.Watch)
	case OpGetACL, OpSync, OpGetEphemerals, OpGetAllChildrenNumber:
		c.String(&op.Path)
	case OpCheckWatches, OpRemoveWatches, OpAddWatch:
		c.String(&op.Path)
		c.Int32(&op.WatchKind)
	case OpAuth:
		c.Int32(new(int32))
		c.String(&op.Scheme)
		c.Buffer(&op.Data)
	case OpSASL:
		c.Buffer(&op.Data)
	case OpPing, OpClose, OpWhoAmI:
	default:
		c.fail(ErrUnknownOp)
	}
}

// Result codes the body of a successful reply to r.Code.
func (c *Codec) Result(r *Result) {
	switch r.Code {
	case OpCreate, OpSync:
		c.String(&r.Path)
	case OpCreate2, OpCreateContainer, OpCreateTTL:
		c.String(&r.Path)
		c.Stat(&r.Stat)
	case OpExists, OpSetData, OpSetACL:
		c.Stat(&r.Stat)
	case OpGetData:
		c.Buffer(&r.Data)
		c.Stat(&r.Stat)
	case OpGetACL:
		c.ACL(&r.ACL)
		c.Stat(&r.Stat)
	case OpGetChildren, OpGetEphemerals:
		c.Strings(&r.Children)
	case OpGetChildren2:
		c.Strings(&r.Children)
		c.Stat(&r.Stat)
	case OpGetAllChildrenNumber:
		c.Int32(&r.Count)
	case OpSASL:
		c.Buffer(&r.Data)
	case OpError, OpAddWatch:
		c.Int32((*int32)(&r.Err))
	case OpDelete, OpCheck, OpCheckWatches, OpRemoveWatches, OpAuth, OpSetWatches, OpSetWatches2, OpPing, OpClose:
	default:
		c.fail(ErrUnknownOp)
	}
}

// MultiOp codes the next operation of a multi or multiRead. When decoding, it
// returns false at the end of the list or on an error.
func (c *Codec) MultiOp(op *Op) bool {
	if !c.multiHeader(&op.Code, -1, false) {
		return false
	}
	c.Op(op)
	return c.err == nil
}

// MultiResult codes the next result of a multi or multiRead, like MultiOp.
func (c *Codec) MultiResult(r *Result) bool {
	if !c.multiHeader(&r.Code, r.Err, false) {
		return false
	}
	c.Result(r)
	return c.err == nil
}

// EndMulti encodes the end of a list of operations or results.
func (c *Codec) EndMulti() { c.multiHeader(new(OpError), -1, true) }

func (c *Codec) multiHeader(code *OpCode, outcome ErrCode, done bool) (more bool) {
	c.Int32((*int32)(code))
	c.Bool(&done)
	c.Int32((*int32)(&outcome))
	return !done && c.err == nil
}
