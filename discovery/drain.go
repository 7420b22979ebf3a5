package discovery

import (
	"encoding/json"
	"sync"

	"github.com/zkrecipes/zkrecipes/internal/recipe/member"
)

// drain is what an operator has done to take our instance out of service. It is
// laid over each record that we store, until the operator takes it back.
type drain struct {
	mu       sync.Mutex
	disabled bool             // "enabled" was set to false
	status   string           // Spring's status was set to this
	members  []*member.Member // to wake at a change, if there are several
}

// share makes a drain of any of the members' records hold for all.
func (d *drain) share(members ...*member.Member) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.members = members
	d.wake()
}

func (d *drain) wake() {
	for _, m := range d.members {
		m.Wake()
	}
}

func (d *drain) active() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.disabled || d.status != ""
}

// Edited heeds only what the edit changed: a record that we disabled ourselves
// stays ours to enable. A record that cannot be read says nothing.
func (d *drain) Edited(before, after []byte) {
	now, err := readRecord(after)
	if err != nil {
		return
	}
	old, _ := readRecord(before)
	d.mu.Lock()
	defer d.mu.Unlock()
	if now.disabled() != old.disabled() {
		d.disabled = now.disabled()
	}
	if status := downStatus(now.springMetadata()); status != downStatus(old.springMetadata()) {
		d.status = status
	}
	d.wake()
}

// Merge keeps the operator's own way of draining, so that the same way undoes it.
func (d *drain) Merge(own []byte) []byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.status != "" {
		status, _ := json.Marshal(d.status)
		merged, ok := withField(own, status, "payload", "metadata", statusKey)
		if !ok { // our payload has no place for it
			merged, _ = withField(own, []byte("false"), "enabled")
		}
		own = merged
	}
	if d.disabled {
		own, _ = withField(own, []byte("false"), "enabled")
	}
	return own
}

// withField sets a field in nested objects. It fails if something else is in the way.
func withField(object, value []byte, names ...string) (result []byte, ok bool) {
	if len(names) == 0 {
		return value, true
	}
	fields := map[string]json.RawMessage{}
	if unlessNull(object) != nil && json.Unmarshal(object, &fields) != nil {
		return nil, false
	}
	fields[names[0]], ok = withField(fields[names[0]], value, names[1:]...)
	result, err := json.Marshal(fields)
	return result, ok && err == nil
}
