package codec_test

import (
	"encoding"
	"fmt"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/codec"
)

type limits struct{ Workers int }

func Example() {
	format := codec.JSON[limits]()
	data, _ := format.Encode(limits{Workers: 8})
	value, _ := format.Decode(data)
	fmt.Println(string(data), value.Workers)
	// Output: {"Workers":8} 8
}

func roundTrip[T any](t *testing.T, format codec.Codec[T], value T, stored string) {
	t.Helper()
	data, err := format.Encode(value)
	require.NoError(t, err)
	require.Equal(t, stored, string(data))
	decoded, err := format.Decode(data)
	require.NoError(t, err)
	require.Equal(t, value, decoded)
}

func TestBytesAndStringsAreStoredAsTheyAre(t *testing.T) {
	const awkward = "\ufeff a\r\n\x00\xff"
	roundTrip(t, codec.Bytes(), []byte(awkward), awkward)
	roundTrip(t, codec.String(), awkward, awkward)
}

func TestJSONReadsWhatEditorsSave(t *testing.T) {
	value, err := codec.JSON[limits]().Decode([]byte("\ufeff{\r\n  \"workers\": 3\r\n}\r\n"))
	require.NoError(t, err)
	require.Equal(t, limits{Workers: 3}, value)
}

func TestJSONRefusesWhatIsNotOneValueOfItsType(t *testing.T) {
	for _, text := range []string{"", "{", "{} {}", `{"Workers": "3"}`} {
		_, err := codec.JSON[limits]().Decode([]byte(text))
		require.Error(t, err, "%q", text)
	}
}

type message interface {
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}

func unmarshal(data []byte, into message) error { return into.UnmarshalBinary(data) }

func TestOfMessageAdaptsPointersThatImplementAnInterface(t *testing.T) {
	roundTrip(t, codec.OfMessage[*url.URL](message.MarshalBinary, unmarshal), &url.URL{Scheme: "zk", Path: "/a"}, "zk:///a")

	misfit := codec.OfMessage[*limits](message.MarshalBinary, unmarshal)
	_, err := misfit.Encode(&limits{})
	require.ErrorContains(t, err, "does not implement")
	_, err = misfit.Decode(nil)
	require.ErrorContains(t, err, "does not implement")
}

func refusesNull[T any](t *testing.T) {
	t.Helper()
	for _, text := range []string{"null", "\ufeff null\r\n"} {
		_, err := codec.JSON[T]().Decode([]byte(text))
		require.ErrorIs(t, err, codec.ErrNoValue, "%T from %q", *new(T), text)
	}
}

func TestNullIsNotTakenForAValue(t *testing.T) {
	refusesNull[*limits](t)
	refusesNull[limits](t)
	refusesNull[int](t)
	refusesNull[string](t)
	refusesNull[any](t)
	_, err := codec.JSON[*limits]().Encode(nil)
	require.ErrorIs(t, err, codec.ErrNoValue, "it could not be read back")

	roundTrip(t, codec.JSON[[]int](), nil, "null")
	roundTrip(t, codec.JSON[map[string]int](), nil, "null")
}

func TestABrokenCodecGivesAnError(t *testing.T) {
	for want, broken := range map[string]codec.Codec[int]{"is nil": nil, "panicked": codec.New[int](nil, nil)} {
		_, err := codec.Encode(broken, 1)
		require.ErrorContains(t, err, want)
		_, err = codec.Decode(broken, nil)
		require.ErrorContains(t, err, want)
	}
}
