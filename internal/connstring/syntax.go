package connstring

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

// setting is one key and value of a string, in any syntax.
type setting struct {
	key, value string
	// bare is true without an equals sign, and quoted if the value's end is certain.
	bare, quoted bool
	// secret is true if the key may be a piece of a password.
	secret bool
	// positional is true for a URL's user, password, host, port and path.
	positional bool
}

// The keys of the positional settings, which every server's table has.
const (
	hostKey     = "host"
	portKey     = "port"
	userKey     = "user"
	passwordKey = "password"
	databaseKey = "database"
)

func positional(keysAndValues ...string) (settings []setting) {
	for i := 0; i < len(keysAndValues); i += 2 {
		if value := keysAndValues[i+1]; value != "" {
			settings = append(settings, setting{key: keysAndValues[i], value: value, quoted: true, positional: true})
		}
	}
	return settings
}

const escapeAdvice = "percent-encode a password's special characters in a URL, and put it in quotes in a list"

func misread(part string) error { return fmt.Errorf("its %s cannot be read; %s", part, escapeAdvice) }

// splitURL reads what follows "://", which may have several hosts. The path is given as pathKey.
func splitURL(text, pathKey string, unescapeQuery func(string) (string, error)) ([]setting, error) {
	parts := regexp.MustCompile(`(?s)^(?:([^:/?#]*)(?::([^/?#]*))?@)?([^/?#@]*)(?:/([^?#@]*))?(?:\?([^#]*))?$`).FindStringSubmatch(text)
	if parts == nil {
		return nil, misread("URL")
	}
	hosts, ports, err := splitAuthority(parts[3])
	if err != nil {
		return nil, err
	}
	settings := positional(userKey, parts[1], passwordKey, parts[2], hostKey, hosts, portKey, ports, pathKey, parts[4])
	for i, s := range settings {
		if settings[i].value, err = url.PathUnescape(s.value); err != nil {
			return nil, misread(s.key)
		}
	}
	query, err := splitQuery(parts[5], unescapeQuery)
	return append(settings, query...), err
}

// splitAuthority turns a:1,b into the lists a,b and 1, as libpq has them.
func splitAuthority(text string) (hosts, ports string, _ error) {
	form := regexp.MustCompile(`^(\[[^\]]+\]|[^:]*)(?::(\d*))?$`)
	var names, numbers []string
	for address := range strings.SplitSeq(text, ",") {
		parts := form.FindStringSubmatch(address)
		if parts == nil {
			return "", "", misread("host:port")
		}
		names, numbers = append(names, parts[1]), append(numbers, parts[2])
	}
	if strings.Join(numbers, "") == "" {
		numbers = nil
	}
	return strings.Join(names, ","), strings.Join(numbers, ","), nil
}

func splitQuery(query string, unescape func(string) (string, error)) (settings []setting, _ error) {
	lastAt, end := strings.LastIndexByte(query, '@'), 0
	for pair := range strings.SplitSeq(query, "&") {
		start := end
		end += len(pair) + 1
		if pair == "" {
			continue
		}
		key, value, found := strings.Cut(pair, "=")
		key, keyErr := unescape(key)
		value, valueErr := unescape(value)
		if keyErr != nil || valueErr != nil {
			return nil, misread("parameters")
		}
		// All that comes before an @ may be the end of a password with a bare ?.
		settings = append(settings, setting{key: key, value: value, bare: !found, secret: start < lastAt})
	}
	return settings, nil
}

// The quotes of a list: ADO.NET's, and the braces of ODBC and JDBC. A closing one is escaped by doubling it.
const (
	adoQuotes = `""''`
	braces    = "{}"
)

// splitList reads key=value settings with a separator between them. quotes has the pairs that may enclose a value.
func splitList(text, separator, quotes string) (settings []setting, _ error) {
	for text != "" {
		part, rest, _ := strings.Cut(text, separator)
		key, value, found := strings.Cut(part, "=")
		s := setting{key: strings.TrimSpace(key), value: strings.TrimSpace(value), bare: !found}
		for i := 0; i < len(quotes) && !s.quoted; i += 2 {
			if strings.HasPrefix(s.value, quotes[i:i+1]) {
				_, opened, _ := strings.Cut(text[len(key):], quotes[i:i+1])
				s.value, rest, s.quoted = cutQuoted(opened, quotes[i+1:i+2])
				if rest = strings.TrimSpace(rest); !s.quoted || rest != "" && !strings.HasPrefix(rest, separator) {
					return nil, fmt.Errorf("the quotes of setting number %d do not enclose its value; double a quote inside them", len(settings)+1)
				}
			}
		}
		if s.key != "" || !s.bare {
			settings = append(settings, s)
		}
		text = rest
	}
	return settings, nil
}

func cutQuoted(text, closing string) (value, rest string, closed bool) {
	for end := 0; ; end += 2 {
		i := strings.Index(text[end:], closing)
		if i < 0 {
			return "", "", false
		}
		if end += i; !strings.HasPrefix(text[end+1:], closing) {
			return strings.ReplaceAll(text[:end], closing+closing, closing), text[end+1:], true
		}
	}
}

// splitKeywords reads libpq's settings, which have spaces between them and escape by backslash.
func splitKeywords(text string) (settings []setting, _ error) {
	next := regexp.MustCompile(`(?s)^([^\s=]+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|((?:\\.|[^\s'\\])(?:\\.|[^\s\\])*)|$)\s*`)
	escape := regexp.MustCompile(`(?s)\\(.)`)
	for text = strings.TrimSpace(text); text != ""; {
		parts := next.FindStringSubmatch(text)
		if parts == nil {
			return nil, fmt.Errorf("setting number %d is not keyword=value; a value with spaces goes in single quotes", len(settings)+1)
		}
		settings = append(settings, setting{key: parts[1], value: escape.ReplaceAllString(parts[2]+parts[3], "$1"), quoted: parts[3] == ""})
		text = text[len(parts[0]):]
	}
	return settings, nil
}

// FromZongsoft rewrites a list's quoted values, in which Zongsoft escapes by backslash, as ADO.NET has them.
func FromZongsoft(list string) string {
	if !IsList(list) {
		return list
	}
	next := regexp.MustCompile(`(?s)([^=;]*=\s*)(?:("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')\s*(;|$)|[^;]*)`)
	escape, controls := regexp.MustCompile(`(?s)\\.`), strings.NewReplacer("t", "\t", "n", "\n", "r", "\r")
	return next.ReplaceAllStringFunc(list, func(found string) string {
		parts := next.FindStringSubmatch(found)
		if !strings.Contains(parts[2], `\`) {
			return found
		}
		value := escape.ReplaceAllStringFunc(parts[2][1:len(parts[2])-1], func(escaped string) string { return controls.Replace(escaped[1:]) })
		return parts[1] + `"` + strings.ReplaceAll(value, `"`, `""`) + `"` + parts[3]
	})
}

// notOurs refuses a string that has none of an engine's forms.
func notOurs(s scheme, engine Engine, forms string) error {
	if s.engine != "" && s.engine != engine {
		return fmt.Errorf("it begins with %s:, so it is for %s, not %s", s.name, s.engine, engine)
	}
	return errors.New("it is not of the form " + forms)
}
