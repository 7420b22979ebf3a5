//go:build !unix

package embedded

// descriptorMetrics is empty: ZooKeeper too reports them on Unix only.
func descriptorMetrics() []metric { return nil }
