//go:build unix

package embedded

import (
	"math"
	"os"
	"syscall"
)

// descriptorMetrics describes the whole process.
func descriptorMetrics() []metric {
	var limit syscall.Rlimit
	open, err := os.ReadDir("/dev/fd")
	if err != nil || syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return nil
	}
	return []metric{
		{"open_file_descriptor_count", int64(len(open) - 1)}, // less the listing's own
		{"max_file_descriptor_count", int64(min(limit.Cur, math.MaxInt64))},
	}
}
