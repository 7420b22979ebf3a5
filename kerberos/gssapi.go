package kerberos

import (
	"errors"
	"fmt"

	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/spnego"

	"github.com/zkrecipes/zkrecipes"
)

// An offer or a choice of protection is a bit mask and a buffer size of three bytes.
const (
	protectionSize = 4
	noProtection   = 1
)

// authenticate runs SASL GSSAPI (RFC 4752): we present the ticket, the server
// signs an offer of protection with its session key, and we choose none.
func authenticate(t ticket, exchange func([]byte) ([]byte, error)) error {
	request, err := spnego.NewKRB5TokenAPREQ(t.owner.client(nil), t.sealed, t.key, []int{gssapi.ContextFlagInteg}, nil)
	if err != nil {
		return err
	}
	offer, err := send(&request, exchange)
	if err != nil {
		return err
	}
	if len(offer) == 0 { // how a server with allowSaslFailedClients refuses
		return zkrecipes.ErrAuthFailed
	}
	if err := checkOffer(t, offer); err != nil {
		return err
	}
	choice, err := gssapi.NewInitiatorWrapToken([]byte{noProtection, 0, 0, 0}, t.key)
	if err != nil {
		return err
	}
	_, err = send(choice, exchange)
	return err
}

func send(token interface{ Marshal() ([]byte, error) }, exchange func([]byte) ([]byte, error)) ([]byte, error) {
	encoded, err := token.Marshal()
	if err != nil {
		return nil, err
	}
	return exchange(encoded)
}

func checkOffer(t ticket, encoded []byte) error {
	var offer gssapi.WrapToken
	if err := offer.Unmarshal(encoded, true); err != nil {
		return fmt.Errorf("the server's answer is not GSSAPI with an AES key: %w", err)
	}
	if genuine, _ := offer.Verify(t.key, keyusage.GSSAPI_ACCEPTOR_SEAL); !genuine {
		return errors.New("the server could not prove that it has the service's key")
	}
	if len(offer.Payload) != protectionSize || offer.Payload[0]&noProtection == 0 {
		return errors.New("the server insists on SASL's own encryption, which is not supported; use TLS")
	}
	return nil
}
