package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/zkrecipes/zkrecipes/internal/testing/realzk"
)

func TestSeedsReachEveryMixOfSettingsThatTheReleaseHas(t *testing.T) {
	for version, want := range map[string]int{"3.9": 24, "3.6": 12} {
		t.Setenv(realzk.VersionEnv, version)
		mixes := map[string]bool{}
		for seed := range uint64(500) {
			assert.Equal(t, drawSettings(seed), drawSettings(seed))
			mixes[describeSettings(drawSettings(seed))] = true
		}
		assert.Len(t, mixes, want, version)
	}
}
