package settingsfile

import (
	"errors"
	"fmt"
	"os"
	"strings"
)

// expand replaces each ${NAME} with that environment variable, and $$ with $.
// Any other $ stands for itself, and what a variable holds is not expanded again.
func expand(text string) (string, error) {
	var expanded strings.Builder
	for {
		before, after, found := strings.Cut(text, "$")
		expanded.WriteString(before)
		if !found {
			return expanded.String(), nil
		}
		if !strings.HasPrefix(after, "{") {
			expanded.WriteByte('$')
			text = strings.TrimPrefix(after, "$")
			continue
		}
		name, rest, closed := strings.Cut(after[1:], "}")
		if !closed || !isWord(name) {
			return "", errors.New("${ must be followed by a variable's name and }; write $$ for a literal $")
		}
		value, set := os.LookupEnv(name)
		if !set {
			return "", fmt.Errorf("the environment variable %s is not set", name)
		}
		expanded.WriteString(value)
		text = rest
	}
}

// isWord reports whether text is made of ASCII letters, digits and underscores.
func isWord(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool {
		return r != '_' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
	})
}
