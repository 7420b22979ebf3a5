package store

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/zkrecipes/zkrecipes/internal/server/tree"
	"github.com/zkrecipes/zkrecipes/internal/wire"
)

// A layout lists a record's fields in their stored order. Changing one makes a new format.
type layout[T any] func(*wire.Codec, *T)

func nodeLayout(c *wire.Codec, n *tree.Node) {
	for _, field := range [...]*int64{&n.ID, &n.Czxid, &n.Mzxid, &n.Pzxid, &n.Ctime, &n.Mtime, &n.Owner, &n.TTLMillis} {
		c.Int64(field)
	}
	c.Int32(&n.Version)
	c.Int32(&n.Aversion)
	c.Int32(&n.Creations)
	c.Bool(&n.Container)
	c.String(&n.Path)
	c.ACL(&n.ACL)
	c.Buffer(&n.Data)
}

func sessionLayout(c *wire.Codec, s *Session) {
	c.Int64(&s.ID)
	c.Int32(&s.TimeoutMillis)
	c.Buffer(&s.Password)
}

func countersLayout(c *wire.Codec, s *State) {
	c.Int64(&s.Zxid)
	c.Int64(&s.LastSession)
}

func key(id int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(id)) }

// encode ends the record with a checksum, since bbolt guards only its own header.
func encode[T any](fields layout[T], value *T) []byte {
	out := wire.Encoder(make([]byte, 0, 256))
	fields(&out, value)
	return binary.BigEndian.AppendUint32(out.Bytes(), crc32.ChecksumIEEE(out.Bytes()))
}

func decode[T any](record []byte, fields layout[T], value *T) error {
	end := len(record) - crc32.Size
	if end < 0 || binary.BigEndian.Uint32(record[end:]) != crc32.ChecksumIEEE(record[:end]) {
		return fmt.Errorf("%s is damaged: a record fails its checksum", fileName)
	}
	in := wire.Decoder(record[:end])
	fields(&in, value)
	return in.Err()
}
