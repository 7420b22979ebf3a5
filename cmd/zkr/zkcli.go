package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// zkCliSpellings maps zkCli's commands, and its flags after a command, to ours.
var zkCliSpellings = map[string]string{
	"deleteall": "delete -r PATH", "rmr": "delete -r PATH",
	"getacl": "acl get PATH", "setacl": "acl set PATH ACL", "addauth": `--digest USER ..., or "login USER" in the shell`,
	"listquota": "quota ls PATH", "setquota": "quota set PATH --nodes N --bytes N", "delquota": "quota delete PATH",
	"addwatch": "watch --recursive PATH", "getephemerals": "find PATH --ephemeral", "getallchildrennumber": "du PATH",
	"ls2": "ls -l PATH", "connect": "--servers HOST:PORT shell",

	"ls -s": "ls -l PATH, or zkr stat PATH", "ls -w": "watch --children PATH",
	"get -s": "get --json PATH, or zkr stat PATH", "get -w": "watch PATH", "stat -w": "watch PATH",
	"set -s": "set --json PATH DATA", "create -s": "create --sequential PATH", "create -t": "create --ttl 1h PATH",
}

// fromZkCli translates the spellings of zkCli that have one meaning here, and answers the others with ours.
func (a *app) fromZkCli(root *cobra.Command, args []string) ([]string, error) {
	args = slices.Clone(args)
	ours := args // not a COMMAND's
	if dash := slices.Index(args, "--"); dash >= 0 {
		ours = args[:dash]
	}
	var verb string
	var flags []string
	for i := 0; i < len(ours); i++ {
		if ours[i] == "-server" {
			ours[i] = "--servers"
		}
		arg, next := ours[i], ""
		if i+1 < len(ours) {
			next = ours[i+1]
		}
		switch {
		case arg == "-timeout":
			return nil, usagef("-timeout is zkCli's; here it is --session-timeout 30s")
		case arg == "-s" && !a.inShell && next != "" && !strings.ContainsAny(next[:1], "/-"), takesValue(root, arg):
			i++
		case strings.HasPrefix(arg, "-"):
			flags = append(flags, arg)
		case verb == "":
			verb = arg
		}
	}
	typed := []string{verb}
	for _, flag := range flags {
		typed = append(typed, verb+" "+flag)
	}
	for _, spelling := range typed {
		if instead, known := zkCliSpellings[strings.ToLower(spelling)]; known {
			return nil, usagef("%q is zkCli's; here it is: zkr %s", spelling, instead)
		}
	}
	return args, nil
}

func takesValue(root *cobra.Command, arg string) bool {
	name, long := strings.CutPrefix(arg, "--")
	flag := root.PersistentFlags().Lookup(name)
	return long && flag != nil && flag.NoOptDefVal == ""
}
