package connstring

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/restante-mq/restante/internal/timetext"
)

// maxLength is far above any real string, even one with a token for its password.
const maxLength = 64 << 10

// reading is what a string's settings have said so far.
type reading struct {
	scheme scheme
	// list is true for ADO.NET's syntax.
	list bool
	// values are under the Go driver's names, or those of the positional settings.
	values map[string]string
	// variables are a MySQL session's, whose names may be those of anything else.
	variables map[string]string
	// lists has the values of the keys that may be repeated.
	lists url.Values
	// keys has the setting that gave each value of [identifies].
	keys map[string]setting
	tls  demands
}

// A rule takes a setting. Its error goes on from the setting's name, and does not quote the value.
type rule func(r *reading, s setting) error

// A table has the rule for each key. A row may list several, which match in any letter case and with any spaces, _ or - inside.
type table map[string]rule

func fold(word string) string {
	return strings.ToLower(strings.NewReplacer(" ", "", "_", "", "-", "").Replace(word))
}

// lookUp returns the value of the row that lists a word.
func lookUp[T any](rows map[string]T, word string) (value T, found bool) {
	word = fold(word)
	for words, value := range rows {
		if slices.Contains(strings.Fields(words), word) {
			return value, true
		}
	}
	return value, false
}

// grammar is how one engine's strings are read.
type grammar struct {
	split func(r *reading, text string) ([]setting, error)
	table table
	// isOwn, unless nil, reports whether a key goes to the driver or the server as it is. It comes before the table.
	isOwn func(key string) bool
}

func (g grammar) read(text string) (*reading, error) {
	if len(text) > maxLength || strings.ContainsRune(text, 0) {
		return nil, errors.New("it is longer than 64 KiB, or holds a NUL")
	}
	r := &reading{values: map[string]string{}, variables: map[string]string{}, lists: url.Values{}, keys: map[string]setting{}}
	settings, err := g.split(r, text)
	if err != nil {
		return nil, err
	}
	password, joined := regexp.MustCompile(`(?i)(password|pwd|secret)$`), regexp.MustCompile(`(?i)\b(password|pwd)\s*=|;[\w\s]+=`)
	word, passwordWord := regexp.MustCompile(`^\w[\w .:-]{0,63}$`), regexp.MustCompile(`^[A-Za-z][A-Za-z _-]{2,63}$`)
	afterPassword := false
	for _, s := range settings {
		take, known := lookUp(g.table, s.key)
		if g.isOwn != nil && word.MatchString(s.key) && g.isOwn(strings.ToLower(s.key)) {
			take, known = as(strings.ToLower(s.key)), true
		}
		isPassword := password.MatchString(s.key)
		switch {
		case !known && (s.secret || !word.MatchString(s.key) || afterPassword && (s.value == "" || !passwordWord.MatchString(s.key))):
			return nil, fmt.Errorf("a setting is unknown, and is not named since it may be part of a password; %s", escapeAdvice)
		case !known:
			return nil, fmt.Errorf("the setting %q is unknown", s.key)
		case s.bare && !strings.HasPrefix(fold(s.key), pragmaPrefix):
			err = errors.New("has no value")
		case !isPassword && joined.MatchString(s.value):
			err = errors.New("runs into the next; a separator is missing or wrong")
		default:
			err = take(r, s)
		}
		if err != nil {
			return nil, fmt.Errorf("the setting %q %w", s.key, err)
		}
		afterPassword = afterPassword || isPassword && !s.quoted
	}
	return r, nil
}

// pop removes a value, and returns it.
func (r *reading) pop(name string) string {
	value := r.values[name]
	delete(r.values, name)
	return value
}

func (r *reading) query() url.Values {
	query := maps.Clone(r.lists)
	for name, value := range r.values {
		query.Set(name, value)
	}
	return query
}

// join writes the values in order, each by a function.
func (r *reading) join(write func(name, value string) string) string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(r.values)) {
		text.WriteString(write(name, r.values[name]))
	}
	return text.String()
}

// as keeps a value under the driver's name for it. Of several, the last counts.
func as(name string) rule {
	return func(r *reading, s setting) error {
		r.values[name] = s.value
		return nil
	}
}

// each keeps every value.
func each(name string) rule {
	return func(r *reading, s setting) error {
		r.lists.Add(name, s.value)
		return nil
	}
}

