package cron

import (
	"errors"
	"fmt"
	"sort"
	"strings"
	"time"

	gocron "github.com/netresearch/go-cron"
)

const (
	// searchYears spans the longest gap between leap days.
	searchYears = 9
	allHours    = 1<<24 - 1
)

// parser reads crontab lines, in which a day of the month and a day of the week are alternatives.
var parser = gocron.MustNewParser(gocron.SecondOptional | gocron.Minute | gocron.Hour | gocron.Dom | gocron.Month |
	gocron.Dow | gocron.DowOrDom | gocron.Descriptor).WithMaxSearchYears(searchYears)

// schedule is a set of instants, the same in every process.
type schedule struct {
	text  string // without differences of spacing and letter case
	zone  *time.Location
	wall  *gocron.SpecSchedule // matches readings of the zone's clocks, written as UTC
	every time.Duration        // in place of wall
}

func parseSchedule(spec string) (schedule, error) {
	fields := strings.Fields(strings.TrimPrefix(spec, "\ufeff"))
	s, prefix := schedule{zone: time.UTC}, ""
	if len(fields) > 0 && strings.Contains(fields[0], "=") {
		var err error
		s.zone, err = parseZone(fields[0])
		if err != nil {
			return s, err
		}
		fields = fields[1:]
	}
	if s.zone != time.UTC {
		prefix = "CRON_TZ=" + s.zone.String() + " "
	}
	line := strings.ToLower(strings.Join(fields, " "))
	s.text = prefix + line
	parsed, err := parser.Parse(line)
	if err != nil {
		return s, err
	}
	switch parsed := parsed.(type) {
	case *gocron.SpecSchedule:
		s.wall = parsed
		s.wall.Location = time.UTC
	case gocron.ConstantDelaySchedule:
		s.every = parsed.Delay
		if asked, _ := time.ParseDuration(strings.TrimPrefix(line, "@every ")); asked != s.every || asked%time.Second != 0 {
			return s, errors.New("the interval must be whole seconds")
		}
	}
	if s.wall == nil && s.every <= 0 || s.next(time.Unix(0, 0)).IsZero() {
		return s, errors.New("it never comes due")
	}
	return s, nil
}

func parseZone(setting string) (*time.Location, error) {
	key, name, _ := strings.Cut(setting, "=")
	name = strings.Trim(name, `"'`)
	if !strings.EqualFold(key, "CRON_TZ") && !strings.EqualFold(key, "TZ") {
		return nil, fmt.Errorf("the only setting is CRON_TZ, not %q", key)
	}
	if name == "" || name == "Local" {
		return nil, errors.New("the time zone needs a name that means the same on every host, such as Europe/Berlin")
	}
	return time.LoadLocation(name)
}

// next returns the first tick after a time, or zero if there is none.
//
// It walks through the zone's periods of one offset. A job with fixed hours runs
// once when the clocks go back, and at the change if they skip its time. A job
// for every hour keeps its pace through both.
func (s schedule) next(after time.Time) time.Time {
	if s.wall == nil {
		seconds := int64(s.every / time.Second)
		return time.Unix((after.Unix()/seconds+1)*seconds, 0).In(s.zone)
	}
	fixedHours := s.wall.Hour&allHours != allHours
	for from := after.Truncate(time.Second).Add(time.Second).In(s.zone); ; {
		start, end := from.ZoneBounds()
		if !end.IsZero() && !end.After(from) {
			end = from.Add(time.Hour) // package time ends a leap year's last period a day early
		}
		offset := offsetAt(from)
		reading := from.UTC().Add(offset)
		if fixedHours && !start.IsZero() {
			// Go on from the reading that the last period stopped at.
			resumed := start.UTC().Add(offsetAt(start.Add(-time.Second)))
			if from.Equal(start) || reading.Before(resumed) {
				reading = resumed
			}
		}
		match := s.wall.Next(reading.Add(-time.Second))
		if match.IsZero() {
			return match
		}
		if tick := later(from, match.Add(-offset)); end.IsZero() || tick.Before(end) {
			return tick.In(s.zone)
		}
		from = end
	}
}

// latest returns the last tick that is after one time and not after another, or zero.
func (s schedule) latest(after, until time.Time) time.Time {
	first := max(after.Unix(), 0)
	passed := sort.Search(int(max(until.Unix()-first, 0)), func(i int) bool {
		tick := s.next(time.Unix(first+int64(i), 0))
		return tick.IsZero() || tick.After(until)
	})
	if passed == 0 {
		return time.Time{}
	}
	return s.next(time.Unix(first+int64(passed)-1, 0))
}

func offsetAt(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
