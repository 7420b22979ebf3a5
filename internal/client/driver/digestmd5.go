package driver

import (
	"context"
	"crypto/md5"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/charmap"

	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Every ZooKeeper server goes by this name in DIGEST-MD5.
const saslURI = "zookeeper/zk-sasl-md5"

// Login is a user of SASL DIGEST-MD5 (RFC 2831).
type Login struct{ User, Password string }

// LogIn implements [Mechanism].
func (login Login) LogIn(_ context.Context, _ string, exchange func([]byte) ([]byte, error)) error {
	challenge, err := exchange(nil)
	if errors.Is(err, zkconn.ErrAuthFailed) || err == nil && len(challenge) == 0 {
		return zkconn.Because(zkconn.ErrAuthFailed, "the server does not offer SASL DIGEST-MD5: it needs a JAAS Server section, and -Dzookeeper.fips-mode=false on newer releases")
	} else if err != nil {
		return err
	}
	response, proof, err := login.answer(string(challenge), rand.Text(), saslURI)
	if err != nil {
		return err
	}
	verdict, err := exchange([]byte(response))
	// A server with allowSaslFailedClients reports success, but sends no proof.
	if errors.Is(err, zkconn.ErrAuthFailed) || err == nil && len(verdict) == 0 {
		return zkconn.Because(zkconn.ErrAuthFailed, "the server refused SASL user %q: the name or the password is wrong", login.User)
	} else if err != nil {
		return err
	}
	if subtle.ConstantTimeCompare([]byte(directives(string(verdict))["rspauth"]), []byte(proof)) != 1 {
		return zkconn.Because(zkconn.ErrAuthFailed, "the server could not prove that it knows the password of SASL user %q", login.User)
	}
	return nil
}

// answer returns the response to a challenge, and the proof that the server owes in return.
func (login Login) answer(challenge, clientNonce, uri string) (response, proof string, err error) {
	offer := directives(challenge)
	realm, nonce := offer["realm"], offer["nonce"]
	protections := strings.FieldsFunc(offer["qop"], func(r rune) bool { return r == ',' || r == ' ' })
	if nonce == "" || offer["algorithm"] != "md5-sess" || len(protections) > 0 && !slices.Contains(protections, "auth") {
		return "", "", zkconn.Because(zkconn.ErrAuthFailed, "the server's SASL challenge is not plain DIGEST-MD5")
	}
	secret := md5.Sum([]byte(latin1(login.User) + ":" + latin1(realm) + ":" + latin1(login.Password)))
	key := hexMD5(string(secret[:]), nonce, clientNonce)
	sign := func(method string) string {
		return hexMD5(key, nonce, "00000001", clientNonce, "auth", hexMD5(method, uri))
	}
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace
	response = fmt.Sprintf(`charset=utf-8,username="%s",realm="%s",nonce="%s",nc=00000001,cnonce="%s",digest-uri="%s",response=%s,qop=auth`,
		quote(login.User), quote(realm), quote(nonce), clientNonce, uri, sign("AUTHENTICATE"))
	return response, sign(""), nil
}

func hexMD5(parts ...string) string {
	return fmt.Sprintf("%x", md5.Sum([]byte(strings.Join(parts, ":"))))
}

// latin1 follows the RFC: text is hashed as ISO 8859-1 if it fits, else as UTF-8.
func latin1(text string) string {
	if narrow, err := charmap.ISO8859_1.NewEncoder().String(text); err == nil {
		return narrow
	}
	return text
}

var (
	directive  = regexp.MustCompile(`(?s)([\w-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^,\s]*))`)
	quotedPair = regexp.MustCompile(`(?s)\\(.)`)
)

// directives reads a list such as `realm="a",charset=utf-8`.
func directives(list string) map[string]string {
	values := map[string]string{}
	for _, match := range directive.FindAllStringSubmatch(list, -1) {
		values[strings.ToLower(match[1])] = quotedPair.ReplaceAllString(match[2], "$1") + match[3]
	}
	return values
}
