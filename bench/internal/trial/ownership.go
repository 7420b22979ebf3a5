package trial

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// Ownership records who has which parts when. Reports may come late and out of order.
type Ownership struct {
	Parts int

	mu      sync.Mutex
	changes []change
}

type change struct {
	at     time.Time
	member string
	parts  []int
	kind   changeKind
}

type changeKind int

const (
	took changeKind = iota
	gaveUp
	crashed
)

// Took records that a member has begun to work on parts.
func (o *Ownership) Took(at time.Time, member string, parts ...int) {
	o.add(change{at, member, parts, took})
}

// GaveUp records that a member has stopped working on parts.
func (o *Ownership) GaveUp(at time.Time, member string, parts ...int) {
	o.add(change{at, member, parts, gaveUp})
}

// Crashed ends all that a member has. What it reports for later times is ignored.
func (o *Ownership) Crashed(at time.Time, member string) { o.add(change{at, member, nil, crashed}) }

func (o *Ownership) add(c change) {
	c.at = c.at.Round(0) // other processes report by the wall clock
	o.mu.Lock()
	defer o.mu.Unlock()
	o.changes = append(o.changes, c)
}

// Account is what has happened since some time.
type Account struct {
	Unowned    time.Duration // summed over the parts, up to LastChange
	Moves      int           // to another owner
	LastChange time.Time
	Even       bool // every part has an owner, and loads differ by one at most
	Owners     int
}

// Since returns the account, or an error if a part ever had two owners.
func (o *Ownership) Since(start time.Time) (Account, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	slices.SortStableFunc(o.changes, func(a, b change) int { return a.at.Compare(b.at) })
	account := Account{LastChange: start.Round(0)}
	owners, lastOwners, dead := map[int]string{}, map[int]string{}, map[string]bool{}
	for _, c := range o.changes {
		if dead[c.member] {
			continue
		}
		if c.at.After(account.LastChange) {
			account.Unowned += time.Duration(o.Parts-len(owners)) * c.at.Sub(account.LastChange)
			account.LastChange = c.at
		}
		if c.kind == crashed {
			dead[c.member] = true
			maps.DeleteFunc(owners, func(_ int, owner string) bool { return owner == c.member })
		}
		for _, part := range c.parts {
			if c.kind == gaveUp {
				delete(owners, part)
				continue
			}
			if owner, taken := owners[part]; taken {
				return Account{}, fmt.Errorf("%s and %s both had part %d", owner, c.member, part)
			}
			if c.at.After(start) && lastOwners[part] != c.member {
				account.Moves++
			}
			owners[part], lastOwners[part] = c.member, c.member
		}
	}
	loadOf := map[string]int{}
	for _, owner := range owners {
		loadOf[owner]++
	}
	loads := slices.Collect(maps.Values(loadOf))
	account.Owners = len(loads)
	account.Even = len(owners) == o.Parts && slices.Max(loads)-slices.Min(loads) <= 1
	return account, nil
}
