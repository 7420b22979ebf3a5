package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// output sends results to standard output and messages to standard error.
type output struct {
	stdout, stderr io.Writer
	json           bool
	exact          bool // data goes out as it is, without a line end of ours
	liveProgress   bool
	counting       bool // the terminal's last line is a count of progress
}

func newOutput(stdout, stderr *os.File) *output {
	o := &output{stdout: stdout, stderr: inert{stderr}, exact: !isTerminal(stdout), liveProgress: isTerminal(stderr)}
	if !o.exact {
		o.stdout = inert{stdout}
	}
	return o
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// inert keeps other people's text from giving orders to a terminal.
type inert struct{ io.Writer }

func (w inert) Write(p []byte) (int, error) {
	_, err := io.WriteString(w.Writer, escape(string(p), "\n\t"))
	return len(p), err
}

// escape spells out control characters, except those to keep, and bytes that
// are not UTF-8. JSON stays valid.
func escape(text, keep string) string {
	var escaped strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&escaped, `\x%02x`, text[0])
		case unicode.In(r, unicode.Cc, unicode.Bidi_Control) && !strings.ContainsRune(keep, r):
			fmt.Fprintf(&escaped, `\u%04x`, r)
		default:
			escaped.WriteString(text[:size])
		}
		text = text[size:]
	}
	return escaped.String()
}

// oneLine makes text fit for a line or a column that it shares with ours.
func oneLine(text string) string { return escape(text, "") }

// result prints value with --json, and else text, if there is any, as whole lines.
func (o *output) result(value any, text string) error {
	if !o.exact {
		o.endCount()
	}
	if o.json {
		encoder := json.NewEncoder(o.stdout)
		encoder.SetEscapeHTML(false)
		return encoder.Encode(value)
	}
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	_, err := io.WriteString(o.stdout, text)
	return err
}

// data is result for the content of one node.
func (o *output) data(value any, data []byte) error {
	if o.json || !o.exact {
		return o.result(value, string(data))
	}
	_, err := o.stdout.Write(data)
	return err
}

// record is result for one of a stream of items, which gets a line even if it is empty.
func (o *output) record(value any, data []byte) error {
	return o.result(value, string(bytes.TrimSuffix(data, []byte("\n")))+"\n")
}

func (o *output) notef(format string, args ...any) {
	o.endCount()
	fmt.Fprintf(o.stderr, "zkr: "+format+"\n", args...)
}

func lines(items []string) string {
	var text strings.Builder
	for _, item := range items {
		text.WriteString(oneLine(item) + "\n")
	}
	return text.String()
}

// content is data in JSON: text as it is, and anything else in base64.
type content struct {
	Text   *string `json:"data,omitempty"`
	Binary []byte  `json:"dataBase64,omitempty"`
}

func contentOf(data []byte) content {
	if utf8.Valid(data) {
		return content{Text: new(string(data))}
	}
	return content{Binary: data}
}

// hex is a zxid or a session id, which are too large for many readers of JSON numbers.
type hex int64

func (h hex) String() string { return fmt.Sprintf("%#x", uint64(h)) }

func (h hex) MarshalText() ([]byte, error) { return []byte(h.String()), nil }

// progress counts nodes on standard error, once the work has proved long.
type progress struct {
	out   *output
	verb  string
	count int
	shown time.Time
}

func (o *output) progress(verb string) *progress {
	return &progress{out: o, verb: verb, shown: time.Now()}
}

func (p *progress) add(nodes int) {
	p.count += nodes
	switch quiet := time.Since(p.shown); {
	case p.out.liveProgress && quiet >= 250*time.Millisecond:
		fmt.Fprintf(os.Stderr, eraseLine+"%s %d nodes", p.verb, p.count)
		p.shown, p.out.counting = time.Now(), true
	case quiet >= 2*time.Second:
		p.out.notef("%s %d nodes", p.verb, p.count)
		p.shown = time.Now()
	}
}

func (p *progress) done() { p.out.endCount() }

const eraseLine = "\r\x1b[K"

// endCount makes way for other output.
func (o *output) endCount() {
	if o.counting {
		fmt.Fprint(os.Stderr, eraseLine)
		o.counting = false
	}
}

// table is rows under a heading. Without rows it prints as nothing.
type table struct{ rows [][]string }

func newTable(heading ...string) *table { return &table{rows: [][]string{heading}} }

func (t *table) add(cells ...string) { t.rows = append(t.rows, cells) }

func (t *table) String() string {
	if len(t.rows) == 1 {
		return ""
	}
	var text strings.Builder
	aligned := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range t.rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = oneLine(cell)
		}
		fmt.Fprintln(aligned, strings.Join(cells, "\t"))
	}
	_ = aligned.Flush()
	return text.String()
}
