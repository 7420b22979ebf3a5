package waitline

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/zkrecipes/zkrecipes"
)

// Marker is the part of a contender's name that tells which recipe it belongs to.
type Marker string

// The markers that this library writes, besides those of [PermitMarker].
const (
	Plain  Marker = ""
	Mutex  Marker = "lock-"
	Latch  Marker = "latch-"
	Reader Marker = "__READ__"
	Writer Marker = "__WRIT__"

	kazooLock   Marker = "__lock__"
	kazooReader Marker = "__rlock__"
)

var sharedMarkers = []Marker{Mutex, Latch, Reader, Writer, kazooLock, kazooReader}

const (
	namePrefix     = "lock-"
	sequenceDigits = 10
	// Curator sorts by the text after the last "lock-". These zeros put our
	// plain names first, so that it waits instead of walking past a holder.
	curatorPadding = "0000000000"
	permitFormat   = "permits%d-"
)

// PermitMarker carries a semaphore's limit, so that contenders can see whether they agree.
func PermitMarker(limit int) Marker { return Marker(fmt.Sprintf(permitFormat, limit)) }

// Permits returns the limit in a semaphore's marker, and 0 for any other.
func (m Marker) Permits() int {
	digits, ok := strings.CutPrefix(string(m), "permits")
	if !ok {
		return 0
	}
	digits, ok = strings.CutSuffix(digits, "-")
	if limit, err := strconv.Atoi(digits); ok && err == nil && digits[0] > '0' {
		return limit
	}
	return 0
}

// Shared reports whether the marker is that of a reader.
func (m Marker) Shared() bool { return m == Reader || m == kazooReader }

func (m Marker) exclusive() bool { return !m.Shared() && m.Permits() == 0 }

// contenderName is a contender's name up to its sequence number.
func contenderName(session *zkrecipes.Session, marker Marker) string {
	return namePrefix + curatorPadding + session.Name() + "-" + string(marker)
}

// sessionOf returns the part of one of our names that is the same throughout a session.
func sessionOf(name string) string {
	session, _, _ := strings.Cut(strings.TrimPrefix(name, namePrefix), "-")
	return session
}

// CutSequence returns false for a name that does not end in a number.
func CutSequence(name string) (stem string, sequence int64, ok bool) {
	split := len(name) - sequenceDigits
	if split < 0 {
		return "", 0, false
	}
	for _, digit := range []byte(name[split:]) {
		if digit < '0' || digit > '9' {
			return "", 0, false
		}
		sequence = sequence*10 + int64(digit-'0')
	}
	return name[:split], sequence, true
}

// markerOf returns false for a stem that is no contender's. That includes one
// whose number has wrapped below zero, which can only be last in line.
func markerOf(stem string) (Marker, bool) {
	if rest, ours := strings.CutPrefix(stem, namePrefix+curatorPadding); ours {
		if dash := strings.IndexByte(rest, '-'); dash >= 0 {
			if own := Marker(rest[dash+1:]); own == Plain || own.Permits() > 0 {
				return own, true
			}
		}
	}
	for _, marker := range sharedMarkers {
		if strings.HasSuffix(stem, string(marker)) {
			return marker, true
		}
	}
	return "", false
}

// parseName returns false for a child that is no contender.
func parseName(name string) (marker Marker, sequence int64, ok bool) {
	if stem, sequence, numbered := CutSequence(name); numbered {
		if marker, ok := markerOf(stem); ok {
			return marker, sequence, true
		}
	}
	return "", 0, false
}

// IsContender reports whether a child is a contender, even one whose number has wrapped below zero.
func IsContender(name string) bool {
	stem := strings.TrimRight(name, "0123456789")
	_, _, numbered := parseName(name)
	_, wrapped := markerOf(strings.TrimSuffix(stem, "-"))
	return (numbered || wrapped && stem != name) && !isLimit(name)
}
