package settingsfile

import (
	"encoding/json"
	"regexp"
	"strconv"
	"unicode/utf8"

	"github.com/restante-mq/restante/internal/textfile"
)

// normalize rewrites what is harmless in a file but refused by the YAML parser,
// and keeps every line in its place: blank rows that hold tabs, and JSON's
// indentation and its escapes for a slash or a surrogate pair.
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
