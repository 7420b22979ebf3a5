package kerberos_test

import (
	"context"
	"log"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/kerberos"
)

func ExampleOpenKeytab() {
	ctx := context.Background()
	login, err := kerberos.OpenKeytab(ctx, "/etc/billing.keytab", "billing@EXAMPLE.COM")
	if err != nil {
		log.Print(err)
		return
	}
	defer login.Close()
	client, err := zkrecipes.Connect(ctx, "zk1.example.com,zk2.example.com", zkrecipes.WithSASLMechanism(login))
	if err != nil {
		log.Print(err)
		return
	}
	defer client.Close()
}
