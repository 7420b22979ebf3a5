package slot

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/waitline"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// claim is a node that holds a number, or tries to.
type claim struct {
	name         string
	number, size int
	sequence     int64
}

func claimStem(number, size int, session *zkrecipes.Session) string {
	return fmt.Sprintf("slot-%d-of-%d-%s-", number, size, session.Name())
}

// parseClaim returns false for any other child.
func parseClaim(name string) (claim, bool) {
	stem, sequence, numbered := waitline.CutSequence(name)
	rest, isSlot := strings.CutPrefix(stem, "slot-")
	numberText, rest, _ := strings.Cut(rest, "-of-")
	sizeText, _, _ := strings.Cut(rest, "-")
	number, numberErr := strconv.Atoi(numberText)
	size, sizeErr := strconv.Atoi(sizeText)
	ok := numbered && isSlot && numberErr == nil && sizeErr == nil && 0 <= number && number < size
	return claim{name: name, number: number, size: size, sequence: sequence}, ok
}

// occupancy is what one listing says.
type occupancy struct {
	holders map[int]claim // the oldest claim of each number
	oldest  claim
	waiters []string
}

// occupancyOf takes a missing directory for an empty one.
func occupancyOf(listing zkrecipes.Result) (occupancy, error) {
	if listing.Err != nil && !errors.Is(listing.Err, zkrecipes.ErrNoNode) {
		return occupancy{}, listing.Err
	}
	o := occupancy{holders: make(map[int]claim, len(listing.Children))}
	for _, name := range listing.Children {
		c, isClaim := parseClaim(name)
		if !isClaim {
			if waitline.IsContender(name) {
				o.waiters = append(o.waiters, name)
			}
			continue
		}
		if rival, taken := o.holders[c.number]; !taken || c.sequence < rival.sequence {
			o.holders[c.number] = c
		}
		if o.oldest.name == "" || c.sequence < o.oldest.sequence {
			o.oldest = c
		}
	}
	return o, nil
}

// agrees lets the oldest claim say what the size is, so that a newcomer with
// another size, which is about to withdraw, fails nobody else.
func (o occupancy) agrees(size int) error {
	if o.oldest.name != "" && o.oldest.size != size {
		return zkconn.Because(ErrMismatch, "this pool has %d numbers, but that of %q has %d", size, o.oldest.name, o.oldest.size)
	}
	return nil
}

// pick returns the lowest free number, or with spread any, and false if none is free.
func (o occupancy) pick(size int, spread bool) (int, bool) {
	skip := 0
	if free := size - len(o.holders); spread && free > 0 {
		skip = rand.IntN(free)
	}
	for number := range size {
		if _, taken := o.holders[number]; taken {
			continue
		}
		if skip == 0 {
			return number, true
		}
		skip--
	}
	return 0, false
}
