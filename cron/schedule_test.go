package cron

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestTicksFollowTheZoneThroughDaylightSaving(t *testing.T) {
	const berlin = "CRON_TZ=Europe/Berlin "
	for name, c := range map[string][]string{ // a schedule, a time, and the ticks after it
		"a skipped time runs at the change":   {berlin + "30 2 * * *", "2027-03-27T12:00:00Z", "2027-03-28T03:00:00+02:00", "2027-03-29T02:30:00+02:00"},
		"skipped times run as one":            {berlin + "0,30 2,3 * * *", "2027-03-27T12:00:00Z", "2027-03-28T03:00:00+02:00", "2027-03-28T03:30:00+02:00"},
		"a repeated time runs once":           {berlin + "30 2 * * *", "2027-10-30T12:00:00Z", "2027-10-31T02:30:00+02:00", "2027-11-01T02:30:00+01:00"},
		"also asked during the repetition":    {berlin + "30 2 * * *", "2027-10-31T02:10:00+01:00", "2027-11-01T02:30:00+01:00"},
		"hourly keeps its pace in spring":     {berlin + "30 * * * *", "2027-03-28T00:00:00Z", "2027-03-28T01:30:00+01:00", "2027-03-28T03:30:00+02:00"},
		"hourly keeps its pace in autumn":     {berlin + "30 * * * *", "2027-10-31T00:00:00Z", "2027-10-31T02:30:00+02:00", "2027-10-31T02:30:00+01:00", "2027-10-31T03:30:00+01:00"},
		"a day without midnight":              {"TZ=America/Sao_Paulo @daily", "2018-11-03T12:00:00Z", "2018-11-04T01:00:00-02:00", "2018-11-05T00:00:00-02:00"},
		"a change of half an hour":            {"TZ=Australia/Lord_Howe 45 1 * * *", "2027-04-03T00:00:00Z", "2027-04-04T01:45:00+11:00", "2027-04-05T01:45:00+10:30"},
		"the last day of a distant leap year": {berlin + "0 12 * * *", "2040-12-30T12:00:00Z", "2040-12-31T12:00:00+01:00", "2041-01-01T12:00:00+01:00"},
		"leap days":                           {berlin + "0 0 29 2 *", "2096-03-01T00:00:00Z", "2104-02-29T00:00:00+01:00"},
		"UTC by default":                      {"0 9 * * *", "2027-01-01T09:30:00+02:00", "2027-01-01T09:00:00Z"},
		"a date or a weekday, as in crontab":  {"0 0 13 * fri", "2027-01-09T00:00:00Z", "2027-01-13T00:00:00Z", "2027-01-15T00:00:00Z"},
		"seconds":                             {"*/20 * * * * *", "2027-01-01T00:00:19.5Z", "2027-01-01T00:00:20Z", "2027-01-01T00:00:40Z"},
		"intervals count from the epoch":      {"@every 90s", "2027-01-01T00:00:07Z", "2027-01-01T00:01:30Z", "2027-01-01T00:03:00Z"},
		"untidy input":                        {"\ufeff tz='UTC'\t@HOURLY\r\n", "2027-01-01T00:00:00Z", "2027-01-01T01:00:00Z"},
	} {
		s, err := parseSchedule(c[0])
		require.NoError(t, err, name)
		at, err := time.Parse(time.RFC3339, c[1])
		require.NoError(t, err)
		for _, want := range c[2:] {
			at = s.next(at)
			require.Equal(t, want, at.Format(time.RFC3339), name)
		}
	}
}

func TestTheLatestTickIsTheOneThatSteppingReaches(t *testing.T) {
	specs := []string{"30 2 * * *", "*/20 * * * *", "0,30 1-3 * * *", "@every 47m", "@monthly"}
	rapid.Check(t, func(t *rapid.T) {
		s, err := parseSchedule("TZ=Europe/Berlin " + rapid.SampledFrom(specs).Draw(t, "spec"))
		require.NoError(t, err)
		change := rapid.SampledFrom([]time.Time{time.Date(2027, 3, 28, 1, 0, 0, 0, time.UTC), time.Date(2027, 10, 31, 1, 0, 0, 0, time.UTC)}).Draw(t, "change")
		after := change.Add(time.Duration(rapid.IntRange(-300, 100).Draw(t, "after")) * time.Minute)
		until := change.Add(time.Duration(rapid.IntRange(-100, 300).Draw(t, "until")) * time.Minute)
		var want time.Time
		for tick := s.next(after); !tick.After(until); tick = s.next(tick) {
			want = tick
		}
		require.Equal(t, want.Unix(), s.latest(after, until).Unix())
	})
}

func FuzzAScheduleIsRefusedOrMovesOn(f *testing.F) {
	for _, spec := range []string{"*/5 * * * *", "TZ=Europe/Berlin @daily", "@every 1s", "TZ=", "TZ=UTC TZ=UTC @daily"} {
		f.Add(spec)
	}
	f.Fuzz(func(t *testing.T, spec string) {
		s, err := parseSchedule(spec)
		if err != nil {
			return
		}
		again, err := parseSchedule(s.text)
		require.NoError(t, err)
		at := time.Unix(1_800_000_000, 0)
		require.True(t, s.next(at).After(at))
		require.True(t, s.next(at).Equal(again.next(at)))
	})
}
