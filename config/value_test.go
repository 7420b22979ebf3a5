package config_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/config"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
)

type limits struct {
	Workers int
	Timeout int `json:",omitempty"`
	Hosts   []string
}

func TestNoStoredBytesCrashAReader(t *testing.T) {
	client, ctx := zktest.New(t).DirectClient(), zktest.Context(t)
	cfg := open(t, client, config.WithValidator(func(l *limits) error {
		_ = l.Hosts[0]
		return nil
	}), config.WithDefault(&limits{Hosts: []string{"a"}}))
	good := &limits{Workers: 8, Hosts: []string{"b"}}
	require.NoError(t, cfg.Set(ctx, good))
	for text, cause := range map[string]string{"null": "null is not a value", `{"Hosts":[]}`: "the validator panicked"} {
		edit(t, client, text)
		require.NoError(t, cfg.Sync(ctx))
		require.Equal(t, good, cfg.Get().Value)
		require.ErrorIs(t, cfg.Get().Err, config.ErrInvalid)
		require.ErrorContains(t, cfg.Get().Err, cause)
	}
	_, err := config.Open(ctx, client, path, codec.New(nil, func(data []byte) (byte, error) { return data[100], nil }))
	require.ErrorIs(t, err, config.ErrInvalid)
}

func TestADirectoryIsNotAValueButAnEmptyValueIs(t *testing.T) {
	client, ctx := zktest.New(t).DirectClient(), zktest.Context(t)
	openText := func(path string) *config.Config[string] {
		cfg, err := config.Open(ctx, client, path, codec.String(), config.WithDefault("eu"))
		require.NoError(t, err)
		t.Cleanup(func() { cfg.Close() })
		return cfg
	}
	region, canary := openText("/app/region"), openText("/app/region/canary")
	require.NoError(t, canary.Set(ctx, ""))
	require.NoError(t, region.Sync(ctx))
	require.Equal(t, config.State[string]{Value: "eu", Default: true}, region.Get())
	stored, err := region.Update(ctx, func(s string) (string, error) { return strings.ToUpper(s), nil })
	require.NoError(t, err)
	require.Equal(t, "EU", stored)

	require.NoError(t, openText("/app/region/canary/child").Set(ctx, "x"))
	require.Empty(t, openText("/app/region/canary").Get().Value)
	require.NoError(t, openText("/app").Set(ctx, ""))
	require.Empty(t, openText("/app").Get().Value)
}

func TestAnOmittedFieldHasItsDefaultAndAWrittenZeroStaysZero(t *testing.T) {
	client, ctx := zktest.New(t).DirectClient(), zktest.Context(t)
	fallback := config.WithDefault(limits{Workers: 4, Timeout: 30})
	cfg := open(t, client, fallback)
	require.NoError(t, cfg.Set(ctx, limits{}))
	require.Zero(t, open(t, client, fallback).Get().Value)

	edit(t, client, `{"Workers":8}`)
	require.NoError(t, cfg.Sync(ctx))
	require.Equal(t, limits{Workers: 8, Timeout: 30}, cfg.Get().Value)
}

func TestNilInputIsRefused(t *testing.T) {
	client, ctx := zktest.New(t).DirectClient(), zktest.Context(t)
	_, err := config.Open[int](ctx, client, path, nil)
	require.ErrorIs(t, err, zkrecipes.ErrInvalidArgument)
	_, err = config.Open(ctx, client, path, codec.JSON[int](), nil)
	require.ErrorIs(t, err, zkrecipes.ErrInvalidArgument)
	_, err = open[int](t, client).Update(ctx, nil)
	require.ErrorIs(t, err, zkrecipes.ErrInvalidArgument)
}

func TestANilConnectionIsRefused(t *testing.T) {
	_, err := config.Open(t.Context(), nil, path, codec.String())
	require.ErrorIs(t, err, zkrecipes.ErrInvalidArgument)
}

func TestANodeThatWasCreatedWithoutDataHasNoValue(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.DirectClient()
	for node, data := range map[string][]byte{"/by-hand": nil, "/by-layout-1": {}} {
		_, err := env.Raw().Create(env.Path(node), data, 0, zk.WorldACL(zk.PermAll))
		require.NoError(t, err)
		// The history is a child, which must not turn the value into a directory.
		for range 2 {
			cfg, err := config.Open(ctx, client, node, codec.String(), config.WithDefault("eu"), config.WithHistory[string]())
			require.NoError(t, err)
			require.Equal(t, data == nil, cfg.Get().Default, node)
			stop := errors.New("only looking")
			_, err = cfg.Update(ctx, func(old string) (string, error) {
				require.Equal(t, cfg.Get().Value, old)
				return "", stop
			})
			require.ErrorIs(t, err, stop)
			require.NoError(t, cfg.Close())
		}
	}
}
