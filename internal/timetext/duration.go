// Package timetext reads durations and times as people and other programs write them.
// It refuses a spelling that could mean two things, and says why.
package timetext

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"
)

const (
	day    = 24 * time.Hour
	number = `(\d+\.?\d*|\.\d+)`
)

//nolint:gochecknoglobals // constants
var (
	term       = regexp.MustCompile(`^` + number + `\s*(\pL*)\s*`)
	isoPeriod  = regexp.MustCompile(`(?i)^P((?:[\d.]+[YMWD])*)(?:T((?:[\d.]+[HMS])+))?$`)
	dotNetSpan = regexp.MustCompile(`^(?:(\d+)\.)?(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)$`)

	errNoDuration = errors.New("that is not a duration")
	errCalendar   = errors.New("months and years vary in length")
	errTooLong    = errors.New("that is more than 292 years")
)

// Duration reads Go's form with days and weeks, also in words and in either case, as in 1h30m, 7d or
// "2 weeks". It also reads ISO 8601, as in PT90S, and .NET's form, as in 1.12:00:00. A day is 24 hours.
// An error does not quote the text.
func Duration(text string) (time.Duration, error) {
	text, negative := strings.CutPrefix(strings.TrimSpace(text), "-")
	if !negative {
		text = strings.TrimPrefix(text, "+")
	}
	terms, err := asTerms(text)
	var total time.Duration
	if err == nil {
		total, err = sum(terms)
	}
	if err != nil {
		return 0, fmt.Errorf("%w; give a duration such as 90s, 1h30m or 7d", err)
	}
	if negative {
		return -total, nil
	}
	return total, nil
}

// asTerms rewrites the other forms as numbers with units.
func asTerms(text string) (string, error) {
	if parts := isoPeriod.FindStringSubmatch(strings.ToLower(text)); parts != nil {
		if strings.Contains(parts[1], "m") {
			return "", errCalendar
		}
		return parts[1] + parts[2], nil
	}
	if parts := dotNetSpan.FindStringSubmatch(text); parts != nil {
		if hours := strings.TrimLeft(parts[2], "0"); len(hours) > 2 || len(hours) == 2 && hours > "23" {
			return "", errors.New("with more than 23 before the first colon, that could be hours or, as in .NET, days")
		}
		return "0" + parts[1] + "d" + parts[2] + "h" + parts[3] + "m" + parts[4] + "s", nil
	}
	switch {
	case text == "0":
		return "0s", nil
	case strings.Count(text, ":") == 1:
		return "", errors.New("that could be hours and minutes, or minutes and seconds")
	case strings.Contains(text, ","):
		return "", errors.New("a comma could mark a fraction or thousands")
	}
	return text, nil
}

func sum(terms string) (total time.Duration, _ error) {
	for previous := time.Duration(0); ; {
		parts := term.FindStringSubmatch(terms)
		if parts == nil {
			return 0, errNoDuration
		}
		unit, err := unitOf(parts[2], previous)
		if err != nil {
			return 0, err
		}
		length, err := multiply(parts[1], unit)
		if err != nil || length > math.MaxInt64-total {
			return 0, errTooLong
		}
		total, previous, terms = total+length, unit, terms[len(parts[0]):]
		if terms == "" {
			return total, nil
		}
	}
}

// unitOf needs the unit of the term before, since a capital M is a month in many programs, but never after hours.
func unitOf(name string, previous time.Duration) (time.Duration, error) {
	if name == "M" && previous != time.Hour {
		return 0, errors.New("a capital M could be minutes or months")
	}
	switch strings.ToLower(name) {
	case "":
		return 0, errors.New("a number needs its unit")
	case "ns", "nanosecond", "nanoseconds":
		return time.Nanosecond, nil
	case "us", "µs", "μs", "microsecond", "microseconds":
		return time.Microsecond, nil
	case "ms", "msec", "millisecond", "milliseconds":
		return time.Millisecond, nil
	case "s", "sec", "secs", "second", "seconds":
		return time.Second, nil
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute, nil
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour, nil
	case "d", "day", "days":
		return day, nil
	case "w", "wk", "wks", "week", "weeks":
		return 7 * day, nil
	case "mo", "month", "months", "y", "yr", "yrs", "year", "years":
		return 0, errCalendar
	}
	return 0, errNoDuration
}

// multiply leaves fractions to package time, which counts days and weeks in hours.
func multiply(count string, unit time.Duration) (time.Duration, error) {
	known := min(unit, time.Hour)
	name := strings.TrimSuffix(strings.TrimSuffix(known.String()[1:], "0s"), "0m")
	length, err := time.ParseDuration(count + name)
	if factor := int64(unit / known); err == nil && int64(length) <= math.MaxInt64/factor {
		return length * time.Duration(factor), nil
	}
	return 0, errTooLong
}
