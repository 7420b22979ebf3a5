package kerberos

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/messages"
)

const maxFileSize = 16 << 20

var errDamaged = errors.New("it is damaged, or of another kind")

// source is where ticket-granting tickets come from.
type source interface {
	// grantingTicket returns a valid successor to old, which is zero at first.
	grantingTicket(config *config.Config, old ticket) (ticket, error)
}

type keytabFile struct{ path, principal string }

func (f keytabFile) grantingTicket(config *config.Config, _ ticket) (ticket, error) {
	keys := keytab.New()
	if err := parseSecretFile(f.path, keys.Unmarshal); err != nil {
		return ticket{}, fmt.Errorf("keytab: %w", err)
	}
	owner, err := f.choose(keys, config.LibDefaults.DefaultRealm)
	if err != nil {
		return ticket{}, err
	}
	request, err := messages.NewASReqForTGT(owner.realm, config, owner.wireName())
	if err != nil {
		return ticket{}, err
	}
	// Active Directory does not answer the negotiation of FAST.
	reply, err := client.NewWithKeytab(owner.name, owner.realm, keys, config, client.DisablePAFXFAST(true)).ASExchange(owner.realm, request, 0)
	if err != nil {
		return ticket{}, fmt.Errorf("log in as %s with %s: %w", owner, f.path, classify(err))
	}
	return issued(owner, reply.KDCRepFields), nil
}

// choose returns the one principal of the keytab that fits what was asked for.
func (f keytabFile) choose(keys *keytab.Keytab, defaultRealm string) (principal, error) {
	var all []principal
	for _, entry := range keys.Entries {
		if p := (principal{strings.Join(entry.Principal.Components, "/"), entry.Principal.Realm}); !slices.Contains(all, p) {
			all = append(all, p)
		}
	}
	if exact := parsePrincipal(f.principal, defaultRealm); slices.Contains(all, exact) {
		return exact, nil
	}
	fitting := slices.DeleteFunc(slices.Clone(all), func(p principal) bool { return f.principal != "" && p.name != f.principal })
	if len(fitting) != 1 {
		return principal{}, fmt.Errorf("name one of the principals in %s: %v", f.path, all)
	}
	return fitting[0], nil
}

type cacheFile string

var otherCacheType = regexp.MustCompile(`^[A-Z]{2,}:`)

func findCache(path string) (cacheFile, error) {
	path = cmp.Or(path, os.Getenv("KRB5CCNAME"), fmt.Sprint("/tmp/krb5cc_", os.Getuid()))
	path = strings.TrimPrefix(path, "FILE:")
	if otherCacheType.MatchString(path) {
		return "", fmt.Errorf("the ticket cache %s is not a file; run kinit with KRB5CCNAME=FILE:path", path)
	}
	return cacheFile(path), nil
}

func (f cacheFile) grantingTicket(config *config.Config, old ticket) (ticket, error) {
	stored, err := f.read()
	if stored.valid() && stored.end.After(old.end) && (!old.valid() || stored.owner == old.owner) {
		return stored, nil
	}
	switch {
	case old.valid() && old.renewUntil.After(old.end):
		return renew(config, old)
	case old.valid():
		return old, nil
	case err != nil:
		return ticket{}, fmt.Errorf("ticket cache: %w; run kinit", err)
	}
	return ticket{}, fmt.Errorf("the ticket of %s in %s expired at %s; run kinit", stored.owner, f, stored.end.Format(time.RFC3339))
}

func (f cacheFile) read() (ticket, error) {
	var cache credentials.CCache
	if err := parseSecretFile(string(f), cache.Unmarshal); err != nil {
		return ticket{}, err
	}
	owner := principal{cache.GetClientPrincipalName().PrincipalNameString(), cache.GetClientRealm()}
	entry, found := cache.GetEntry(grantingService(owner.realm))
	if !found {
		return ticket{}, fmt.Errorf("%s has no ticket-granting ticket", f)
	}
	t := ticket{owner: owner, key: entry.Key, end: entry.EndTime, renewUntil: entry.RenewTill}
	if t.sealed.Unmarshal(entry.Ticket) != nil {
		return ticket{}, fmt.Errorf("%s: %w", f, errDamaged)
	}
	return t, nil
}

// parseSecretFile drops the parser's error, which can quote the whole file.
func parseSecretFile(path string, parse func([]byte) error) error {
	return parseFile(path, func(content []byte) error {
		if parse(content) != nil {
			return errDamaged
		}
		return nil
	})
}

func parseFile(path string, parse func([]byte) error) (err error) {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return err
	}
	if len(content) > maxFileSize {
		return fmt.Errorf("%s is over %d bytes", path, maxFileSize)
	}
	// The parsers panic on a file that is cut short, as one is while kinit writes it.
	defer func() {
		if recover() != nil {
			err = fmt.Errorf("%s: %w", path, errDamaged)
		}
	}()
	// Without the clip, they would read on into the spare capacity.
	if err := parse(slices.Clip(content)); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
