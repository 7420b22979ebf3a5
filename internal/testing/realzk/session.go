package realzk

import (
	"fmt"
	"net"
	"time"

	"github.com/zkrecipes/zkrecipes/internal/wire"
)

// EndSession ends somebody else's session, by resuming and closing it. To its
// owner that looks like an expiry. A session that has already ended is no error.
// It fails if the owner resumes the session in between.
func EndSession(addr string, id int64, password []byte) error {
	const timeout = 10 * time.Second
	conn, err := net.DialTimeout("tcp", addr, timeout)
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(timeout))

	var granted wire.ConnectResponse
	err = exchange(conn, func(out *wire.Codec) {
		out.ConnectRequest(&wire.ConnectRequest{
			TimeoutMillis: int32(timeout.Milliseconds()), SessionID: id, Password: password,
			ReadOnly: wire.OptionalBool{Present: true},
		})
	}, func(in *wire.Codec) { in.ConnectResponse(&granted) })
	if err != nil || granted.SessionID == 0 {
		return err
	}

	var reply wire.ReplyHeader
	err = exchange(conn,
		func(out *wire.Codec) { out.RequestHeader(&wire.RequestHeader{Xid: 1, Op: wire.OpClose}) },
		func(in *wire.Codec) { in.ReplyHeader(&reply) })
	if err == nil && reply.Err != wire.OK {
		err = fmt.Errorf("close session: server error %d", reply.Err)
	}
	return err
}

func exchange(conn net.Conn, encode, decode func(*wire.Codec)) error {
	var out wire.Codec
	start := out.BeginFrame()
	encode(&out)
	out.EndFrame(start)
	if _, err := conn.Write(out.Bytes()); err != nil {
		return err
	}
	body, err := wire.ReadFrame(conn, nil, wire.MaxFrame)
	if err != nil {
		return err
	}
	in := wire.Decoder(body)
	decode(&in)
	return in.Err()
}
