package subtree

import (
	"cmp"
	"strings"
)

const systemDir = "/zookeeper"

// IsSystem reports whether a node that was read with its Stat is the server's
// own /zookeeper, rather than a user's node of that name under a chroot.
func IsSystem(node Node) bool { return node.Path == systemDir && node.Stat.Czxid == 0 }

// Within reports whether path is dir or lies below it.
func Within(path, dir string) bool {
	rest, found := strings.CutPrefix(path, dir)
	return found && (dir == "/" || rest == "" || rest[0] == '/')
}

// relative names a node from root, which itself is "/".
func relative(path, root string) string {
	return cmp.Or(strings.TrimPrefix(path, strings.TrimSuffix(root, "/")), "/")
}

// absolute undoes relative.
func absolute(path, root string) string {
	if path == "/" {
		return root
	}
	return strings.TrimSuffix(root, "/") + path
}

// Compare puts paths in tree order: as if a slash were the lowest character.
func Compare(a, b string) int {
	for i := range min(len(a), len(b)) {
		switch {
		case a[i] == b[i]:
		case a[i] == '/':
			return -1
		case b[i] == '/':
			return 1
		default:
			return int(a[i]) - int(b[i])
		}
	}
	return len(a) - len(b)
}
