package settingsfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/restante-mq/restante/internal/textfile"
)

// normalize rewrites what is harmless but refused by the YAML parser: blank lines that hold tabs,
// JSON's indentation, and its escapes for a slash or a surrogate pair. Line numbers do not change.
func normalize(file []byte) ([]byte, error) {
	text, err := textfile.Decode(file)
	if err != nil {
		return nil, err
	}
	text = regexp.MustCompile(`(?m)^[ \t]+(\r?)$`).ReplaceAll(text, []byte("$1"))
	if !json.Valid(text) || !utf8.Valid(text) {
		return text, nil
	}
	return regexp.MustCompile(`(?m)^[ \t]+|"(\\.|[^"\\])*"`).ReplaceAllFunc(text, func(token []byte) []byte {
		var value string
		if json.Unmarshal(token, &value) != nil {
			return nil // indentation
		}
		return strconv.AppendQuote(nil, value)
	}), nil
}

// parse returns the root of each document that has content.
func parse(text []byte) (roots []*Node, err error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return slices.DeleteFunc(roots, IsAbsent), nil
		} else if err != nil {
			return nil, err
		}
		roots = append(roots, document.Content...)
	}
}

// syntaxFault explains a text that does not parse. The parser only names a line at or before the
// start of the enclosing block, so this finds the shortest run of lines that gives the same error.
func syntaxFault(text []byte) error {
	whole := parseError(text)
	ends := append(regexp.MustCompile(`\r\n?|\n`).FindAllIndex(text, -1), []int{len(text), len(text)})
	i := sort.Search(len(ends)-1, func(i int) bool { return parseError(text[:ends[i][1]]) == whole })

	problem := "not valid YAML or JSON: " + regexp.MustCompile(`^yaml: (line \d+: )?`).ReplaceAllString(whole, "")
	switch {
	case regexp.MustCompile(`(^|[\r\n]) *\t[^\r\n]*[\r\n]*$`).Match(text[:ends[i][1]]) && !isJSONLike(text):
		problem = "the line is indented with a tab; YAML takes only spaces"
	case parseError(bytes.ReplaceAll(text[:ends[i][1]], []byte("\u00a0"), []byte(" "))) != whole:
		problem = "a no-break space, as from a web page, stands here or just above; type a plain one"
	case strings.Contains(whole, "unknown anchor"): // the parser's message would quote what may be a password
		problem = "a value begins with * but names no anchor; put it in quotes"
	case parseError(regexp.MustCompile(`\$\{\w+\}`).ReplaceAll(text[:ends[i][1]], []byte("x"))) != whole:
		problem = "inside { } or [ ], a value that holds ${NAME} must be in quotes"
	}
	return &LineError{Line: i + 1, Problem: problem}
}

func isJSONLike(text []byte) bool { return regexp.MustCompile(`^\s*\{`).Match(text) }

// jsonComment refuses a file that is JSON up to a comment, which YAML would take for part of a key or a value.
func jsonComment(text []byte) error {
	fault, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage)))
	if !ok || fault.Offset == 0 || !regexp.MustCompile(`^/[/*]`).Match(text[fault.Offset-1:]) {
		return nil
	}
	line := len(regexp.MustCompile(`\r\n?|\n`).FindAllIndex(text[:fault.Offset], -1)) + 1
	return &LineError{Line: line, Problem: "a comment with // or /* is neither JSON nor YAML; remove it"}
}

// parseError returns the parser's message. It pads the text with blank lines, since the parser
// words an error differently on the first line and in the last few bytes.
func parseError(text []byte) string {
	_, err := parse(slices.Concat([]byte("\n"), text, []byte("\n\n\n")))
	return fmt.Sprint(err)
}
