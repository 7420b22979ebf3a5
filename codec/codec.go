// Package codec turns values into the bytes of a node and back.
//
// Recipes that store values take a [Codec]. [Bytes], [String] and [JSON] cover
// the usual cases, and [Of] adapts any other format in one line:
//
//	codec.Of[Limits](yaml.Marshal, yaml.Unmarshal)
//	codec.OfMessage[*pb.Limits](proto.Marshal, proto.Unmarshal)
//
// A codec adds no framing, so other clients read what it writes. An error
// leaves it to the recipe what becomes of the value.
package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
)

// Codec converts between values and bytes. It must be safe for concurrent use,
// and Decode must not modify its input.
type Codec[T any] interface {
	// Encode returns the bytes to store for a value.
	Encode(T) ([]byte, error)
	// Decode returns the value that stored bytes stand for.
	Decode([]byte) (T, error)
}

var (
	// ErrNil is a nil codec.
	ErrNil = errors.New("the codec is nil")
	// ErrNoValue is a null or a nil pointer where a value is needed.
	ErrNoValue = errors.New("null is not a value")
)

// Encode is c.Encode, with an error in place of a panic or for a nil codec.
func Encode[T any](c Codec[T], value T) (data []byte, err error) {
	if c == nil {
		return nil, ErrNil
	}
	defer catch(&err)
	return c.Encode(value)
}

// Decode is c.Decode, with an error in place of a panic or for a nil codec, so
// that no stored bytes can crash their reader.
func Decode[T any](c Codec[T], data []byte) (value T, err error) {
	if c == nil {
		return value, ErrNil
	}
	defer catch(&err)
	return c.Decode(data)
}

func catch(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("the codec panicked: %v", cause)
	}
}

// New makes a codec of two functions.
func New[T any](encode func(T) ([]byte, error), decode func([]byte) (T, error)) Codec[T] {
	return funcs[T]{encode, decode}
}

type funcs[T any] struct {
	encode func(T) ([]byte, error)
	decode func([]byte) (T, error)
}

func (f funcs[T]) Encode(value T) ([]byte, error) { return f.encode(value) }
func (f funcs[T]) Decode(data []byte) (T, error)  { return f.decode(data) }

// Bytes stores bytes as they are. It copies nothing.
func Bytes() Codec[[]byte] {
	same := func(data []byte) ([]byte, error) { return data, nil }
	return New(same, same)
}

// String stores the bytes of a string as they are.
func String() Codec[string] {
	return New(
		func(text string) ([]byte, error) { return []byte(text), nil },
		func(data []byte) (string, error) { return string(data), nil },
	)
}

// JSON stores values as encoding/json does. It also reads text that starts
// with a byte-order mark, as some editors save it. It refuses null with
// [ErrNoValue], except for a type that is written so, such as a nil slice or map.
func JSON[T any]() Codec[T] {
	return Of[T](json.Marshal, func(data []byte, into any) error {
		data = bytes.TrimPrefix(data, []byte("\ufeff"))
		if isNull(data) {
			if zero, err := json.Marshal(new(T)); err != nil || !isNull(zero) {
				return ErrNoValue
			}
		}
		if fields, ok := into.(*document); ok {
			decoder := json.NewDecoder(bytes.NewReader(data))
			decoder.UseNumber() // a float would round large integers
			return decoder.Decode(fields)
		}
		return json.Unmarshal(data, into)
	})
}

func isNull(data []byte) bool { return string(bytes.TrimSpace(data)) == "null" }

// Of adapts a pair of functions in the style of encoding/json, whose unmarshal
// fills in a *T. A nil pointer or interface is refused with [ErrNoValue].
func Of[T any](marshal func(any) ([]byte, error), unmarshal func([]byte, any) error) Codec[T] {
	return marshaler[T]{marshal, unmarshal}
}

type marshaler[T any] struct {
	marshal   func(any) ([]byte, error)
	unmarshal func([]byte, any) error
}

func (m marshaler[T]) Encode(value T) ([]byte, error) {
	if isNil(&value) {
		return nil, ErrNoValue
	}
	return m.marshal(&value)
}

func (m marshaler[T]) Decode(data []byte) (value T, err error) {
	err = m.unmarshal(data, &value)
	if err == nil && isNil(&value) {
		err = ErrNoValue
	}
	return value, err
}

func isNil[T any](value *T) bool {
	kind := reflect.TypeFor[T]().Kind()
	return (kind == reflect.Pointer || kind == reflect.Interface) && reflect.ValueOf(value).Elem().IsNil()
}

// OfMessage adapts a pair of functions in the style of protobuf, where a value
// is a pointer P that implements an interface M.
func OfMessage[P interface{ *T }, M, T any](marshal func(M) ([]byte, error), unmarshal func([]byte, M) error) Codec[P] {
	if _, ok := any(P(nil)).(M); !ok {
		err := fmt.Errorf("codec: %v does not implement %v", reflect.TypeFor[P](), reflect.TypeFor[M]())
		return New(func(P) ([]byte, error) { return nil, err }, func([]byte) (P, error) { return nil, err })
	}
	return New(
		func(message P) ([]byte, error) { return marshal(any(message).(M)) },
		func(data []byte) (P, error) {
			message := P(new(T))
			return message, unmarshal(data, any(message).(M))
		},
	)
}
