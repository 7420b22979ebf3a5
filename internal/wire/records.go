package wire

import (
	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes/zkconn"
)

// ConnectRequest opens a session, or resumes the one that it names.
type ConnectRequest struct {
	ProtocolVersion int32
	LastZxidSeen    int64
	TimeoutMillis   int32
	SessionID       int64
	Password        []byte
	ReadOnly        OptionalBool
}

// ConnectResponse grants a session. SessionID 0 means that it has expired.
type ConnectResponse struct {
	ProtocolVersion int32
	TimeoutMillis   int32
	SessionID       int64
	Password        []byte
	ReadOnly        OptionalBool
}

// OptionalBool is a trailing field that older peers leave out.
type OptionalBool struct{ Present, Value bool }

// RequestHeader starts every request after the handshake.
type RequestHeader struct {
	Xid int32
	Op  OpCode
}

// ReplyHeader starts every reply after the handshake.
type ReplyHeader struct {
	Xid  int32
	Zxid int64
	Err  ErrCode
}

// ReplyHeaderSize is the encoded size of a [ReplyHeader].
const ReplyHeaderSize = 16

// Event is the body of a reply with [XidEvent].
type Event struct {
	Type  zkconn.EventType
	State int32
	Path  string
}

// SetWatches restores a client's watches on a new connection.
type SetWatches struct {
	RelativeZxid          int64
	Data, Exist, Child    []string
	Persistent, Recursive []string // OpSetWatches2 only
}

// Identity is a scheme and an id that a connection has proved.
type Identity struct{ Scheme, ID string }

// ConnectRequest codes the client's half of the handshake.
func (c *Codec) ConnectRequest(r *ConnectRequest) {
	c.Int32(&r.ProtocolVersion)
	c.Int64(&r.LastZxidSeen)
	c.Int32(&r.TimeoutMillis)
	c.Int64(&r.SessionID)
	c.Buffer(&r.Password)
	c.optionalBool(&r.ReadOnly)
}

// ConnectResponse codes the server's half of the handshake.
func (c *Codec) ConnectResponse(r *ConnectResponse) {
	c.Int32(&r.ProtocolVersion)
	c.Int32(&r.TimeoutMillis)
	c.Int64(&r.SessionID)
	c.Buffer(&r.Password)
	c.optionalBool(&r.ReadOnly)
}

func (c *Codec) optionalBool(b *OptionalBool) {
	if c.decoding {
		b.Present = len(c.buf) > 0
	}
	if b.Present {
		c.Bool(&b.Value)
	}
}

// RequestHeader codes the start of a request.
func (c *Codec) RequestHeader(h *RequestHeader) {
	c.Int32(&h.Xid)
	c.Int32((*int32)(&h.Op))
}

// ReplyHeader codes the start of a reply.
func (c *Codec) ReplyHeader(h *ReplyHeader) {
	c.Int32(&h.Xid)
	c.Int64(&h.Zxid)
	c.Int32((*int32)(&h.Err))
}

// Event codes a watch event.
func (c *Codec) Event(e *Event) {
	c.Int32((*int32)(&e.Type))
	c.Int32(&e.State)
	c.String(&e.Path)
}

// SetWatches codes the body of OpSetWatches or OpSetWatches2.
func (c *Codec) SetWatches(code OpCode, w *SetWatches) {
	c.Int64(&w.RelativeZxid)
	c.Strings(&w.Data)
	c.Strings(&w.Exist)
	c.Strings(&w.Child)
	if code == OpSetWatches2 {
		c.Strings(&w.Persistent)
		c.Strings(&w.Recursive)
	}
}

// Identities codes the reply to OpWhoAmI.
func (c *Codec) Identities(ids *[]Identity) {
	count(c, ids, 8)
	for i := range *ids {
		c.String(&(*ids)[i].Scheme)
		c.String(&(*ids)[i].ID)
	}
}

// ACL codes an access control list.
func (c *Codec) ACL(acl *[]zk.ACL) {
	count(c, acl, 12)
	for i := range *acl {
		entry := &(*acl)[i]
		c.Int32(&entry.Perms)
		c.String(&entry.Scheme)
		c.String(&entry.ID)
	}
}

// Stat codes a node's metadata.
func (c *Codec) Stat(s *zk.Stat) {
	c.Int64(&s.Czxid)
	c.Int64(&s.Mzxid)
	c.Int64(&s.Ctime)
	c.Int64(&s.Mtime)
	c.Int32(&s.Version)
	c.Int32(&s.Cversion)
	c.Int32(&s.Aversion)
	c.Int64(&s.EphemeralOwner)
	c.Int32(&s.DataLength)
	c.Int32(&s.NumChildren)
	c.Int64(&s.Pzxid)
}
