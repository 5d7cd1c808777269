package settingsfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"
)

// parse returns the root of each document that has content.
func parse(text []byte) (roots []*Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return slices.DeleteFunc(roots, IsAbsent), nil
		} else if err != nil {
			return nil, err
		}
		roots = append(roots, document.Content...)
	}
}

// syntaxFault explains a text that does not parse. The parser names a line at or
// before the start of the enclosing block, so this seeks the fewest lines that fail alike.
func syntaxFault(text []byte) error {
	whole := complaint(text)
	ends := append(regexp.MustCompile(`\r\n?|\n`).FindAllIndex(text, -1), []int{len(text), len(text)})
	i := sort.Search(len(ends)-1, func(i int) bool { return complaint(text[:ends[i][1]]) == whole })

	problem := "not valid YAML or JSON: " + regexp.MustCompile(`^yaml: (line \d+: )?`).ReplaceAllString(whole, "")
	switch {
	case strings.Contains(whole, "unknown anchor"): // which would quote a password
		problem = "a value begins with * but names no anchor; put it in quotes"
	case complaint(regexp.MustCompile(`\$\{\w+\}`).ReplaceAll(text[:ends[i][1]], []byte("x"))) != whole:
		problem = "inside { } or [ ], a value that holds ${NAME} must be in quotes"
	}
	return &LineError{Line: i + 1, Problem: problem}
}

// complaint pads the text, since the parser words a fault differently on the first
// line, and a malformed character among the last bytes.
func complaint(text []byte) string {
	_, err := parse(slices.Concat([]byte("\n"), text, []byte("\n\n\n")))
	return fmt.Sprint(err)
}
