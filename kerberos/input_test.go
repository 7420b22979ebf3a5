package kerberos

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
)

func write(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

// noKDC is a configuration under which nothing can be sent anywhere.
func noKDC(t *testing.T) Option {
	return WithConfig(write(t, []byte("\ufeff[libdefaults]\r\ndefault_realm = A.TEST\r\ndns_lookup_kdc = false\r\n")))
}

func keysOf(t *testing.T, principals ...string) *keytab.Keytab {
	keys := keytab.New()
	for _, text := range principals {
		p := parsePrincipal(text, "")
		require.NoError(t, keys.AddEntry(p.name, p.realm, "hunter2", time.Now(), 1, etypeID.AES128_CTS_HMAC_SHA1_96))
	}
	return keys
}

func TestADamagedFileIsRefusedWithoutItsKeys(t *testing.T) {
	keys, config := keysOf(t, "ann@A.TEST", "bob@A.TEST"), noKDC(t)
	whole, err := keys.Marshal()
	require.NoError(t, err)
	for size := range whole {
		_, err := OpenKeytab(t.Context(), write(t, whole[:size]), "bob", config)
		require.ErrorIs(t, err, zkrecipes.ErrAuthFailed)
		require.NotContains(t, err.Error(), string(keys.Entries[0].Key.KeyValue))
	}
	for _, content := range []string{"", "\x05", "\x05\x04\x00\x0c\x00", "text"} {
		_, err := OpenCache(t.Context(), write(t, []byte(content)), config)
		require.ErrorIs(t, err, errDamaged)
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	for want, option := range map[string]Option{"nil": nil, "no name": WithService(" "), "krb5.conf": WithConfig("")} {
		_, err := OpenKeytab(t.Context(), "none", "ann", noKDC(t), option)
		assert.ErrorIs(t, err, zkrecipes.ErrInvalidArgument)
		assert.ErrorContains(t, err, want)
	}
	t.Setenv("KRB5CCNAME", "KEYRING:persistent:1000")
	_, err := OpenCache(t.Context(), "", noKDC(t))
	assert.ErrorContains(t, err, "KRB5CCNAME=FILE:")
}

func TestThePrincipalIsNeverAGuess(t *testing.T) {
	keys := keysOf(t, "ann@A.TEST", "ann@B.TEST", "bob/host@B.TEST")
	for asked, want := range map[string]principal{
		"ann": {"ann", "A.TEST"}, "ann@B.TEST": {"ann", "B.TEST"}, "bob/host": {"bob/host", "B.TEST"},
		"": {}, "bob": {}, "bob/host@A.TEST": {},
	} {
		chosen, err := keytabFile{principal: asked}.choose(keys, "A.TEST")
		assert.Equal(t, want, chosen, asked)
		assert.Equal(t, want == principal{}, err != nil, asked)
	}
}

func TestOnlyAnOfferSignedWithTheSessionKeyCounts(t *testing.T) {
	entries := keysOf(t, "ann@A.TEST", "bob@A.TEST").Entries
	ours := ticket{key: entries[0].Key}
	offer := func(key types.EncryptionKey, protections byte) []byte {
		token := gssapi.WrapToken{Flags: 1, EC: 12, Payload: []byte{protections, 0, 0, 0}}
		require.NoError(t, token.SetCheckSum(key, keyusage.GSSAPI_ACCEPTOR_SEAL))
		encoded, err := token.Marshal()
		require.NoError(t, err)
		return encoded
	}
	assert.NoError(t, checkOffer(ours, offer(ours.key, 7)))
	assert.ErrorContains(t, checkOffer(ours, offer(entries[1].Key, 7)), "could not prove")
	assert.ErrorContains(t, checkOffer(ours, offer(ours.key, 4)), "use TLS")
	assert.ErrorContains(t, checkOffer(ours, []byte(`realm="zk-sasl-md5"`)), "not GSSAPI")
}
