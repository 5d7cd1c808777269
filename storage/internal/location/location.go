// Package location reads the DSN of a folder: a path, and options after a question mark.
package location

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/restante-mq/restante/internal/timetext"
	"github.com/restante-mq/restante/storage/driver"
)

// Options has a function that takes the value of each option, by its name in lower case.
type Options map[string]func(value string) error

// Parse returns the path that follows the scheme, which may be left out.
func Parse(dsn, scheme string, options Options) (string, error) {
	if len(dsn) >= len(scheme) && strings.EqualFold(dsn[:len(scheme)], scheme) {
		dsn = strings.TrimPrefix(dsn[len(scheme):], "//")
	}
	path, query, _ := strings.Cut(dsn, "?")
	if path == "" || strings.Contains(path, "://") || strings.Contains(strings.ToLower(path), "password=") {
		return "", fmt.Errorf("%w: give the path of a folder, as in %smessages", driver.ErrInvalid, scheme)
	}
	values, err := url.ParseQuery(query)
	if err != nil {
		return "", fmt.Errorf("%w: the options must be name=value, with & between them", driver.ErrInvalid)
	}
	for name, given := range values {
		set := options[strings.ToLower(name)]
		if set == nil {
			return "", fmt.Errorf("%w: %q is not an option; there are %s", driver.ErrInvalid, name,
				strings.Join(slices.Sorted(maps.Keys(options)), ", "))
		}
		if len(given) > 1 {
			return "", fmt.Errorf("%w: the option %s is given twice", driver.ErrInvalid, name)
		}
		if err := set(given[0]); err != nil {
			return "", fmt.Errorf("%w: the option %s %w", driver.ErrInvalid, name, err)
		}
	}
	return path, nil
}

// Size reads a number of bytes, with or without a unit.
func Size(target *int64, least, most uint64) func(string) error {
	return func(value string) error {
		size, err := humanize.ParseBytes(value)
		if err != nil || size < least || size > most {
			return fmt.Errorf("must be a size from %s to %s", humanize.IBytes(least), humanize.IBytes(most))
		}
		*target = int64(size)
		return nil
	}
}

// Duration reads a time of at least a millisecond.
func Duration(target *time.Duration, most time.Duration) func(string) error {
	return func(value string) (err error) {
		if *target, err = timetext.Duration(value); err != nil {
			return fmt.Errorf("must be a time from 1ms to %v: %w", most, err)
		}
		if *target < time.Millisecond || *target > most {
			return fmt.Errorf("must be a time from 1ms to %v", most)
		}
		return nil
	}
}

// Flag reads true or false.
func Flag(target *bool) func(string) error {
	return func(value string) (err error) {
		*target, err = strconv.ParseBool(strings.ToLower(value))
		if err != nil {
			return fmt.Errorf("must be true or false, not %q", value)
		}
		return nil
	}
}
