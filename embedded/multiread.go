package embedded

import (
	"encoding/binary"
	"math"

	"github.com/zkrecipes/zkrecipes/internal/wire"
)

func allowedInMultiRead(code wire.OpCode) bool {
	return code == wire.OpGetData || code == wire.OpGetChildren
}

// serveMultiRead sets no watches: ZooKeeper ignores the flag here.
func (s *Server) serveMultiRead(r *request) {
	ops, ok := s.decodeOps(r, allowedInMultiRead)
	if !ok {
		return
	}
	c := r.conn
	out, start := s.beginReply(r, wire.OK)
	for len(ops) > 0 && len(out.Bytes()) < pauseBacklog {
		s.encodeRead(c, &ops[0], &out)
		ops = ops[1:]
	}
	offset := len(out.Bytes())
	out.EndMulti()
	if len(ops) == 0 {
		s.send(c, &out, start)
		return
	}

	pieces, size := s.readApart(c, ops)
	size += int64(len(out.Bytes()) - start)
	if size > math.MaxInt32 {
		s.reject(c, "reply over 2 GiB")
		return
	}
	binary.BigEndian.PutUint32(out.Bytes()[start-prefixSize:], uint32(size))
	c.insert = &insert{offset, pieces}
	s.sendFrame(c, out.Bytes())
}

func (s *Server) encodeRead(c *conn, op *wire.Op, out *wire.Codec) {
	var result wire.Result
	if err := s.tree.Read(&c.caller, op, &result); err != wire.OK {
		result = wire.Result{Code: wire.OpError, Err: err}
	}
	out.MultiResult(&result)
}

// readApart encodes each result by itself. Repeated reads share their bytes, so
// that a request never takes much more memory than the tree has.
func (s *Server) readApart(c *conn, ops []wire.Op) (pieces [][]byte, size int64) {
	type read struct {
		code wire.OpCode
		path string
	}
	encoded := map[read][]byte{}
	for i := range ops {
		key := read{ops[i].Code, ops[i].Path}
		if encoded[key] == nil {
			var out wire.Codec
			s.encodeRead(c, &ops[i], &out)
			encoded[key] = out.Bytes()
		}
		pieces = append(pieces, encoded[key])
		size += int64(len(encoded[key]))
	}
	return pieces, size
}
