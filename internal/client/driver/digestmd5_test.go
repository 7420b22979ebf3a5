package driver

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/zkconn"
)

const rfcChallenge = `realm="elwood.innosoft.com",nonce="OA6MG9tEQGm2hh",qop="auth",algorithm=md5-sess,charset=utf-8`

func TestAnswerMatchesTheExampleOfRFC2831(t *testing.T) {
	response, proof, err := Login{"chris", "secret"}.answer(rfcChallenge, "OA6MHXh6VqTrRk", "imap/elwood.innosoft.com")
	require.NoError(t, err)
	assert.Equal(t, "d388dad90d4bbd760a152321f2143af7", directives(response)["response"])
	assert.Equal(t, "ea40f60335c427b5527b84dbabcdfffd", proof)
}

func TestLogInRefusesAServerWithoutProof(t *testing.T) {
	for want, replies := range map[string][]string{
		"could not prove":       {rfcChallenge, "rspauth=ea40f60335c427b5527b84dbabcdfffd"},
		"the password is wrong": {rfcChallenge, ""},
		"does not offer SASL":   {""},
		"not plain DIGEST-MD5":  {`nonce="n",qop="auth-conf",algorithm=md5-sess`},
	} {
		err := Login{"chris", "secret"}.LogIn(t.Context(), "zk", func([]byte) ([]byte, error) {
			reply := replies[0]
			replies = replies[1:]
			return []byte(reply), nil
		})
		assert.ErrorIs(t, err, zkconn.ErrAuthFailed)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzAnswer(f *testing.F) {
	f.Add(rfcChallenge, `a",authzid="root`)
	f.Add(`nonce="\"\\", algorithm = md5-sess`, `\`)
	f.Fuzz(func(t *testing.T, challenge, user string) {
		if response, _, err := (Login{User: user}).answer(challenge, "n", saslURI); err == nil {
			assert.Equal(t, user, directives(response)["username"])
			assert.Equal(t, directives(challenge)["nonce"], directives(response)["nonce"])
		}
	})
}
