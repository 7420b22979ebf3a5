package subtree

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	formatName    = "zkrecipes-subtree"
	formatVersion = 1
)

// ErrFormat says that a file is no export, is damaged, or is cut short.
var ErrFormat = zkconn.NewError("not a whole export", zkconn.Fatal)

// headerLine, nodeLine and endLine are the lines of an export, as docs/export.md describes them.
type headerLine struct {
	Format  string    `json:"format"`
	Version int       `json:"version"`
	Root    string    `json:"root"`
	Time    time.Time `json:"time"`
}

type nodeLine struct {
	Path      string     `json:"path,omitempty"`
	Text      string     `json:"data,omitempty"`
	Binary    []byte     `json:"dataBase64,omitempty"`
	ACL       []aclEntry `json:"acl,omitempty"`
	Version   int32      `json:"version,omitempty"`
	Creations uint32     `json:"creations,omitempty"`
	End       *endLine   `json:"end,omitempty"` // only in the last line, and alone there
}

type aclEntry struct {
	Perms  int32  `json:"perms"`
	Scheme string `json:"scheme"`
	ID     string `json:"id"`
}

type endLine struct {
	Nodes int    `json:"nodes"`
	Zxid  string `json:"zxid"`
}

func lineOf(record Record) nodeLine {
	line := nodeLine{Path: record.Path, Version: record.Version, Creations: record.Creations}
	if utf8.Valid(record.Data) {
		line.Text = string(record.Data)
	} else {
		line.Binary = record.Data
	}
	for _, entry := range record.ACL {
		line.ACL = append(line.ACL, aclEntry(entry))
	}
	return line
}

func (line nodeLine) record() Record {
	record := Record{Path: line.Path, Data: append(line.Binary, line.Text...), Version: line.Version, Creations: line.Creations}
	for _, entry := range line.ACL {
		record.ACL = append(record.ACL, zkrecipes.ACL(entry))
	}
	return record
}

// FromExport reads what [Export] wrote, also after an editor or a shell has given
// it CRLF, a byte-order mark or UTF-16. It ends with [ErrFormat] unless all is there.
func FromExport(r io.Reader) Source { return new(decoder).records(r) }

type decoder struct {
	header headerLine
	zxid   int64
	ended  bool
	nodes  int
	last   string // path
}

func (d *decoder) records(r io.Reader) Source {
	return func(yield func(Record, error) bool) {
		if r == nil {
			yield(Record{}, args.Invalid("the reader is nil"))
			return
		}
		lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
		lines.Buffer(make([]byte, 64<<10), maxBytes)
		for number := 1; lines.Scan(); number++ {
			record, err := d.decode(strings.TrimSpace(lines.Text()))
			if err != nil {
				yield(Record{}, zkconn.Because(ErrFormat, "line %d: %v", number, err))
				return
			}
			if record.Path != "" && !yield(record, nil) {
				return
			}
		}
		if err := lines.Err(); err != nil {
			yield(Record{}, fmt.Errorf("read the export: %w", err))
		} else if !d.ended {
			yield(Record{}, zkconn.Because(ErrFormat, "it is cut short after %d nodes", d.nodes))
		}
	}
}

// decode returns a record without a path for a line that is not a node's.
func (d *decoder) decode(text string) (Record, error) {
	switch {
	case text == "":
		return Record{}, nil
	case !utf8.ValidString(text): // JSON would replace the bytes without a word
		return Record{}, errors.New("it is not UTF-8")
	case d.header.Format == "":
		return Record{}, d.decodeHeader(text)
	case d.ended:
		return Record{}, errors.New("it comes after the end")
	}
	var line nodeLine
	strict := json.NewDecoder(strings.NewReader(text))
	strict.DisallowUnknownFields()
	if err := strict.Decode(&line); err != nil {
		return Record{}, err
	}
	switch {
	case strict.InputOffset() < int64(len(text)):
		return Record{}, errors.New("it has more than one value")
	case line.End != nil:
		return Record{}, d.decodeEnd(*line.End)
	case line.Text != "" && line.Binary != nil:
		return Record{}, errors.New("it has both data and dataBase64")
	}
	return line.record(), d.place(line.Path)
}

func (d *decoder) decodeHeader(text string) error {
	if err := json.Unmarshal([]byte(text), &d.header); err != nil {
		return fmt.Errorf("it is not the header of the format %s: %w", formatName, err)
	}
	if d.header.Format != formatName {
		return fmt.Errorf("it is not the header of the format %s", formatName)
	}
	if d.header.Version != formatVersion {
		return fmt.Errorf("the format has version %d, and this release reads version %d", d.header.Version, formatVersion)
	}
	return nil
}

func (d *decoder) decodeEnd(end endLine) (err error) {
	if end.Nodes != d.nodes || d.nodes == 0 {
		return fmt.Errorf("it counts %d nodes, but %d came before it", end.Nodes, d.nodes)
	}
	d.ended = true
	d.zxid, err = strconv.ParseInt(end.Zxid, 0, 64)
	return err
}

// place accepts the next node only where tree order has it, and below a node that came before.
func (d *decoder) place(next string) error {
	if err := zpath.Validate(next, false); err != nil {
		return fmt.Errorf("path %q: %w", next, err)
	}
	switch {
	case d.nodes == 0 && next == "/":
	case d.nodes == 0 || !Within(d.last, path.Dir(next)):
		return fmt.Errorf("%s does not follow its parent", next)
	case Compare(d.last, next) >= 0:
		return fmt.Errorf("%s must come before %s", next, d.last)
	}
	d.last = next
	d.nodes++
	return nil
}
