package zkrecipes

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	defaultPort = "2181"
	quotes      = "\"'`“”‘’«»"
	escapeHint  = "if it is part of the chroot, put a backslash before it"
)

var (
	schemePrefix = regexp.MustCompile(`^([^/]*)://`)
	ownScheme    = regexp.MustCompile(`^(?i:zk|zookeeper)$`)
	hostName     = regexp.MustCompile(`^[\pL\pM\pN._-]+$`)
)

// ParseConnectString reads a connect string as [Connect] does. It returns each
// server as host:port, and a chroot that is empty for the root.
func ParseConnectString(text string) (servers []string, chroot string, err error) {
	servers, chroot, err = parseConnectString(text)
	if err != nil {
		return nil, "", zkconn.Because(ErrInvalidArgument, "connect string: %w", err)
	}
	return servers, chroot, nil
}

// parseConnectString quotes nothing in its errors, since any part may be a password.
func parseConnectString(text string) (servers []string, chroot string, err error) {
	entries, err := splitEntries(unquote(text))
	if err != nil {
		return nil, "", err
	}
	chrootSeen := false
	for i, entry := range entries {
		server, path, hasPath, err := parseEntry(entry)
		switch {
		case chrootSeen && !hasPath:
			return nil, "", fmt.Errorf("entry %d comes after the chroot; a space, comma or semicolon ends the chroot, so %s", i+1, escapeHint)
		case chrootSeen && path != chroot:
			return nil, "", fmt.Errorf("it has two chroots, the second in entry %d; a space, comma or semicolon ends the chroot, so %s", i+1, escapeHint)
		case err != nil:
			return nil, "", fmt.Errorf("entry %d %w", i+1, err)
		}
		chroot, chrootSeen = path, hasPath
		if server != "" {
			servers = append(servers, server)
		}
	}
	if len(servers) == 0 {
		return nil, "", errors.New("it names no server")
	}
	if err := zpath.Validate(cmp.Or(chroot, "/"), false); err != nil {
		return nil, "", fmt.Errorf("chroot: %w", err)
	}
	return servers, chroot, nil
}

// unquote removes what an editor or an environment file leaves around a value.
func unquote(text string) string {
	text = strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || invisible(r) })
	first, opening := utf8.DecodeRuneInString(text)
	last, closing := utf8.DecodeLastRuneInString(text[opening:])
	if strings.ContainsRune(quotes, first) && strings.ContainsRune(quotes, last) {
		return text[opening : len(text)-closing]
	}
	return text
}

func invisible(r rune) bool { return unicode.Is(unicode.Cf, r) }

func separates(r rune) bool { return unicode.IsSpace(r) || r == ',' || r == ';' }

// misplaced explains a character that shows the text to be more than servers and a path.
func misplaced(r rune) string {
	switch {
	case r == '@':
		return "an @, and credentials do not belong in it (use WithDigest)"
	case r == '?' || r == '#':
		return "a ? or #, and takes neither parameters nor comments"
	case strings.ContainsRune(quotes, r):
		return "a stray quotation mark"
	case invisible(r):
		return "an invisible character"
	}
	return ""
}

// splitEntries cuts the text at separators, and resolves backslashes.
func splitEntries(text string) (entries []string, err error) {
	var entry []rune
	escaped := false
	for _, r := range text + " " {
		switch {
		case escaped && r != '\\' && !separates(r) && misplaced(r) == "":
			return nil, errors.New("it has a stray backslash; " + escapeHint)
		case escaped:
			entry, escaped = append(entry, r), false
		case r == '\\':
			escaped = true
		case misplaced(r) != "":
			return nil, fmt.Errorf("it has %s; %s", misplaced(r), escapeHint)
		case !separates(r):
			entry = append(entry, r)
		case len(entry) > 0:
			entries, entry = append(entries, string(entry)), nil
		}
	}
	if len(entry) > 0 {
		return nil, errors.New("it ends in a backslash")
	}
	return entries, nil
}

// parseEntry reads [scheme://][server][/path].
func parseEntry(entry string) (server, path string, hasPath bool, err error) {
	if match := schemePrefix.FindStringSubmatch(entry); match != nil {
		entry = entry[len(match[0]):]
		if !ownScheme.MatchString(match[1]) {
			err = errors.New("has a scheme other than zk:// and zookeeper://")
		}
	}
	server, path, hasPath = strings.Cut(entry, "/")
	if err == nil && server != "" {
		server, err = withPort(server)
	}
	return server, strings.TrimRight("/"+path, "/"), hasPath, err
}

func withPort(server string) (string, error) {
	host, port, err := net.SplitHostPort(server)
	if err != nil {
		host, port = server, defaultPort
		if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
			host = host[1 : len(host)-1]
		}
		if _, err := strconv.Atoi(host); err == nil {
			return "", errors.New("is a port without a host")
		}
	} else if host == "" {
		host = "localhost"
	}
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return "", errors.New("has no port from 1 to 65535")
	}
	address, err := netip.ParseAddr(host)
	if err == nil && address.Zone() == "" || hostName.MatchString(cmp.Or(address.Zone(), host)) {
		return net.JoinHostPort(host, port), nil
	}
	return "", errors.New("is neither a host name nor an IP address")
}
