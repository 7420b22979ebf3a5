package codec

import (
	"bytes"
	"errors"
	"reflect"
	"strconv"
	"time"
)

// WithDefaults returns a codec that gives each field which the data omits its
// value in defaults. Nested structs are filled in field by field, while a map or
// a slice that the data has is taken whole. What it encodes reads back the same:
// it spells out a zero that a tag such as omitempty would leave to the default.
//
// That needs a struct, or a pointer to one, and a codec from [JSON] or [Of] whose
// format names its fields. Any other codec is returned as it is.
func WithDefaults[T any](c Codec[T], defaults T) Codec[T] {
	plain, ok := c.(marshaler[T])
	value := reflect.Indirect(reflect.ValueOf(&defaults).Elem())
	if !ok || value.Kind() != reflect.Struct || value.IsZero() {
		return c
	}
	encoded, err := Encode(c, defaults)
	if err != nil {
		return c
	}
	d := defaulted[T]{plain, encoded}
	if _, err := d.parse(encoded); err != nil {
		return c
	}
	return d
}

type defaulted[T any] struct {
	marshaler[T]
	defaults []byte // decoded for each value, so that no two share anything
}

func (d defaulted[T]) Decode(data []byte) (value T, err error) {
	stored, err := d.marshaler.Decode(data)
	if err != nil {
		return value, err
	}
	if err := d.unmarshal(bytes.Clone(d.defaults), &value); err != nil {
		return value, err
	}
	err = d.unmarshal(data, &value)
	replaceCollections(reflect.ValueOf(&value).Elem(), reflect.ValueOf(&stored).Elem())
	return value, err
}

// replaceCollections undoes what unmarshal does to a map or a slice that is not
// empty: it keeps old keys, and old fields of elements.
func replaceCollections(merged, stored reflect.Value) {
	switch merged.Kind() {
	case reflect.Pointer:
		if !merged.IsNil() && !stored.IsNil() {
			replaceCollections(merged.Elem(), stored.Elem())
		}
	case reflect.Struct:
		for i := range merged.NumField() {
			if field := merged.Type().Field(i); field.IsExported() || field.Anonymous {
				replaceCollections(merged.Field(i), stored.Field(i))
			}
		}
	case reflect.Map, reflect.Slice, reflect.Interface:
		if !stored.IsNil() && merged.CanSet() {
			merged.Set(stored)
		}
	default:
	}
}

// maxPasses allows for omitted structs that are nested fifteen deep.
const maxPasses = 32

var errOmittedZero = errors.New("a zero field is omitted and would read back as its default; remove omitempty or omitzero from its tag")

func (d defaulted[T]) Encode(value T) ([]byte, error) {
	original, err := d.marshaler.Encode(value)
	if err != nil {
		return nil, err
	}
	want, err := d.marshaler.Decode(original)
	if err != nil {
		return nil, err
	}
	var written, patched document
	for data, pass := original, 0; pass < maxPasses; pass++ {
		got, err := d.Decode(data)
		if err != nil {
			break
		}
		readBack, err := d.marshaler.Encode(got)
		if bytes.Equal(readBack, original) || reflect.DeepEqual(got, want) {
			return data, err
		}
		if pass == 0 {
			written, _ = d.parse(original)
			patched, _ = d.parse(original)
		}
		leaked, err := d.parse(readBack)
		if err != nil || patched == nil {
			break
		}
		addZeros(patched, written, leaked)
		data, err = d.marshal(map[string]any(patched))
		if err != nil {
			break
		}
	}
	return nil, errOmittedZero
}

// document is an encoded struct with its fields by name.
type document map[string]any

func (d defaulted[T]) parse(data []byte) (fields document, err error) {
	defer catch(&err)
	err = d.unmarshal(data, &fields)
	return fields, err
}

// addZeros adds to patched the fields that were not written and yet read back.
// Each is first tried as null, which clears a pointer, a map or a slice, and in
// the next pass as the zero of its kind.
func addZeros(patched, written, readBack document) {
	for name, leaked := range readBack {
		present, tried := patched[name]
		_, wasWritten := written[name]
		switch {
		case documentOf(present) != nil:
			addZeros(documentOf(present), documentOf(written[name]), documentOf(leaked))
		case wasWritten:
		case !tried || leaked == nil:
			patched[name] = nil
		default:
			patched[name] = zeroLike(leaked)
		}
	}
}

func documentOf(value any) document {
	if fields, ok := value.(map[string]any); ok {
		return fields
	}
	fields, _ := value.(document)
	return fields
}

func zeroLike(value any) any {
	if documentOf(value) != nil {
		return document{}
	}
	text, ok := value.(string)
	if !ok {
		return reflect.Zero(reflect.TypeOf(value)).Interface()
	}
	if _, err := time.Parse(time.RFC3339, text); err == nil {
		return time.Time{}
	}
	// It may be a quoted number or boolean. If it is plain text, the next pass empties it.
	if _, err := strconv.ParseFloat(text, 64); err == nil && text != "0" {
		return "0"
	}
	if text == "true" {
		return "false"
	}
	return ""
}
