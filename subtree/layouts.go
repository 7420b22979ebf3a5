package subtree

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/zkrecipes/zkrecipes/internal/zpath"
)

// What the recipes store moves as it is, but for the cases in this file. Most
// are known by the data of a directory.
const (
	topicLog       = "zkrecipes topic"
	configHistory  = "config history 1"
	snowflakeMarks = "snowflake 1"
)

// knownDir returns which of those a node's data says that it is, or "".
func knownDir(data []byte) string {
	for _, kind := range []string{topicLog, configHistory, snowflakeMarks} {
		if bytes.HasPrefix(data, []byte(kind)) {
			return kind
		}
	}
	return ""
}

// topics has the zxid at which each topic's log was created, by the path of its subscribers.
type topics map[string]int64

// afterPurge is the offset of a subscriber that has yet to hear that its log is gone.
const afterPurge = "000"

// rewind spells out that a subscriber's offset is older than the topic's log, which
// was deleted and began again. Only zxids tell that, and an import makes new ones:
// the subscriber would skip as many messages as it had once read.
func (t topics) rewind(node *Node) {
	dir := zpath.Parent(node.Path)
	if zpath.Base(node.Path) == "messages" && knownDir(node.Data) == topicLog {
		t[zpath.Join(dir, "subscribers")] = node.Stat.Czxid
		return
	}
	if node.Stat.Mzxid >= t[dir] {
		return
	}
	offset := string(bytes.Trim(node.Data, " \t\r\n\ufeff"))
	if _, err := strconv.ParseUint(offset, 10, 63); err == nil && offset != "0" { // 0 is from before any log
		node.Data = []byte(afterPurge)
	}
}

// isFutureRevision reports a value in a config's history that is named for a zxid
// which the target has yet to reach. It would pass for newer than every later
// value, and push those out of the history.
func isFutureRevision(parent *openNode, path string, zxid int64) bool {
	id, err := strconv.ParseInt(zpath.Base(path), 10, 64)
	return parent.kind == configHistory && err == nil && id > zxid
}

// versionMatters is false for a snowflake's mark, whose version gains a million in
// 23 days, and for the node from which a queue or topic learns the time.
func versionMatters(parent *openNode, path string) bool {
	isClock := strings.HasSuffix(path, "/queue-settings/clock") || strings.HasSuffix(path, "/topic-settings/clock")
	return parent.kind != snowflakeMarks && !isClock
}
