package main

import (
	"cmp"
	"context"

	"github.com/spf13/pflag"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/kerberos"
)

// kerberosFlags say how to log in with Kerberos.
type kerberosFlags struct {
	enabled                           bool
	keytab, principal, cache, service string
	login                             *kerberos.Login // kept for as long as zkr runs
}

func (k *kerberosFlags) addFlags(f *pflag.FlagSet) {
	f.BoolVar(&k.enabled, "kerberos", false, "log in with the ticket from kinit; the other --kerberos flags imply it")
	f.StringVar(&k.cache, "kerberos-cache", "", "ticket cache `file`, in place of $KRB5CCNAME")
	f.StringVar(&k.keytab, "kerberos-keytab", "", "`file` with keys to log in with, in place of a ticket cache")
	f.StringVar(&k.principal, "kerberos-principal", "", "`name` to use, if the keytab has several")
	f.StringVar(&k.service, "kerberos-service", "", "the servers' `principal`, if not zookeeper/_HOST")
}

// kerberosOptions logs in, if the flags ask for that.
func (c *connection) kerberosOptions(ctx context.Context) (options []zkrecipes.Option, err error) {
	k := &c.kerberos
	switch {
	case !k.enabled && cmp.Or(k.keytab, k.principal, k.cache, k.service) == "":
		return nil, nil
	case c.saslUser != "":
		return nil, usagef("a connection has one SASL login: use --sasl or --kerberos")
	case k.keytab != "" && k.cache != "":
		return nil, usagef("use --kerberos-keytab or --kerberos-cache, not both")
	case k.keytab == "" && k.principal != "":
		return nil, usagef("--kerberos-principal needs --kerberos-keytab; a ticket cache names its own")
	case k.login == nil:
		k.login, err = k.open(ctx)
	}
	if zkrecipes.IsRecoverable(err) {
		return nil, codedError{err, exitNoServer}
	} else if err != nil {
		return nil, err
	}
	return []zkrecipes.Option{zkrecipes.WithSASLMechanism(k.login)}, nil
}

func (k *kerberosFlags) open(ctx context.Context) (*kerberos.Login, error) {
	var options []kerberos.Option
	if k.service != "" {
		options = append(options, kerberos.WithService(k.service))
	}
	if k.keytab != "" {
		return kerberos.OpenKeytab(ctx, k.keytab, k.principal, options...)
	}
	return kerberos.OpenCache(ctx, k.cache, options...)
}
