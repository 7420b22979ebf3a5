package driver

import (
	"bufio"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/internal/wire"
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
		client, server := net.Pipe()
		go func() {
			defer server.Close()
			in := bufio.NewReader(server)
			for _, token := range replies {
				_, _ = wire.ReadFrame(in, nil, maxHandshakeReply)
				_, _ = server.Write(framed(func(c *wire.Codec) {
					c.ReplyHeader(&wire.ReplyHeader{Xid: FirstXid})
					c.Result(&wire.Result{Code: wire.OpSASL, Data: []byte(token)})
				}))
			}
		}()
		err := (&Link{Conn: client, in: bufio.NewReader(client)}).logIn(Login{"chris", "secret"})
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