// identifies is [as] for what says where the data is, or who asks for it. Two values must agree.
func identifies(name string) rule {
	return func(r *reading, s setting) error {
		former, given := r.keys[name]
		switch {
		case s.value == "":
			return nil
		case name != passwordKey && !s.quoted && regexp.MustCompile(`[\s&]\w+\s*=`).MatchString(s.value):
			return errors.New("runs into the next; a separator is missing or wrong")
		case given && former.value != s.value && (!former.positional || r.scheme.engine != PostgreSQL): // in libpq a parameter comes first
			return fmt.Errorf("contradicts the %q before it", former.key)
		}
		r.values[name], r.keys[name] = s.value, s
		return nil
	}
}

// passOver is for what tunes another library, or what the store decides for itself.
func passOver(*reading, setting) error { return nil }

// refuse is for what cannot be honoured and must not be passed over, unless it is empty or turned off.
func refuse(advice string) rule {
	return func(_ *reading, s setting) error {
		if slices.Contains([]string{"", "false", "no", "off", "0", "none", "disable", "disabled"}, fold(s.value)) {
			return nil
		}
		return errors.New("is not supported; " + advice)
	}
}

// oneOf chooses the rule by the value.
func oneOf(values table) rule {
	return func(r *reading, s setting) error {
		if take, found := lookUp(values, s.value); found {
			return take(r, s)
		}
		var firsts []string
		for words := range values {
			firsts = append(firsts, strings.Fields(words)[0])
		}
		slices.Sort(firsts)
		return errors.New("must be one of: " + strings.Join(firsts, ", "))
	}
}

const (
	yes = "true yes on 1 t"
	no  = "false no off 0 f"
)

func either(ifTrue, ifFalse rule) rule { return oneOf(table{yes: ifTrue, no: ifFalse}) }

// set gives a fixed value.
func set(name, value string) rule {
	return func(r *reading, _ setting) error {
		r.values[name] = value
		return nil
	}
}

func flag(name string) rule { return either(set(name, "true"), set(name, "false")) }

// choice takes one of the driver's own words.
func choice(name string, words ...string) rule {
	values := table{}
	for _, word := range words {
		values[fold(word)] = set(name, word)
	}
	return oneOf(values)
}

func number(name string) rule {
	return func(r *reading, s setting) error {
		if _, err := strconv.ParseUint(s.value, 10, 31); err != nil {
			return errors.New("must be a whole number")
		}
		return as(name)(r, s)
	}
}

// timeout reads a number of units, a time with its own unit, or .NET's hh:mm:ss.
func timeout(name string, unit time.Duration, format func(time.Duration) string) rule {
	return func(r *reading, s setting) error {
		d, err := timetext.Duration(regexp.MustCompile(`^(\d+):(\d+):([\d.]+)$`).ReplaceAllString(strings.ToLower(s.value), "${1}h${2}m${3}s"))
		if units, notNumber := strconv.ParseUint(s.value, 10, 31); notNumber == nil {
			d, err = time.Duration(units)*unit, nil
		}
		if err != nil || d < 0 {
			return errors.New("must be a number, or a time such as 30s")
		}
		r.values[name] = format(d)
		return nil
	}
}

func wholeSeconds(d time.Duration) string { return strconv.Itoa(int(math.Ceil(d.Seconds()))) }

// isListed reports whether a file with a name on each line has this one.
func isListed(file, name string) bool { return slices.Contains(strings.Fields(file), name) }

// poolKeys size and time the pools of ADO.NET, Zongsoft, pgxpool, Prisma, Rails, Django, Ecto and SQLAlchemy. The store has its own.
const poolKeys = `pooling pool poolsize minpoolsize maxpoolsize minimumpoolsize maximumpoolsize connectionlifetime connectionidlelifetime
	connectionidletimeout connectionpruninginterval connectionreset loadbalancetimeout enlist autoenlist persistsecurityinfo
	poolmaxconns poolminconns poolminidleconns poolmaxconnlifetime poolmaxconnlifetimejitter poolmaxconnidletime poolhealthcheckperiod
	connectionlimit pooltimeout maxconnectionlifetime maxidleconnectionlifetime sockettimeout statementcachesize commandtimeout
	checkouttimeout reapingfrequency idletimeout reconnect connmaxage connhealthchecks atomicrequests
	maxoverflow poolrecycle poolpreping`
