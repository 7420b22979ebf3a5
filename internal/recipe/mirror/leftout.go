package mirror

import "github.com/zkrecipes/zkrecipes/zkconn"

// LeftOut says that count nodes are missing from a result, and why one of them is.
func LeftOut(sentinel error, count int, path string, cause error) error {
	if count == 1 {
		return zkconn.Because(sentinel, "%q is left out: %w", path, cause)
	}
	return zkconn.Because(sentinel, "%d nodes are left out, such as %q: %w", count, path, cause)
}
