package main

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/subtree"
)

func (a *app) aclCommand() *cobra.Command {
	return family("acl", "Read and change who may use a node", a.aclGetCommand(), a.aclSetCommand(), a.aclDigestCommand())
}

func (a *app) aclGetCommand() *cobra.Command {
	return a.command(spec{use: "get PATH", short: `Print a node's ACL, in the form that "acl set" takes`, path: reads},
		func(ctx context.Context, path string, _ []string) error {
			acl, stat, err := a.client.GetACL(ctx, path)
			if err != nil {
				return err
			}
			view := struct {
				ACL     []string `json:"acl"`
				Version int32    `json:"version"`
			}{Version: stat.Aversion}
			for _, entry := range acl {
				view.ACL = append(view.ACL, zkrecipes.FormatACL(entry))
			}
			return a.result(view, oneLine(zkrecipes.FormatACL(acl...)))
		})
}

func (a *app) aclSetCommand() *cobra.Command {
	var recursive, force bool
	var dry dryRun
	var version *int32
	command := a.command(spec{
		use: "set PATH ACL", short: "Replace a node's ACL", args: cobra.ExactArgs(2),
		long: "ACL is a list such as world:anyone:r,auth::cdrwa. The letters stand for\ncreate, delete, read, write and admin, and auth:: for whoever you are logged in as.",
	}, func(ctx context.Context, path string, args []string) error {
		acl, err := zkrecipes.ParseACL(args[0])
		if err != nil {
			return err
		}
		switch {
		case recursive && *version != zkrecipes.AnyVersion, !recursive && bool(dry):
			return usagef("--version is for one node, and --dry-run for --recursive")
		case !force && !slices.ContainsFunc(acl, a.server.keepsAdmin):
			return codedError{errors.New("nothing was changed: as far as zkr can tell, this ACL leaves you without the admin permission, " +
				"so you could not undo it\nAdd an entry such as auth::a, or --force"), exitConflict}
		case recursive:
			return a.changeMany(dry, "set ACL", "changed", func(checked, each func(string)) error {
				_, err := subtree.SetACL(ctx, a.client, path, acl, subtree.ACLOptions{DryRun: bool(dry), Checked: checked, Each: each})
				return err
			})
		}
		_, err = a.client.SetACL(ctx, path, acl, *version)
		return err
	})
	addRecursiveFlag(command, &recursive, "change all below it too, except the server's /zookeeper")
	command.Flags().BoolVar(&force, "force", false, "set an ACL that you could not change again")
	version = versionFlag(command, "the ACL")
	return dry.addFlag(command)
}

// keepsAdmin reports whether an entry surely lets this connection change ACLs. An
// ip entry does not count: the server may see us at another address than we do.
func (c *connection) keepsAdmin(entry zkrecipes.ACL) bool {
	if entry.Perms&zkrecipes.PermAdmin == 0 {
		return false
	}
	switch entry.Scheme {
	case "world", "auth": // the server refuses auth from a client that is nobody
		return true
	case "digest":
		return c.digestUser != "" && entry.ID == zkrecipes.DigestACL(entry.Perms, c.digestUser, c.password).ID
	case "sasl":
		return entry.ID == c.saslUser
	case "x509":
		config, err := c.tlsConfig()
		return err == nil && len(config.Certificates) > 0 && entry.ID == config.Certificates[0].Leaf.Subject.String()
	}
	return false
}

func (a *app) aclDigestCommand() *cobra.Command {
	return &cobra.Command{
		Use: "digest USER", Short: "Print the ACL entry that grants everything to a user and password", Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			a.started = true
			if err := a.server.readEnvironment(); err != nil {
				return err
			}
			password, err := a.server.passwordOf(args[0])
			if err != nil {
				return err
			}
			entry := zkrecipes.FormatACL(zkrecipes.DigestACL(zkrecipes.PermAll, args[0], password))
			return a.result(map[string][]string{"acl": {entry}}, entry)
		},
	}
}
