package timetext

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// The parts of a time, in capitals. Go, Java and JavaScript follow an offset with the zone's name, which adds nothing.
const (
	weekdayPart = `(?:(?P<weekday>MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? )?`
	clockPart   = `(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))? ?(?P<half>[AP]M)?`
	zonePart    = ` ?(?:(?:GMT|UTC)?(?P<offset>[+-]\d\d(?::?\d\d)?)(?: [A-Z]+| [+-]\d+| \([^()]+\)|\[[^\]]+\])?|(?P<zone>[A-Z]+)(?:\[UTC\])?)?`
	afterDate   = `(?:(?:T|,? )` + clockPart + zonePart + `)?$`
)

//nolint:gochecknoglobals // constants
var timeForms = []*regexp.Regexp{
	regexp.MustCompile(`^(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)` + afterDate),
	regexp.MustCompile(`^(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)T(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d(?:[.,]\d+)?)?` + zonePart + `$`),
	regexp.MustCompile(`^` + weekdayPart + `(?P<day>\d\d?)[- ](?P<month>[A-Z]{3,9})[- ](?P<year>\d{4})` + afterDate),
	regexp.MustCompile(`^` + weekdayPart + `(?P<month>[A-Z]{3,9}) (?P<day>\d\d?),? (?P<year>\d{4})` + afterDate),
	regexp.MustCompile(`^` + weekdayPart + `(?P<month>[A-Z]{3,9}) (?P<day>\d\d?) ` + clockPart + zonePart + ` (?P<year>\d{4})$`),
}

// Time reads a date that starts with its year or names its month, with or without a time of day and a zone.
// That covers RFC 3339, and what databases, mail, HTTP and the date command write. A time without a zone
// is in local, or is refused if that is nil. An error does not quote the text.
func Time(text string, local *time.Location) (time.Time, error) {
	if at, err := time.Parse(time.RFC3339, text); err == nil {
		return at, nil
	}
	text = strings.Join(strings.Fields(text), " ")
	parts := split(strings.ToUpper(text))
	if parts == nil {
		return time.Time{}, fmt.Errorf("%s; give a time such as 2030-05-17T09:30:00Z", whyNoTime(text))
	}
	at, err := parts.join()
	switch {
	case err != nil || parts["offset"]+parts["zone"] != "":
		return at, err
	case local == nil:
		return time.Time{}, errors.New("without a zone that could be local time or UTC; end the time of day in Z or an offset such as +02:00")
	}
	return inZone(at, local)
}

// timeParts has the text of each named group of a form.
type timeParts map[string]string

func split(text string) timeParts {
	for _, form := range timeForms {
		if found := form.FindStringSubmatch(text); found != nil {
			parts := timeParts{}
			for i, name := range form.SubexpNames() {
				parts[name] = found[i]
			}
			return parts
		}
	}
	return nil
}

// join takes a time without a zone for UTC.
func (p timeParts) join() (time.Time, error) {
	if !slices.Contains([]string{"", "Z", "UT", "UTC", "GMT"}, p["zone"]) {
		return time.Time{}, fmt.Errorf("an abbreviation such as %.5s can stand for several zones; give Z or an offset such as +02:00", p["zone"])
	}
	month, clock := "1", "15:04:05"
	if len(p["month"]) == len("Jan") {
		month = "Jan"
	} else if len(p["month"]) > len("Jan") {
		month = "January"
	}
	if p["half"] != "" {
		clock = "3:04:05PM"
	}
	offset := (strings.ReplaceAll(cmp.Or(p["offset"], "+00"), ":", "") + "00")[:len("-0700")]
	at, err := time.Parse("2006 "+month+" 2 "+clock+" -0700", fmt.Sprintf("%s %s %s %s:%s:%s%s %s",
		p["year"], p["month"], p["day"], cmp.Or(p["hour"], "0"), cmp.Or(p["minute"], "00"), cmp.Or(p["second"], "00"), p["half"], offset))
	if failure, ok := errors.AsType[*time.ParseError](err); ok {
		return time.Time{}, fmt.Errorf("there is no such time%s", cmp.Or(failure.Message, ": the month is not known"))
	}
	if !strings.HasPrefix(strings.ToUpper(at.Weekday().String()), p["weekday"]) {
		return time.Time{}, fmt.Errorf("that date is a %s", at.Weekday())
	}
	return at, err
}

// whyNoTime names what is wrong with a text that has none of the forms.
func whyNoTime(text string) string {
	is := func(pattern string) bool { return regexp.MustCompile(pattern).MatchString(text) }
	switch _, err := Duration(text); {
	case is(`^[\d.]+$`) && strings.Count(text, ".") < 2:
		return "a number alone could be a year, a date, or a count of seconds or milliseconds"
	case is(`^\d\d?[-/.]\d\d?[-/.]\d`):
		return "the day and the month could be in either order"
	case is(`^\d\d?:\d\d`):
		return "a time of day needs its date"
	case err == nil:
		return "that is a duration"
	}
	return "that is not a time"
}

// inZone returns the one moment at which a zone's clocks show what wall does in UTC.
func inZone(wall time.Time, zone *time.Location) (time.Time, error) {
	var moments []time.Time
	for _, near := range []time.Duration{-day, day} {
		_, offset := wall.Add(near).In(zone).Zone()
		at := wall.Add(-time.Duration(offset) * time.Second).In(zone)
		if _, actual := at.Zone(); actual == offset {
			moments = append(moments, at)
		}
	}
	moments = slices.CompactFunc(moments, time.Time.Equal)
	switch len(moments) {
	case 0:
		return time.Time{}, errors.New("the local clocks skip that time when they go forward; give another, or add an offset")
	case 1:
		return moments[0], nil
	}
	return time.Time{}, fmt.Errorf("that local time comes twice, since the clocks go back; give %s or %s",
		moments[0].Format(time.RFC3339), moments[1].Format(time.RFC3339))
}
