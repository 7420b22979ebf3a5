package driver

import (
	"net"
	"net/netip"
	"regexp"
	"strings"

	"github.com/zkrecipes/zkrecipes/internal/wire"
)

const (
	configPath = "/zookeeper/config"
	xidMembers = FirstXid - 1
	maxMembers = 255
)

// askForMembers goes with every ping. A watch would be quicker, but the server
// keeps one for each connection and path, and that is the session's to set and remove.
func (l *Link) askForMembers() {
	if l.owner.config.TrackServers {
		l.write(request(xidMembers, wire.Op{Code: wire.OpGetData, Path: configPath}))
	}
}

func (l *Link) learnMembers(reply []byte) {
	result, decoder := wire.Result{Code: wire.OpGetData}, wire.Decoder(reply)
	decoder.Result(&result)
	if decoder.Err() == nil {
		l.owner.config.Known.setMembers(parseMembers(string(result.Data), l.server, l.owner.config.TLS != nil))
	}
}

// memberLine matches server.1=host:2888:3888:participant;0.0.0.0:2181, and takes
// the first host, the client host and the client port.
var memberLine = regexp.MustCompile(`(?m)^server\.\d+=(\[[^\[\]\s]+\]|[^:;\[\]\s]+):[^;\n]*;(?:(\[[^\[\]\s]+\]|[^:;\[\]\s]+):)?(\d{1,5})\s*(?:;|$)`)

// parseMembers returns where clients reach the servers of a configuration that was read from source.
func parseMembers(config string, source server, secure bool) (names []string) {
	for _, match := range memberLine.FindAllStringSubmatch(config, maxMembers) {
		host, port := strings.Trim(match[2], "[]"), match[3]
		if address, _ := netip.ParseAddr(host); host == "" || address.IsUnspecified() {
			host = strings.Trim(match[1], "[]")
		}
		if secure { // the configuration has only the plain port
			_, port, _ = net.SplitHostPort(source.name)
		}
		// Another machine's loopback is not ours, where some other ensemble may listen.
		sourceHost, _, _ := net.SplitHostPort(source.address)
		if !isLocal(host) || isLocal(sourceHost) {
			names = append(names, net.JoinHostPort(host, port))
		}
	}
	return names
}

func isLocal(host string) bool {
	address, _ := netip.ParseAddr(host)
	return address.IsLoopback() || address.IsUnspecified() || strings.EqualFold(host, "localhost")
}
