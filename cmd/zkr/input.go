package main

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A server with default settings takes no more in a request.
const maxInput = 1 << 20

// asText follows a byte-order mark, as Windows writes one, and drops it.
func asText(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }

// plainText is a saved file as UTF-8 with Unix line ends.
func plainText(saved []byte) []byte {
	text, _ := io.ReadAll(asText(bytes.NewReader(saved)))
	return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
}

func readLimited(r io.Reader, name string) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxInput+1))
	if err == nil && len(data) > maxInput {
		return nil, usagef("%s is larger than 1 MiB", name)
	}
	return data, err
}

func readTextFile(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readLimited(asText(file), name)
}

// payload is data that comes as an argument, or from the file of a --file flag.
type payload struct {
	file     string
	optional bool
	text     bool // else the file's bytes are taken as they are
}

func (p *payload) addFlag(command *cobra.Command) *cobra.Command {
	command.Flags().StringVarP(&p.file, "file", "f", "", "take the data from this `file`; - is standard input")
	return command
}

func (p *payload) read(ctx context.Context, stdin io.Reader, args []string) ([]byte, error) {
	switch {
	case len(args) > 0 && p.file != "":
		return nil, usagef("give the data as an argument or with --file, not both")
	case len(args) > 0:
		return []byte(args[0]), nil
	case p.file == "" && p.optional:
		return nil, nil
	case p.file == "":
		return nil, usagef("give the data as an argument or with --file")
	}
	var data []byte
	err := p.stream(ctx, stdin, func(file io.Reader) (err error) {
		if p.text {
			file = asText(file)
		}
		data, err = readLimited(file, "the data")
		return err
	})
	if err == nil && len(data) == 0 && !p.optional {
		return nil, usagef("nothing was stored: the input is empty, as after a command that failed; empty data is given as the argument ''")
	}
	return data, err
}

// stream lends use the file, which is standard input unless one is named.
func (p *payload) stream(ctx context.Context, stdin io.Reader, use func(io.Reader) error) error {
	p.file = cmp.Or(p.file, "-")
	file, err := p.open(stdin)
	if err != nil {
		return err
	}
	defer file.Close()
	if named, ok := file.(*os.File); ok {
		if info, err := named.Stat(); err == nil && info.Mode().IsRegular() {
			return use(named)
		}
	}
	// A read of a pipe or a terminal cannot be interrupted, only left behind.
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() {
		_, err := io.Copy(writer, file)
		writer.CloseWithError(err)
	}()
	stop := context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	defer stop()
	return use(reader)
}

func (p *payload) open(stdin io.Reader) (io.ReadCloser, error) {
	if p.file == "-" && stdin == nil {
		return nil, usagef("standard input is the script; name a file")
	} else if p.file == "-" {
		return io.NopCloser(stdin), nil
	}
	file, err := os.Open(p.file)
	if err != nil {
		return nil, usagef("--file: %w", err)
	}
	return file, nil
}
