package zkrecipes

import (
	"fmt"
	"net"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestConnectStringsAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]string{
		"zk1:2181,zk2:2182/app":        "zk1:2181,zk2:2182/app",
		" zk1 , zk2:1 ,\r\n":           "zk1:2181,zk2:1",
		"\ufeffzk1 zk2;zk3":            "zk1:2181,zk2:2181,zk3:2181",
		"::1, [::1], [fe80::1%eth0]:9": "[::1]:2181,[::1]:2181,[fe80::1%eth0]:9",
		"10.0.0.1/":                    "10.0.0.1:2181",
		":2181":                        "localhost:2181",
		"a/my\\ app/b/ \n":             "a:2181/my app/b",
		`a/x\@y\,\\`:                   `a:2181/x@y,\`,
		"a:1/app b:1/app":              "a:1,b:1/app",
		"a/app;b/app/;":                "a:2181,b:2181/app",
		"a/app\r\nb/app\r\n":           "a:2181,b:2181/app",
		"zk://a/app\tzk://b/app":       "a:2181,b:2181/app",
		"a/app\u00a0b/app":             "a:2181,b:2181/app",
		"a, b /app":                    "a:2181,b:2181/app",
		`"a:1,b:1/app"`:                "a:1,b:1/app",
		"\ufeff' a/app '\r\n":          "a:2181/app",
		"“a/app”":                      "a:2181/app",
		"a/app\u200b":                  "a:2181/app",
		"a:1/app,b:1/app":              "a:1,b:1/app",
		"ZK://a,b/app":                 "a:2181,b:2181/app",
	} {
		servers, chroot, err := parseConnectString(text)
		assert.NoError(t, err, text)
		assert.Equal(t, want, strings.Join(servers, ",")+chroot)
	}
}

func TestBadConnectStringsNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                   "no server",
		" , /app":            "no server",
		"a:0":                "no port",
		"a:http":             "no port",
		"a:70000":            "no port",
		"2181":               "without a host",
		"a/x,b/y":            "two chroots",
		"a/x,b":              "after the chroot",
		"a/x//y":             "slash",
		"http://a":           "scheme",
		"user:hunter2@zk":    "WithDigest",
		"a/x b/y":            "two chroots",
		"a/app b:2181":       "after the chroot",
		"a/my app":           "backslash",
		`a/app"`:             "quotation mark",
		`"a/app","b/app"`:    "quotation mark",
		`["a","b"]`:          "quotation mark",
		"a/app # production": "comments",
		`a/app\n`:            "backslash",
		`a/app\`:             "backslash",
		"a/a\u200bpp":        "invisible",
		"ZK_SERVERS=a/app":   "host name",
		"${ZK}/app":          "host name",

		"zk://ann:hunter2/x@host/app":    "WithDigest",
		"zk://ann:123/hunter2@host/app":  "WithDigest",
		"zk://ann:hunter2,x@host":        "WithDigest",
		"ann:hunter2://x@host":           "WithDigest",
		"zk://ann:hunter2%40host":        "no port",
		"zk://host/app?password=hunter2": "parameters",
		"host/app;password=hunter2":      "after the chroot",
		"host;password=hunter2":          "host name",
		"digest:ann:hunter2":             "host name",
	} {
		_, _, err := parseConnectString(text)
		assert.ErrorContains(t, err, want, text)
		assert.NotContains(t, fmt.Sprint(err), "hunter2")
	}
}

func FuzzConnectString(f *testing.F) {
	f.Add("zk1:2181, [::1] zk://b/app/")
	f.Add(`"a:1/my\ app;b:1/my\ app"`)
	f.Fuzz(func(t *testing.T, text string) {
		servers, chroot, err := parseConnectString(text)
		if err != nil {
			return
		}
		require.NotEmpty(t, servers)
		require.False(t, strings.HasSuffix(chroot, "/"))
		for _, server := range servers {
			_, _, err := net.SplitHostPort(server)
			require.NoError(t, err)
		}
		if !strings.Contains(text, `\`) {
			require.NotContains(t, text, "@")
			require.False(t, strings.ContainsAny(chroot, " \t\n,;\"'"), chroot)
		}

		// The chroot is the same whether it is given once or with every server.
		path := regexp.MustCompile(`(?s).`).ReplaceAllStringFunc(chroot, func(c string) string {
			if r := []rune(c)[0]; r == '\\' || separates(r) || misplaced(r) != "" {
				return `\` + c
			}
			return c
		}) + "/"
		again, sameChroot, err := parseConnectString(strings.Join(servers, path+" ") + path)
		require.NoError(t, err)
		require.Equal(t, servers, again)
		require.Equal(t, chroot, sameChroot)
	})
}
