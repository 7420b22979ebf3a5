package wire

import (
	"bytes"
	"encoding/hex"
	"io"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/zkconn"
)

func unhex(t testing.TB, text string) []byte {
	raw, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	require.NoError(t, err)
	return raw
}

func requireLayout[T any](t *testing.T, code func(*Codec, *T), blank, value T, encoded string) {
	t.Helper()
	var out Codec
	code(&out, &value)
	require.Equal(t, unhex(t, encoded), out.Bytes())

	in := Decoder(out.Bytes())
	code(&in, &blank)
	require.NoError(t, in.Err())
	require.Empty(t, in.Bytes())
	clear(out.Bytes()) // what was decoded must not share the input
	require.Equal(t, value, blank)
}

func TestLayouts(t *testing.T) {
	requireLayout(t, (*Codec).Buffer, []byte{1}, nil, "ffffffff")
	requireLayout(t, (*Codec).Buffer, nil, []byte{}, "00000000")
	requireLayout(t, (*Codec).Strings, nil, []string{"a", "", "bc"}, "00000003 00000001 61 00000000 00000002 6263")
	requireLayout(t, (*Codec).ReplyHeader, ReplyHeader{}, ReplyHeader{XidPing, 7, ErrNoNode}, "fffffffe 0000000000000007 ffffff9b")
	requireLayout(t, (*Codec).Op, Op{Code: OpCreateTTL},
		Op{Code: OpCreateTTL, Path: "/a", Data: []byte{9}, ACL: zk.WorldACL(zk.PermAll), Mode: zkconn.PersistentTTL, TTLMillis: 256},
		"00000002 2f61 00000001 09 00000001 0000001f 00000005 776f726c64 00000006 616e796f6e65 00000005 0000000000000100")

	const handshake = "00000000 0000000000000001 00000002 0000000000000003 00000001 04"
	request := ConnectRequest{LastZxidSeen: 1, TimeoutMillis: 2, SessionID: 3, Password: []byte{4}}
	requireLayout(t, (*Codec).ConnectRequest, ConnectRequest{}, request, handshake)
	request.ReadOnly = OptionalBool{Present: true, Value: true}
	requireLayout(t, (*Codec).ConnectRequest, ConnectRequest{}, request, handshake+"01")
}

func TestEveryTruncationIsAnError(t *testing.T) {
	var out Codec
	out.Result(&Result{Code: OpGetChildren2, Children: []string{"a", "bc"}})
	for size := range out.Bytes() {
		in := Decoder(out.Bytes()[:size])
		in.Result(&Result{Code: OpGetChildren2})
		require.ErrorIs(t, in.Err(), ErrMalformed, "cut to %d bytes", size)
	}
}

func TestFalseCountAllocatesNothing(t *testing.T) {
	claim := unhex(t, "7fffffff 00000000")
	var names []string
	var acl []zk.ACL
	var data []byte
	require.Zero(t, testing.AllocsPerRun(10, func() {
		a, b, c := Decoder(claim), Decoder(claim), Decoder(claim)
		a.Strings(&names)
		b.ACL(&acl)
		c.Buffer(&data)
	}))
}

func TestReadFrame(t *testing.T) {
	stream := bytes.NewReader(unhex(t, "00000002 0102 00000000 00000003 ffffffff 00000002 01"))
	for _, want := range [][]byte{{1, 2}, {}} {
		body, err := ReadFrame(stream, nil, 2)
		require.NoError(t, err)
		require.Equal(t, want, body)
	}
	for range 2 {
		_, err := ReadFrame(stream, nil, 2)
		require.ErrorAs(t, err, new(*FrameSizeError))
	}
	_, err := ReadFrame(stream, nil, 2)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
}

// requireStable checks that whatever decodes comes back the same after encoding.
func requireStable[T any](t *testing.T, input []byte, blank T, code func(*Codec, *T)) {
	first, second := blank, blank
	in := Decoder(input)
	code(&in, &first)
	if in.Err() != nil {
		return
	}
	var out Codec
	code(&out, &first)
	require.Len(t, out.Bytes(), len(input)-len(in.Bytes()))
	again := Decoder(out.Bytes())
	code(&again, &second)
	require.NoError(t, again.Err())
	require.Equal(t, first, second)
}

func FuzzDecode(f *testing.F) {
	for code := range OpWhoAmI + 1 {
		var op, result Codec
		op.Op(&Op{Code: code, Path: "/a", Data: []byte("x"), ACL: zk.WorldACL(zk.PermAll)})
		result.Result(&Result{Code: code, Path: "/a", Children: []string{"b", "c"}, ACL: zk.WorldACL(zk.PermAll)})
		if op.Err() == nil {
			f.Add(int32(code), op.Bytes())
			f.Add(int32(code), result.Bytes())
		}
	}
	f.Fuzz(func(t *testing.T, number int32, input []byte) {
		code := OpCode(number)
		requireStable(t, input, Op{Code: code}, (*Codec).Op)
		requireStable(t, input, Result{Code: code}, (*Codec).Result)
		requireStable(t, input, ConnectRequest{}, (*Codec).ConnectRequest)
		requireStable(t, input, ConnectResponse{}, (*Codec).ConnectResponse)
		requireStable(t, input, Event{}, (*Codec).Event)
		requireStable(t, input, nil, (*Codec).Identities)
		requireStable(t, input, SetWatches{}, func(c *Codec, w *SetWatches) { c.SetWatches(code, w) })

		ops, results := Decoder(input), Decoder(input)
		for count := 1; ops.MultiOp(&Op{}) || results.MultiResult(&Result{}); count++ {
			require.Less(t, count, len(input), "a list must end with its input")
		}
	})
}
