package kerberos

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/iana/nametype"
	"github.com/jcmturner/gokrb5/v8/krberror"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"

	"github.com/zkrecipes/zkrecipes/zkconn"
)

var errNoKDC = zkconn.NewError("no KDC can be reached", zkconn.Recoverable)

type principal struct{ name, realm string }

func parsePrincipal(text, defaultRealm string) principal {
	name, realm, _ := strings.Cut(text, "@")
	return principal{name, cmp.Or(realm, defaultRealm)}
}

func (p principal) String() string { return p.name + "@" + p.realm }

func (p principal) wireName() types.PrincipalName {
	return types.NewPrincipalName(nametype.KRB_NT_PRINCIPAL, p.name)
}

// client returns one without credentials of its own, for requests that bring a ticket.
func (p principal) client(config *config.Config) *client.Client {
	return client.NewWithPassword(p.name, p.realm, "", config)
}

func grantingService(realm string) types.PrincipalName {
	return types.NewPrincipalName(nametype.KRB_NT_SRV_INST, "krbtgt/"+realm)
}

// ticket is a ticket with its session key. The zero value has expired.
type ticket struct {
	owner           principal
	sealed          messages.Ticket
	key             types.EncryptionKey
	end, renewUntil time.Time
}

func (t ticket) valid() bool { return time.Now().Before(t.end) }

func issued(owner principal, reply messages.KDCRepFields) ticket {
	part := reply.DecryptedEncPart
	return ticket{owner: owner, sealed: reply.Ticket, key: part.Key, end: part.EndTime, renewUntil: part.RenewTill}
}

func renew(config *config.Config, granting ticket) (ticket, error) {
	realm := granting.owner.realm
	return request(config, granting, grantingService(realm), realm, true)
}

func serviceTicket(config *config.Config, granting ticket, service string) (ticket, error) {
	if !granting.valid() {
		return ticket{}, errors.New("the ticket-granting ticket has expired")
	}
	home := granting.owner.realm
	_, host, _ := strings.Cut(parsePrincipal(service, "").name, "/")
	target := parsePrincipal(service, cmp.Or(config.ResolveRealm(host), home))
	if target.realm != home {
		var err error
		granting, err = request(config, granting, grantingService(target.realm), home, false)
		if err != nil {
			return ticket{}, err
		}
	}
	return request(config, granting, target.wireName(), target.realm, false)
}

func request(config *config.Config, granting ticket, service types.PrincipalName, realm string, renewal bool) (ticket, error) {
	kdc := granting.owner.client(config)
	defer kdc.Destroy() // a referral starts a goroutine
	_, reply, err := kdc.TGSREQGenerateAndExchange(service, realm, granting.sealed, granting.key, renewal)
	if err != nil {
		return ticket{}, classify(err)
	}
	return issued(granting.owner, reply.KDCRepFields), nil
}

// classify tells an outage of the KDC from its refusal.
func classify(err error) error {
	if failure, ok := errors.AsType[krberror.Krberror](err); ok && failure.RootCause == krberror.NetworkingError {
		return fmt.Errorf("%w: %w", errNoKDC, err)
	}
	return err
}
