package zkrecipes_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
)

func TestParseACLReadsWhatPeopleType(t *testing.T) {
	digest := zkrecipes.FormatACL(zkrecipes.DigestACL(zkrecipes.PermAll, "ann", "secret"))
	for text, want := range map[string]string{
		"world:anyone:r": "world:anyone:r",
		"\ufeff World : ANYONE : AWR ,auth::dc,\r\n": "world:anyone:rwa,auth::cd",
		"auth:ann:secret:r":                          "auth::r",
		"ip:10.0.0.0/8:r,ip:::1:w":                   "ip:10.0.0.0/8:r,ip:::1:w",
		"x509:CN=a,O=b:r, sasl:ann:":                 "x509:CN=a,O=b:r,sasl:ann:",
		"myScheme:Some:Id:r":                         "myScheme:Some:Id:r",
		digest:                                       digest,
	} {
		acl, err := zkrecipes.ParseACL(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, zkrecipes.FormatACL(acl...))
	}
}

func TestParseACLNamesTheCauseButNoSecret(t *testing.T) {
	for text, want := range map[string]string{
		" , ":                          "no entry",
		"world:anyone":                 "scheme:id:perms",
		"world:ann:r":                  "anyone",
		"world:anyone:r,host:a.test:r": "entry 2: ZooKeeper has removed the scheme host",
		"digest:ann:hunter2:r":         "not the password",
		"digest:ann:hunter2":           "letters cdrwa",
		"ip:10.0.0:r":                  "an address",
		"sasl::r":                      "needs an id",
	} {
		_, err := zkrecipes.ParseACL(text)
		require.ErrorIs(t, err, zkrecipes.ErrInvalidACL, text)
		assert.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func FuzzParseACL(f *testing.F) {
	f.Add("world:anyone:r,x509:CN=a,O=b:cdrwa, auth::a")
	f.Fuzz(func(t *testing.T, text string) {
		if acl, err := zkrecipes.ParseACL(text); err == nil {
			again, err := zkrecipes.ParseACL(zkrecipes.FormatACL(acl...))
			require.NoError(t, err)
			assert.Equal(t, acl, again)
		}
	})
}

func TestParsedACLsAreEnforced(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	owner := env.DirectClient(zkrecipes.WithDigest("ann", "secret"))
	mistyped := env.DirectClient(zkrecipes.WithDigest("ann", "secert"))
	acl, err := zkrecipes.ParseACL("auth::cdrwa,ip:127.0.0.0/8:r,ip:10.0.0.1:w")
	require.NoError(t, err)
	_, err = owner.Create(ctx, "/n", nil, zkrecipes.WithNodeACL(acl...))
	require.NoError(t, err)

	_, _, err = mistyped.Get(ctx, "/n")
	assert.NoError(t, err)
	_, err = mistyped.Set(ctx, "/n", nil, zkrecipes.AnyVersion)
	assert.ErrorIs(t, err, zkrecipes.ErrNoAuth)
	assert.ErrorContains(t, err, "password is probably wrong")
	_, err = owner.Set(ctx, "/n", nil, zkrecipes.AnyVersion)
	assert.NoError(t, err)
}
