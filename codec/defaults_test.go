package codec_test

import (
	"bytes"
	"encoding/gob"
	"log/slog"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/zkrecipes/zkrecipes/codec"
)

type pool struct {
	Size int  `json:",omitempty"`
	Warm *int `json:",omitempty"`
}

type settings struct {
	Workers int64
	Timeout time.Duration  `json:",omitempty"`
	Name    string         `json:",omitempty"`
	Debug   bool           `json:",omitempty"`
	Weights map[string]int `json:",omitempty"`
	Pools   []pool         `json:",omitempty"`
	Main    pool           `json:",omitzero"`
	Spare   *pool          `json:",omitempty"`
	Since   time.Time      `json:",omitzero"`
}

func defaults() settings {
	return settings{
		Workers: 4, Timeout: 30, Name: "a", Debug: true, Weights: map[string]int{"a": 1}, Pools: []pool{{1, new(2)}},
		Main: pool{3, new(4)}, Spare: &pool{5, new(6)}, Since: time.Date(2020, 1, 2, 0, 0, 0, 0, time.UTC),
	}
}

func TestAnOmittedFieldHasItsDefault(t *testing.T) {
	got, err := codec.WithDefaults(codec.JSON[*settings](), new(defaults())).Decode(
		[]byte(`{"Workers":8, "Weights":{"b":2}, "Pools":[{"Size":7}], "Spare":{"Size":9}}`))
	require.NoError(t, err)
	want := defaults()
	want.Workers, want.Weights, want.Pools, want.Spare.Size = 8, map[string]int{"b": 2}, []pool{{Size: 7}}, 9
	require.Equal(t, &want, got)
}

func TestAnEncodedZeroReadsBackAsZero(t *testing.T) {
	format := codec.WithDefaults(codec.JSON[settings](), defaults())
	rapid.Check(t, func(t *rapid.T) {
		s := defaults()
		s.Workers = math.MaxInt64 // would not survive as a float
		for _, clear := range []func(){
			func() { s.Workers = 0 }, func() { s.Timeout = 0 }, func() { s.Name = "" }, func() { s.Debug = false },
			func() { s.Weights = nil }, func() { s.Pools[0].Size = 0 }, func() { s.Pools = nil }, func() { s.Main.Size = 0 },
			func() { s.Main.Warm = nil }, func() { s.Spare.Size = 0 }, func() { s.Spare = nil }, func() { s.Since = time.Time{} },
		} {
			if rapid.Bool().Draw(t, "clear") {
				clear()
			}
		}
		data, err := format.Encode(s)
		require.NoError(t, err)
		got, err := format.Decode(data)
		require.NoError(t, err)
		require.Equal(t, s, got, "%s", data)
	})
}

func TestAZeroThatCannotBeSpelledOutIsRefused(t *testing.T) {
	type logging struct {
		Level slog.Level `json:",omitempty"` // it has no empty text
	}
	_, err := codec.WithDefaults(codec.JSON[logging](), logging{slog.LevelWarn}).Encode(logging{})
	require.ErrorContains(t, err, "omitempty")
}

func TestAFormatThatOmitsAllZerosGetsNoDefaults(t *testing.T) {
	format := codec.WithDefaults(codec.Of[limits](func(value any) ([]byte, error) {
		var out bytes.Buffer
		err := gob.NewEncoder(&out).Encode(value)
		return out.Bytes(), err
	}, func(data []byte, into any) error { return gob.NewDecoder(bytes.NewReader(data)).Decode(into) }), limits{4})
	data, err := format.Encode(limits{})
	require.NoError(t, err)
	got, err := format.Decode(data)
	require.NoError(t, err)
	require.Zero(t, got)
}

func TestAZeroThatIsWrittenAsTextStaysZero(t *testing.T) {
	type quoted struct {
		ID      int64  `json:",omitempty,string"`
		Enabled bool   `json:",omitempty,string"`
		Port    string `json:",omitempty"`
		Answer  string `json:",omitempty"`
	}
	c := codec.WithDefaults(codec.JSON[quoted](), quoted{ID: 30, Enabled: true, Port: "80", Answer: "true"})
	data, err := c.Encode(quoted{})
	require.NoError(t, err)
	value, err := c.Decode(data)
	require.NoError(t, err)
	require.Zero(t, value)
}
